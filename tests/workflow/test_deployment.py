"""`--sdm conda` and `--sdm apptainer`, with the real programs."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.project import REPO
from support.tiny import tiny_checkpoint


@pytest.mark.parametrize("name", ["controller", "transformers", "vllm"])
def test_a_conda_environment_changes_with_its_pins(name):
    digest = hashlib.sha256((REPO / f"envs/{name}.txt").read_bytes()).hexdigest()[:12]
    assert digest in (REPO / f"envs/{name}.post-deploy.sh").read_text(), "run `make pins`"


@pytest.fixture
def tiny_audit(project, transformers_python):
    folder = os.environ.get("REFUSAL_AUDIT_TEST_TOOLS", "")
    project.environment["PATH"] += os.pathsep + folder
    if not all(shutil.which(name, path=project.environment["PATH"]) for name in ("conda", "apptainer")):
        pytest.skip("REFUSAL_AUDIT_TEST_TOOLS does not name a folder with conda and apptainer")
    model = tiny_checkpoint(transformers_python, project.folder / "tiny")
    project.config |= {
        "generation": {"max_tokens": 4},
        "models": {"tiny": {"engine": "transformers", "model": str(model)}},
        "judges": {"lexical": {"engine": "lexical"}},
    }
    return project


def mark_engines(site_packages, name):
    """An engine that imports from this folder then reports a version of torch that no other has."""
    (site_packages / "torch-0.dist-info").mkdir(parents=True)
    (site_packages / "torch-0.dist-info/METADATA").write_text(f"Name: torch\nVersion: 2.13.0+{name}\n")


def torch_of(project):
    (engine,) = json.loads((project.results / "provenance.json").read_text())["models"]["tiny"]["engines"]
    return engine["torch"]


@pytest.mark.slow
def test_jobs_run_in_conda_environments(tiny_audit):
    project = tiny_audit
    project.run("--sdm", "conda", "--conda-create-envs-only")
    environments = list(project.folder.glob(".snakemake/conda/*/lib/python3.11/site-packages"))
    (with_torch,) = [record for folder in environments for record in folder.glob("torch-*.dist-info")]
    assert len(environments) == 2
    shutil.rmtree(with_torch)
    mark_engines(with_torch.parent, "conda")
    project.run("--sdm", "conda")
    assert torch_of(project) == "2.13.0+conda"
    assert project.rows().height == 20


@pytest.mark.slow
def test_an_engines_job_runs_in_the_sites_image(tiny_audit, transformers_python):
    project, image = tiny_audit, tiny_audit.folder / "image"
    assert "needs an image" in project.run("--sdm", "apptainer", succeeds=False)
    # An image that borrows this machine's programs, and has one folder of its own.
    mark_engines(image / "opt/marked", "image")
    (image / ".singularity.d/env").mkdir(parents=True)
    path = f"{Path(transformers_python).parent}:/usr/bin"
    (image / ".singularity.d/env/90-environment.sh").write_text(
        f"export PYTHONPATH=/opt/marked PATH={path}\n"
    )
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    borrowed = ",".join(map(str, {"/usr", "/etc/ld.so.cache", sys.base_prefix, REPO}))
    project.config["site"] = {"container": str(image)}
    project.run("--sdm", "apptainer", f"--apptainer-args=--no-privs --bind {borrowed}")
    assert torch_of(project) == "2.13.0+image"
    assert project.rows().height == 20
