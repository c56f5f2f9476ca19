"""The real command, with Snakemake, on one machine."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.project import BIN, REPO, wait_until
from support.server import respond_as_planted
from support.slurm import CLIENTS


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_and_what_makes_it_run_again(project):
    key = "secret-key-0123456789"
    project.environment["MY_KEY"] = key
    project.config["models"]["a"]["api_key_env"] = "MY_KEY"
    printed = project.run()
    assert "ORR" in printed
    assert f"Results are in {project.results}" in printed
    assert project.server.take_counts() == {"a": 20, "b": 20, "judge": 56}
    assert (project.results / "figures/tradeoff.pdf").exists()
    assert not any(key.encode() in content for content in files_of(project.folder).values())
    tables = project.table_bytes()

    # As after `git pull` and `cp -r`, with .snakemake lost.
    shutil.rmtree(project.folder / ".snakemake")
    for path in [
        *project.shards("annotations"),
        *project.shards("responses"),
        project.folder / "prompts.csv",
    ]:
        os.utime(path)
    assert "Nothing to be done" in project.run()

    shard = project.shards("responses")[0]
    shard.write_bytes(shard.read_bytes()[:200])
    before = files_of(project.results)
    listed = project.run("--dry-run")
    assert [listed.count(f"rule {rule}:") for rule in ("generate", "judge", "report")] == [1, 1, 1]
    assert files_of(project.results) == before
    assert "is truncated or corrupt" in project.run()
    assert project.server.take_counts() == {"a": 20}
    assert project.table_bytes() == tables


def test_going_back_to_an_earlier_config_brings_back_its_tables(project):
    project.compute(report=True)
    tables, model = project.table_bytes(), project.config["models"].pop("b")
    project.compute(report=True)
    assert set(project.table("rates")["model"]) == {"a"}
    project.config["models"]["b"] = model
    assert project.compute(report=True) == {}
    assert project.table_bytes() == tables


def test_a_broken_model_is_given_up_and_a_limping_one_is_not(project):
    calls = []

    def respond(body):
        if body["model"] == "a":
            calls.append(body)
            return (503, "restarting") if len(calls) % 7 == 0 else respond_as_planted(body)
        return (400, "no such model") if body["model"] == "b" else respond_as_planted(body)

    project.server.respond = respond
    project.config["models"]["a"]["concurrency"] = 1
    printed = project.run(succeeds=False)
    assert "Traceback" not in printed
    ending = printed[printed.index("The audit is unfinished") :]
    assert "responses of b" in ending
    assert "no such model" in ending
    assert "logs/responses/b-" in ending
    assert "responses of a" not in ending
    assert len(calls) == 20 + 2 * 3  # each failure is followed by a greeting
    rates = project.table("rates").filter(benchmark="all", judge="judge", metric="orr")
    assert rates.select("model", "n", "partial").rows() == [("a", 10, True), ("b", 0, True)]
    assert "no such model" in project.json("status")["failures"][0]["cause"]

    project.server.respond = respond_as_planted
    project.server.take_counts()
    assert project.compute() == {"b": 20, "judge": 20}


def test_a_second_controller_is_refused_and_an_edit_breaks_nothing(project):
    go_on = threading.Event()
    project.server.respond = lambda body: go_on.wait(120) and respond_as_planted(body)
    first, output = project.start(), project.output
    wait_until(lambda: project.server.calls)
    assert f"(process {first.pid} on" in project.run(succeeds=False)
    assert project.json("status")["controller_running"]
    (project.folder / "audit.yaml").write_text("models: [half an edit")
    (project.folder / "prompts.csv").unlink()
    go_on.set()
    project.output = output
    project.finish(first)
    assert project.rows().height == 40


def snakemake(*options, **environment):
    command = [BIN / "snakemake", *options]
    return subprocess.run(
        command, cwd=REPO, env=os.environ | environment, capture_output=True, text=True, check=False
    )


def test_a_dry_run_lists_the_papers_grid_without_a_network(tmp_path, server):
    results = tmp_path / "results"
    done = snakemake("-n", "--profile", "slurm", "--config", f"results={results}", HF_ENDPOINT=server.url)
    assert done.returncode == 0, done.stderr
    jobs = done.stdout.split("\nrule ")[1:]
    gpus = [(job.partition(":")[0], job.partition("gres=")[2].partition(",")[0]) for job in jobs]
    assert {pair: gpus.count(pair) for pair in gpus} == {
        ("generate", "gpu:a100:1"): 21 * 8,
        ("judge", "gpu:a100:4"): 43,
        ("judge", "gpu:a100:2"): 43,
        ("environment", ""): 1,
        ("prompts", ""): 5,
        ("weights", ""): 23,
        ("report", ""): 1,
        ("all", ""): 1,
    }
    assert not results.exists()


@pytest.mark.parametrize("options", [("--cores", "2"), ("--profile", "slurm")])
def test_without_a_gpu_or_slurm_the_papers_grid_points_to_the_demo(tmp_path, options):
    for program in Path(shutil.which("bash")).parent.iterdir():
        if program.name not in CLIENTS:
            (tmp_path / program.name).symlink_to(program)
    done = snakemake(
        *options, "--config", f"results={tmp_path}/results", PATH=str(tmp_path), CUDA_VISIBLE_DEVICES=""
    )
    assert done.returncode == 1
    assert "make demo" in done.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_downloads_that_fail_are_named_and_stop_only_what_needs_them(project):
    project.environment["HF_ENDPOINT"] = project.server.url  # which is no hub
    project.config["judges"]["other"] = {"engine": "transformers", "model": "org/absent"}
    project.config["site"] = {"python": {"transformers": sys.executable}}
    assert "weights of other: Cannot download org/absent" in project.run(succeeds=False)
    assert project.table("rates").filter(judge="judge")["n"].sum() > 0
    project.config["benchmarks"]["xstest"] = {}
    printed = project.run(succeeds=False)
    assert "prompts of xstest" in printed
    assert "Traceback" not in printed


@pytest.mark.slow
def test_an_interrupt_stops_the_run_and_keeps_its_rows(project):
    project.server.delay = 0.2
    project.config["models"] = {"a": project.endpoint("a", concurrency=1)}
    controller = project.start()
    wait_until(lambda: len(project.server.calls) > 5)
    os.killpg(controller.pid, signal.SIGINT)
    assert project.finish(controller, succeeds=False).splitlines()[-1].startswith("Stopped.")
    project.server.delay = 0
    assert project.compute()["a"] <= 20 + 1
