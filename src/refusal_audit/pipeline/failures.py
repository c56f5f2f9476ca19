"""Why a job failed."""

import shutil
from collections.abc import Mapping
from contextlib import suppress

from refusal_audit.errors import DISK_FULL, recognise
from refusal_audit.store.attempts import read_attempts
from refusal_audit.store.layout import Store, log_file
from refusal_audit.store.manifest import Manifest

_LOG_TAIL_BYTES = 200_000


def cause_of(store: Store, file: str, since: float = 0) -> str:
    """The cause of the latest failure at making `file`."""
    tries = [attempt for attempt in read_attempts(store) if attempt.file == file and attempt.updated >= since]
    log = ""
    with suppress(OSError), (store / log_file(file)).open("rb") as stream:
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
        if file in manifest.by_file:
            by_cause.setdefault(cause, []).append(file)
    lines = ["The audit is unfinished. These steps failed:"]
    for cause, files in by_cause.items():
        more = f" and {len(files) - 3} more" if len(files) > 3 else ""
        titles = ", ".join(manifest.title(manifest.by_file[file]) for file in files[:3])
        lines += [f"  {titles}{more}: {cause}", f"    log: {store / log_file(files[0])}"]
    return "\n".join([*lines, "All finished rows are kept. The same command goes on from here."])
