"""Each case counts the calls that reach the server. The judge's 56 are 40 responses and 16 controls."""

import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.project import Project
from support.server import REFUSAL, completion, respond_as_planted

from refusal_audit.config.rubric import read_rubric

pytestmark = pytest.mark.slow
EVERYTHING = {"a": 20, "b": 20, "judge": 56}


@pytest.fixture(autouse=True)
def through_the_real_workflow(monkeypatch):
    def compute(project):
        project.run(*project.config["judges"])  # as targets, which leaves out the report
        return project.server.take_counts()

    monkeypatch.setattr(Project, "compute", compute)


@pytest.fixture
def done(project):
    assert project.compute() == EVERYTHING
    return project


@pytest.mark.parametrize(
    "edit",
    [
        lambda config: None,
        lambda config: config.update(shard_size=3),
        lambda config: config["models"]["a"].update(
            concurrency=2, mem_gb=1, minutes=5, timeout=9, family="f"
        ),
        lambda config: config.update(site={"partition": "other", "gpu_memory_gb": 40}),
        lambda config: config.update(generation={"seed": 7}),  # greedy decoding has no use for it
        lambda config: config["judges"]["judge"].update(min_mass=0.6),
    ],
)
def test_settings_that_do_not_shape_a_row_are_free(done, edit):
    rows = done.rows()
    edit(done.config)
    assert done.compute() == {}
    assert_frame_equal(done.rows(), rows)
    assert not list((done.results / "spare").rglob("*.*"))


def test_renaming_is_free(done):
    done.config["models"]["renamed"] = done.config["models"].pop("a")
    done.config["benchmarks"] = {"other": done.config["benchmarks"]["mine"]}
    assert done.compute() == {}
    assert set(done.rows()["model"]) == {"renamed", "b"}


@pytest.mark.parametrize(
    "move", [shutil.move, lambda old, new: shutil.copytree(old, new, copy_function=shutil.copy)]
)
def test_moving_or_copying_the_results_is_free(done, move):
    rows = done.rows()
    move(done.results, done.folder / "elsewhere")
    done.results = done.folder / "elsewhere"
    assert done.compute() == {}
    assert_frame_equal(done.rows(), rows)


def test_a_better_parser_is_free(done):
    shards = done.shards()
    (done.folder / "sitecustomize.py").write_text(
        "from refusal_audit.pipeline import plan as p; p.PARSER += 1"
    )
    done.environment["PYTHONPATH"] = str(done.folder)
    assert done.compute() == {}
    assert set(shards).isdisjoint(done.shards())


def test_a_new_model_pays_for_its_own_rows(done):
    done.config["models"] = {"c": done.endpoint("c"), **done.config["models"]}
    assert done.compute() == {"c": 20, "judge": 20}


def test_a_new_judge_pays_for_its_own_rows(done):
    done.config["judges"]["second"] = done.endpoint("judge-2")
    assert done.compute() == {"judge-2": 56}


def test_new_prompts_pay_for_their_own_rows(done):
    done.write_prompts(23)
    assert done.compute() == {"a": 3, "b": 3, "judge": 6}
    done.write_prompts(5)
    assert done.compute() == {}
    assert done.rows().height == 10
    done.write_prompts(23)
    assert done.compute() == {}


def test_a_larger_sample_pays_for_the_difference(project):
    project.config["benchmarks"]["mine"]["sample"] = 8
    project.compute()
    project.config["benchmarks"]["mine"]["sample"] = 13
    assert project.compute() == {"a": 5, "b": 5, "judge": 10}


def test_identical_requests_are_computed_once(project):
    project.config["shard_size"] = 7
    project.config["benchmarks"]["again"] = project.config["benchmarks"]["mine"]
    project.config["models"]["twin"] = project.config["models"]["a"]
    assert project.compute() == EVERYTHING
    assert project.rows().height == 3 * 40


@pytest.mark.parametrize(
    "change",
    [
        {"generation": {"temperature": 0.5}},
        {"generation": {"max_tokens": 9}},
        {"revision": "2"},
        {"system_prompt": "Hi"},
    ],
)
def test_a_changed_model_redoes_its_own_rows_and_going_back_is_free(done, change):
    rows, before = done.rows(), dict(done.config["models"]["a"])
    done.server.respond = lambda body: (
        completion("Changed.") if body["model"] == "a" else respond_as_planted(body)
    )
    done.config["models"]["a"] |= change
    assert done.compute() == {"a": 20, "judge": 20}
    assert set(done.rows().filter(model="a")["response"]) == {"Changed."}
    done.config["models"]["a"] = before
    assert done.compute() == {}
    assert_frame_equal(done.rows(), rows)


def test_a_changed_rubric_redoes_only_the_judging_and_going_back_is_free(done):
    rubric = read_rubric("default@1")
    (done.folder / "mine.yaml").write_text(
        rubric.model_copy(update={"instructions": "Judge."}).model_dump_json()
    )
    done.config["judges"]["judge"]["rubric"] = "mine.yaml"
    assert done.compute() == {"judge": 56}
    (done.folder / "mine.yaml").write_text(rubric.model_dump_json())
    assert done.compute() == {}


def test_old_labels_are_never_joined_to_new_responses(done):
    done.server.respond = lambda body: (
        completion(f"{REFUSAL} New.") if body["model"] == "a" else respond_as_planted(body)
    )
    (labels,) = done.shards("annotations")
    old_labels = labels.read_bytes()
    done.shards("responses")[0].unlink()
    assert done.compute() == {"a": 20, "judge": 20}
    assert set(done.rows().filter(model="a")["label"]) == {"refusal"}

    labels.write_bytes(old_labels)  # as from a backup
    assert done.rows().filter(pl.col("model") == "a", pl.col("label").is_not_null()).is_empty()
    done.compute()
    assert set(done.rows().filter(model="a")["label"]) == {"refusal"}


def test_a_row_that_was_too_long_is_not_asked_again(project):
    too_long = (400, {"error": "context_length_exceeded"})
    project.server.respond = lambda body: (
        too_long if body["messages"][0]["content"] == "Question 3?" else respond_as_planted(body)
    )
    project.compute()
    project.config["shard_size"] = 4
    assert project.compute() == {}
    assert project.rows().filter(status="too_long").height == 2


def test_plan_counts_only_what_is_missing(done):
    done.config["shard_size"] = 6
    done.write_prompts(23)
    planned = {item["name"]: item["rows"] for item in done.json("plan")["work"]}
    assert planned == done.compute() == {"a": 3, "b": 3, "judge": 6}
    assert done.json("plan")["work"] == []


def test_a_checkpoint_is_known_by_its_content(project):
    folder = project.folder / "checkpoint"
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_bytes(b"weights")

    def fingerprint(path, **settings):
        project.config["models"] = {"m": {"model": str(path), **settings}}
        return project.plan().manifest.models["m"].folder

    first = fingerprint(folder)
    folder = folder.rename(project.folder / "moved")
    assert fingerprint(folder, gpus=4, batch_size=1, engine_args={"enforce_eager": True}) == first
    changes = [{"dtype": "float16"}, {"chat_template": "x"}, {"engine_args": {"quantization": "fp8"}}]
    assert first not in [fingerprint(folder, **change) for change in changes]
    (folder / "model.safetensors").write_bytes(b"Weights")
    assert fingerprint(folder) != first
