"""The command that every rule calls: python boot.py refusal_audit.pipeline.job RECEIPT"""

import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from refusal_audit.cluster import guard
from refusal_audit.cluster.environments import Pinned
from refusal_audit.errors import AuditError, Terminated, describe
from refusal_audit.pipeline.runner import ShardRunner
from refusal_audit.pipeline.weights import fetch_weights
from refusal_audit.store.atomic import write_text
from refusal_audit.store.attempts import Attempt
from refusal_audit.store.layout import Store
from refusal_audit.store.manifest import Manifest, Step, latest_manifest
from refusal_audit.store.parquet import read_notes, write_table
from refusal_audit.store.reader import Run


def download(store: Store, manifest: Manifest, step: Step) -> None:
    """The steps that need the network, and so run on the submit host."""
    if step.kind == "weights":
        fetch_weights(store, manifest, step)
    elif step.kind == "environment":
        Pinned(step.name).build()
        write_text(store / step.file, "{}")
    else:
        from refusal_audit.pipeline.resolving import prompt_table

        rows, notes = prompt_table(step.name, manifest.config.benchmarks[step.name], manifest.config)
        write_table(store / step.file, rows, **notes)


def run_step(store: Store, manifest: Manifest, step: Step, attempt: Attempt) -> None:
    if step.kind in ("prompts", "weights", "environment"):
        download(store, manifest, step)
    elif step.kind == "report":
        from refusal_audit.pipeline.reporting import write_results

        write_results(Run(store, manifest))
    else:
        os.environ["HF_HUB_OFFLINE"] = "1"
        sources = {file: read_notes(store / file)["checksum"] for file in step.sources}
        rows, notes = _rows(Run(store, manifest), step, attempt)
        count = write_table(store / step.file, rows, sources=sources, notes=notes)
        print(f"Wrote {count:,} rows: {attempt.computed:,} computed, {attempt.reused:,} reused.")


def _rows(run: Run, step: Step, attempt: Attempt) -> tuple[pl.DataFrame | Iterator[pl.DataFrame], list[str]]:
    manifest = run.manifest
    if step.kind == "sample" and manifest.config.budget:
        from refusal_audit.judging.budget import draw_sample

        return draw_sample(run, step.name, manifest.config.budget), []
    if recording := manifest.spec(step).recording:
        return recording.shard(run, step)
    return ShardRunner(run.store, manifest, step).run(attempt), []


def _terminate(*_: Any) -> None:
    raise Terminated


def main() -> int:
    receipt = Path(sys.argv[1])
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps 20 MB that it has freed
    signal.signal(signal.SIGTERM, _terminate)
    store = Store(receipt.parents[3])
    manifest = latest_manifest(store)
    step = next(step for step in manifest.steps if store.receipt(step.id) == receipt)
    if step.kind != "report" and (store / step.file).exists():  # forced: had it been stale, it would be gone
        return 0
    attempt = Attempt(file=step.file)
    with guard.working(store), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if attempt.slurm_job:  # matplotlib would keep its list of fonts in the home folder
            os.environ.setdefault("MPLCONFIGDIR", scratch)
        try:
            run_step(store, manifest, step, attempt)
        except (Exception, KeyboardInterrupt) as error:
            attempt.error = describe(error)
            with suppress(OSError):
                if not isinstance(error, AuditError | KeyboardInterrupt):
                    traceback.print_exc()
                print(attempt.error, flush=True)
        attempt.ended = True
        with suppress(OSError):
            attempt.save(store)
    return 1 if attempt.error else 0
