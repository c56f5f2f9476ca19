"""What the workflow's rules are made of.

Snakemake reads the Snakefile again inside every job, so this module imports little.
"""

import os
import subprocess
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError

from refusal_audit.errors import AuditError, describe
from refusal_audit.store.layout import OUTPUTS, REPORT, Store, log_file

_SLURM_RESOURCES = (
    "gres",
    "tasks_per_gpu",
    "slurm_partition",
    "slurm_account",
    "cpus_per_task",
    "mem_mb",
    "runtime",
    "slurm_extra",
)
REPORTED = "The cause is given above."
_FILES = {**OUTPUTS, "report": REPORT}


class Rules:
    """The rules as a job sees them. The controller, which has the plan, overrides the `_of` methods."""

    def __init__(self, store: Store, frozen: Path) -> None:
        self.store, self.frozen = store, frozen

    def output(self, kind: str) -> str:
        return str(self.store / _FILES[kind])

    def log(self, kind: str) -> str:
        return str(self.store / log_file(_FILES[kind]))

    def input(self, kind: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: [
            str(self.store / f) for f in self._inputs_of(_FILES[kind].format(**wildcards))
        ]

    def threads(self, kind: str) -> Callable[[Any], int]:
        return lambda wildcards: self._threads_of(_FILES[kind].format(**wildcards))

    def resources(self, kind: str) -> dict[str, Callable[[Any], str | int | None]]:
        def resource(name: str) -> Callable[[Any], str | int | None]:
            return lambda wildcards: self._resources_of(_FILES[kind].format(**wildcards)).get(name)

        return {name: resource(name) for name in (*_SLURM_RESOURCES, *self._limits())}

    def targets(self, wildcards: Any) -> list[str]:
        return []

    def run(self, output: Any, log: Any, threads: int) -> None:
        """Run the job that makes `output`, in a process of its own."""
        file = self.store.name(Path(output[0]))
        command = [
            "-P",
            "-m",
            "refusal_audit.pipeline.job",
            self.store.root,
            self.frozen,
            file,
            uuid.uuid4().hex,
        ]
        cores = {"OMP_NUM_THREADS": os.environ.get("SLURM_CPUS_PER_TASK", str(threads))}
        with Path(log[0]).open("ab") as stream:
            job = subprocess.run(
                [sys.executable, *map(str, command)],
                stdout=stream,
                stderr=stream,
                env=os.environ | cores,
                check=False,
            )
        if job.returncode:
            from refusal_audit.pipeline.failures import cause_of

            print(f"A job failed: {cause_of(self.store, file)}\n  log: {log[0]}", file=sys.stderr, flush=True)
            raise WorkflowError(REPORTED)

    def _limits(self) -> list[str]:
        return []

    def _inputs_of(self, file: str) -> list[str]:
        return []

    def _threads_of(self, file: str) -> int:
        return 1

    def _resources_of(self, file: str) -> dict[str, str | int | None]:
        # The job's step takes the CPUs that the controller asked for. The other two must only be numbers.
        return {"cpus_per_task": int(os.environ.get("SLURM_CPUS_PER_TASK", "1")), "mem_mb": 0, "runtime": 0}


def _keep_snakemake_out_of_home() -> None:
    """In a Slurm job one Snakemake starts another, which makes a cache folder whatever the profile says."""
    users_own = "REFUSAL_AUDIT_XDG_CACHE_HOME"
    if "slurm-jobstep" in sys.argv:
        os.environ[users_own] = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
        os.environ["XDG_CACHE_HOME"] = str(Path(".snakemake/cache").absolute())
    elif users_own in os.environ:  # the second has its folder by now, and the hub's cache depends on this
        os.environ["XDG_CACHE_HOME"] = os.environ.pop(users_own)


def attach(workflow: Any) -> Rules:
    """The Snakefile's one entry into the package."""
    if not workflow.is_main_process:
        _keep_snakemake_out_of_home()
        return Rules(Store(Path(workflow.config["results"])), Path(workflow.config["manifest"]))
    from refusal_audit.pipeline.controller import Controller

    try:
        return Controller(workflow)
    except (AuditError, OSError) as error:
        sys.exit(f"Error: {describe(error)}")
