import os
import shutil

import pytest
from support.project import BIN, REPO, Project
from support.server import Server
from support.slurm import Cluster, why_not

SITE = "{partition: gpu, cpu_partition: cpu, account: lab, cpus_per_gpu: 2}"


@pytest.fixture(scope="session")
def cluster():
    if reason := why_not():
        pytest.skip(reason)
    running = Cluster()
    try:
        running.start()
        yield running
    finally:
        running.stop()


@pytest.fixture
def on_cluster(cluster, tmp_path, monkeypatch):
    """A project in a copy of the workflow, with the profile's site settings filled in."""
    folder = tmp_path / "my audit"
    for name in ("workflow", "profiles", "envs"):
        shutil.copytree(REPO / name, folder / name)
    for name in ("Snakefile", "slurm"):
        shutil.copy(REPO / name, folder / name, follow_symlinks=False)
    (folder / "profiles/slurm/site.yaml").write_text(SITE)
    profile = folder / "profiles/slurm/config.yaml"
    profile.write_text(profile.read_text().replace("status-checks: 10", "status-checks: 2"))
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", os.pathsep.join([str(cluster.bin), str(BIN), os.environ["PATH"]]))
    with cluster.inside(Server) as server:
        project = Project(folder, server)
        project.config["results"] = "results"
        yield project
        project.stop()
        cluster.ask("scancel", "--user=root")
