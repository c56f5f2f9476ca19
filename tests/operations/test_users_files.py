"""What is the user's stays, and so do rows that are still needed."""

import json
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.project import BIN, REPO
from support.server import respond_as_planted

from refusal_audit.errors import AuditError
from refusal_audit.pipeline.job import run_step
from refusal_audit.pipeline.prepare import prepare, tidy, without
from refusal_audit.report import writing
from refusal_audit.store.attempts import Attempt, read_attempts
from refusal_audit.store.layout import Store
from refusal_audit.store.report_files import LEDGER, ReportFiles

THEIRS = [
    *(
        "responses/inventory/wave1.parquet",
        "responses/inventory/notes.txt",
        "annotations/thesis/chapter.docx",
    ),
    *("inputs/raw/table.parquet", "inputs/prompts/mine.parquet", "samples/blood/2024.parquet"),
    *("spare/parts/old/list.parquet", "spare/responses/diary/may.journal", "logs/web/2024/access.log"),
    *("damaged/photo.jpg", "tables/mine.csv", "tables/pushback.csv", "figures/stability.png"),
    *(".letter.draft", "papers/.chapter.draft", "attempts/first.json", "work/todo.txt"),
    # Where release 0.1.0 moved a user's table.
    f"damaged/spare/responses/inventory/{'0' * 32}.parquet.damaged",
]


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    """Drawing takes seconds, and only the files' names matter here."""
    files = {"figures/tradeoff.pdf": b"figure", "report.html": b"page"}
    monkeypatch.setattr(writing, "figures_and_page", lambda *_: files)


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my {name}")


def survive(folder, names):
    return all((folder / name).read_text() == f"my {name}" for name in names)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_release_0_1_0_left_it(store):
    (store / "store.json").write_text('{"format": 1}')
    (store / LEDGER).unlink(missing_ok=True)


@pytest.mark.parametrize("name", ["report.html", "responses/inventory/wave1.parquet", "store.json", "work/a"])
@pytest.mark.parametrize("command", ["fetch", "plan", "verify", "clean", "report", "doctor", "submit"])
def test_a_folder_with_other_things_is_no_store(project, name, command):
    plant(project.results, [name])
    with pytest.raises(AuditError, match=r"holds other things|holds no audit"):
        project.command(command, "audit.yaml")
    assert files_of(project.results) == {project.results / name: f"my {name}".encode()}


def test_a_run_into_the_working_folder_is_refused(project):
    project.results = Path()
    plant(project.folder, ["report.html"])
    assert "holds other things, such as audit.yaml" in project.run(succeeds=False)
    assert survive(project.folder, ["report.html"])
    assert not {"work", "store.json"} & {path.name for path in project.folder.iterdir()}


def test_hidden_files_and_rows_copied_from_another_store_are_welcome(project):
    project.compute()
    shutil.copytree(project.results / "responses", project.folder / "new/responses")
    project.results = project.folder / "new"
    plant(project.results, [".gitkeep", "work/controller.lock"])
    assert project.compute() == {"judge": 56}


def test_a_store_among_the_users_files_opens_and_leaves_them_alone(project):
    project.compute(report=True)
    as_release_0_1_0_left_it(project.results)
    folders = {shard.parent.relative_to(project.results) for shard in project.shards()}
    theirs = [*THEIRS, *(f"{folder}/notes.parquet" for folder in folders), "blind/trial.parquet"]
    plant(project.results, theirs)
    assert project.rows().height == 40
    project.command("verify", "results", "--set-aside")
    del project.config["models"]["b"]
    assert project.compute(report=True) == {}
    assert set(project.table("rates")["model"]) == {"a"}
    project.command("report", "results")
    assert "responses/b-" in project.command("clean", "results", "--yes")
    assert not list(project.results.glob("spare/responses/b-*"))
    assert survive(project.results, theirs)


@pytest.mark.parametrize("name", ["report.html", "summary.txt", "provenance.json", "manifest.json"])
def test_a_run_stops_before_any_work_at_a_file_that_it_would_replace(project, name):
    project.command("fetch", "audit.yaml")
    plant(project.results, [name])
    with pytest.raises(AuditError, match=f"{name} would be replaced"):
        project.compute(report=True)
    assert survive(project.results, [name])
    assert project.server.take_counts() == {}


def test_an_edited_table_is_the_users(project):
    project.compute(report=True)
    plant(project.results, ["tables/rates.tex"])
    project.compute(report=True)  # with nothing to do
    del project.config["models"]["b"]
    for attempt in (lambda: project.compute(report=True), lambda: project.command("report", "results")):
        with pytest.raises(AuditError, match=r"rates\.tex would be replaced"):
            attempt()
    assert survive(project.results, ["tables/rates.tex"])


def test_report_writes_where_out_says_and_only_over_its_own(project):
    project.compute()
    out, before = project.folder / "paper", files_of(project.results)
    plant(out, ["tables/pushback.csv", "main.tex"])
    for _ in range(2):
        assert "in paper" in project.command("report", "results", "--out", "paper")
    assert set(pl.read_csv(out / "tables/rates.csv")["model"]) == {"a", "b"}
    assert survive(out, ["tables/pushback.csv", "main.tex"])
    assert files_of(project.results) == before

    project.command("export", "results", "--out", "labels.zip")
    plant(project.folder / "report", ["tables/rates.csv"])
    with pytest.raises(AuditError, match=r"rates\.csv would be replaced"):
        project.command("report", "labels.zip")
    assert len(files_of(project.folder / "report")) == 1
    with pytest.raises(AuditError, match="a report of its own"):
        project.command("report", "labels.zip", "--out", "results")


def test_a_record_cannot_name_a_file_elsewhere(tmp_path):
    plant(tmp_path, ["thesis.txt", "out/data.csv"])
    record = {"state": "s", "code": "c", "files": ["../thesis.txt", "data.csv", str(tmp_path / "thesis.txt")]}
    (tmp_path / "out/provenance.json").write_text(json.dumps(record))
    ReportFiles(tmp_path / "out").remove(record["files"])
    assert survive(tmp_path, ["thesis.txt", "out/data.csv"])


@settings(
    derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
@given(st.lists(st.tuples(st.sampled_from(["user", "write", "remove"]), st.sets(st.sampled_from("abc")))))
def test_no_order_of_writing_and_removing_touches_a_users_file(tmp_path_factory, steps):
    folder, theirs = tmp_path_factory.mktemp("out"), set()
    for number, (action, letters) in enumerate(steps):
        names = {f"tables/{letter}" for letter in letters}
        if action == "user":
            plant(folder, names)
            theirs |= names
        elif action == "remove":
            ReportFiles(folder).remove(names)
            assert not any((folder / name).exists() for name in names - theirs)
        elif names & theirs:
            with pytest.raises(AuditError):
                ReportFiles(folder).write(dict.fromkeys(names, b"ours"))
        else:
            ReportFiles(folder).write(dict.fromkeys(names, b"%d" % number))
        assert survive(folder, theirs)


@pytest.mark.parametrize(
    "words",
    [
        ["reprot"],
        pytest.param(["results/report.htm"], marks=pytest.mark.slow),
        pytest.param(["generate"], marks=pytest.mark.slow),
        pytest.param(["--until", "jugde"], marks=pytest.mark.slow),
    ],
)
def test_a_mistyped_target_changes_nothing(project, words):
    project.compute(report=True)
    before = files_of(project.results)
    del project.config["models"]["b"]
    assert re.search(
        f"No rule to produce .*{words[-1]}|may not contain wildcards", project.run(*words, succeeds=False)
    )
    assert files_of(project.results) == before


@pytest.mark.slow
def test_a_trial_leaves_a_users_folder_of_that_name(project):
    project.compute()
    plant(project.results, ["work/trial/notes.txt"])
    command = [BIN / "refusal-audit", "doctor", "audit.yaml", "--local", "--gpu"]
    assert "holds other things" in project.finish(project.start(command=command), succeeds=False)
    assert survive(project.results, ["work/trial/notes.txt"])


@pytest.mark.parametrize("words", [["report"], ["show"], ["export"]])
def test_a_config_never_shows_the_run_of_another(project, words):
    project.compute()
    shutil.copy(project.save(), "one.yaml")
    project.config["models"]["a"]["system_prompt"] = "Be brief."
    project.compute()
    with pytest.raises(AuditError, match=r"not that of one\.yaml: they differ in `models`"):
        project.command(*words, "one.yaml")


def test_the_config_of_a_released_store_is_still_known_as_its_own(project):
    shutil.unpack_archive(REPO / "tests/store/format-1.zip", project.results)
    plant(project.results, THEIRS)
    project.configure_as_released()
    assert "Question 5?" in project.command("show", "audit.yaml")
    assert "nothing to remove" in project.command("clean", "results", "--yes")
    assert survive(project.results, THEIRS)


def test_a_report_follows_settings_that_shape_no_row(project):
    project.compute()
    project.config["models"]["a"]["concurrency"] = 2
    project.config["compare"] = [["a", "b"]]
    project.command("report", "audit.yaml")
    assert project.table("comparisons").height


def test_clean_keeps_a_model_that_is_merely_commented_out(project):
    project.compute()
    model = project.config["models"].pop("b")
    assert "nothing to remove" in project.command("clean", "audit.yaml", "--yes")
    project.config["models"]["b"] = model
    assert project.compute() == {}


def run_without_b(project):
    """What a run leaves once it has given up on model b."""
    whole = project.plan()
    lost = {step.file for step in whole.manifest.slices("b")}
    plan, _ = without(whole, lost, ())
    todo = prepare(plan).todo
    for file in (file for file in todo if file not in lost):
        run_step(plan.store, plan.manifest, todo[file], Attempt(file=file))
    tidy(plan)


def really_run_without_b(project):
    project.server.respond = lambda body: (404, "gone") if body["model"] == "b" else respond_as_planted(body)
    project.run(succeeds=False)


@pytest.mark.parametrize(
    ("audit", "run"),
    [
        ("results", run_without_b),
        ("audit.yaml", run_without_b),
        pytest.param("audit.yaml", really_run_without_b, marks=pytest.mark.slow),
    ],
)
def test_clean_after_a_partial_run_keeps_the_labels_that_are_still_needed(project, audit, run):
    project.compute()
    project.write_prompts(21)
    run(project)
    project.command("clean", audit, "--yes")
    project.server.respond = respond_as_planted
    project.server.take_counts()
    assert project.compute() == {"b": 1, "judge": 1}


def test_clean_lists_rows_and_gpu_hours(project):
    project.compute()
    for attempt in read_attempts(Store(project.results)):
        attempt.gpus, attempt.started = 2, attempt.started - 5400
        attempt.save(Store(project.results))
    del project.config["models"]["b"]
    project.compute()
    printed = project.command("clean", "results", code=1)
    line = next(line.split() for line in printed.splitlines() if "responses/b-" in line)
    assert (line[1], float(line[2])) == ("20", pytest.approx(3, abs=0.05))
    assert "Their 40 rows" in printed


def test_a_damaged_manifest_is_named_and_rebuilt(project):
    project.compute()
    manifest = project.results / "manifest.json"
    manifest.write_bytes(manifest.read_bytes()[:100])
    with pytest.raises(AuditError, match="Run the audit again"):
        project.rows()
    assert project.compute() == {}
    assert project.rows().height == 40
