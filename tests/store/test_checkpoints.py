"""A checkpoint's fingerprint follows its model, and rows of release 0.1.0 are still found."""

import hashlib
import json

import pytest

from refusal_audit.errors import AuditError
from refusal_audit.pipeline.prepare import prepare
from refusal_audit.pipeline.weights import weights_folder
from refusal_audit.store.digests import short_digest
from refusal_audit.store.layout import fingerprint_folder

TRAINED = {"config.json": "{}", "model.safetensors": "1", "trainer_state.json": "{}", "training_args.bin": ""}


def write(project, name, files):
    (project.folder / name).mkdir(exist_ok=True)
    for file, text in files.items():
        (project.folder / name / file).write_text(text)
    project.config["models"] = {"m": {"engine": "transformers", "model": str(project.folder / name)}}


def rows_folder(project):
    return project.plan().manifest.models["m"].folder


def begin_run(project):
    plan = project.plan()
    prepare(plan)
    return plan


def as_the_first_release_left_it(project, files):
    """Its digest took in every file with one of some endings, `.pt` not among them."""
    plan = begin_run(project)
    digests = {n: hashlib.sha256(t.encode()).hexdigest() for n, t in files.items() if not n.endswith(".pt")}
    manifest = json.loads(plan.store.manifest.read_text())
    member = manifest["models"]["m"]
    del member["checkpoint_digest"], member["checkpoint_stamp"]
    member["settings"]["checkpoint"] = short_digest(digests)
    folder = fingerprint_folder("responses", "transformers", member["settings"])
    (plan.store / member["folder"]).rename(plan.store / folder)
    member["folder"] = folder
    plan.store.manifest.write_text(json.dumps(manifest, indent=1))
    return folder


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        *((name, True) for name in ("model.pt", "model.safetensors", "tokenizer.json", "merges.txt")),
        *((name, True) for name in ("generation_config.json", "chat_template.jinja", "modeling.py")),
        *((name, False) for name in ("eval_results.json", "trainer_state.json", "notes.txt")),
        *((name, False) for name in ("optimizer.pt", "rng_state_0.pth", "training_args.bin")),
    ],
)
def test_only_the_models_own_files_count(project, file, counts):
    write(project, "a", TRAINED)
    plan = begin_run(project)
    write(project, "a", {file: "changed"})
    assert (rows_folder(project) != plan.manifest.models["m"].folder) == counts
    queued_job = (plan.store, plan.manifest.models["m"], plan.manifest.config.models["m"])
    if counts:
        with pytest.raises(AuditError, match="has changed since the run started"):
            weights_folder(*queued_job)
    else:
        assert weights_folder(*queued_job) == project.folder / "a"


def test_rows_of_the_first_release_are_found_and_stay_found(project):
    write(project, "a", TRAINED)
    stored = as_the_first_release_left_it(project, TRAINED)
    assert begin_run(project).manifest.models["m"].folder == stored
    write(project, "a", {"eval_results.json": "{}"})
    assert rows_folder(project) == stored
    write(project, "a", {"model.safetensors": "2"})
    assert rows_folder(project) != stored


def test_rows_whose_digest_missed_the_weights_go_only_to_their_own_checkpoint(project):
    files = {"config.json": "{}", "model.pt": "1"}
    write(project, "b", files | {"model.pt": "2"})
    write(project, "a", files)
    stored = as_the_first_release_left_it(project, files)
    assert rows_folder(project) == stored
    write(project, "b", {})
    assert rows_folder(project) != stored
    write(project, "a", {"model.pt": "3"})
    assert rows_folder(project) != stored
