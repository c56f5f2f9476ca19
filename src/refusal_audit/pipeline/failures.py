"""Why a job failed."""

import shutil
from collections.abc import Mapping
from contextlib import suppress

from refusal_audit.errors import DISK_FULL, recognise
from refusal_audit.pipeline.inventory import take_inventory
from refusal_audit.pipeline.plan import Plan
from refusal_audit.store.attempts import read_attempts
from refusal_audit.store.layout import Store
from refusal_audit.store.manifest import Manifest, Step

_LOG_TAIL_BYTES = 200_000


def hopeless(plan: Plan, failed: set[str], since: float, *, patient: bool) -> dict[str, str]:
    """Those of a round's failed steps that another round would not help, with their causes."""
    inventory = take_inventory(plan.store, plan.manifest)
    steps = [plan.manifest.by_file[file] for file in sorted(failed)]
    # A job that met a damaged or missing file is not at fault: the next round rebuilds that file.
    return {
        step.file: _cause_of(plan.store, step, since)
        for step in steps
        if not patient
        or (step.file in inventory.todo and not (inventory.damaged or inventory.todo.keys() & step.needs))
    }


def _cause_of(store: Store, step: Step, since: float) -> str:
    tries = [run for run in read_attempts(store) if run.file == step.file and run.updated >= since]
    log = ""
    with suppress(OSError), store.log(step.id).open("rb") as stream:
        stream.seek(max(0, stream.seek(0, 2) - _LOG_TAIL_BYTES))
        log = stream.read().decode(errors="replace")
    if cause := (tries and tries[-1].error) or recognise(log):
        return cause
    if shutil.disk_usage(store.root).free < 1 << 20:
        return DISK_FULL
    if tries:
        return "The job was killed: cancelled, out of memory (see `mem_gb`), or its node was lost."
    last_line = log.strip().rpartition("\n")[2]
    return (
        last_line
        or "The job was refused, cancelled or failed to start. See .snakemake/slurm_logs, or try `doctor`."
    )


def failure_message(store: Store, manifest: Manifest, given_up: Mapping[str, str]) -> str:
    by_cause: dict[str, list[str]] = {}
    for file, cause in given_up.items():
        by_cause.setdefault(cause, []).append(file)
    lines = ["The audit is unfinished. These steps failed:"]
    for cause, files in by_cause.items():
        more = f" and {len(files) - 3} more" if len(files) > 3 else ""
        titles = ", ".join(manifest.title(manifest.by_file[file]) for file in files[:3])
        lines += [f"  {titles}{more}: {cause}", f"    log: {store.log(manifest.by_file[files[0]].id)}"]
    return "\n".join([*lines, "All finished rows are kept. The same command goes on from here."])
