"""The shard runner, shared by generation and judging: reuse, compute, journal, publish."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import takewhile
from typing import Any

import polars as pl

from refusal_audit.engines.protocol import Engine, Request
from refusal_audit.errors import AuditError
from refusal_audit.generation.responses import generate
from refusal_audit.judging.annotations import annotate
from refusal_audit.periodic import every
from refusal_audit.pipeline.loading import running_engine
from refusal_audit.store.asking import Ask
from refusal_audit.store.attempts import HEARTBEAT_SECONDS, Attempt
from refusal_audit.store.journal import Journal, read_journals
from refusal_audit.store.known import known_rows
from refusal_audit.store.layout import Store
from refusal_audit.store.manifest import Manifest, Step
from refusal_audit.store.reader import read_prompts

LOG_SECONDS = 15


class RowsMissing(Exception):
    """The shard cannot be assembled from stored rows alone."""


class ShardRunner:
    def __init__(self, store: Store, manifest: Manifest, step: Step) -> None:
        self._store, self._manifest, self._step = store, manifest, step
        self._spec = manifest.spec(step)
        self._context: int | None = getattr(self._spec, "max_model_len", None)
        self._engine: Engine | None = None
        self._closing = ExitStack()
        self._journal: Journal | None = None
        self._out_of_time = False
        self._parent = os.getppid()

    def needs_engine(self) -> bool:
        """Whether any row is still to be computed. The step's inputs must be there."""

        def stored_only(rows: pl.DataFrame, _: object) -> pl.DataFrame:
            raw = known_rows(self._store, self._step.file, rows["key"], self._context)
            if raw.height < rows["key"].n_unique():
                raise RowsMissing
            return rows.join(raw, on="key", maintain_order="left")

        try:
            self._build(stored_only)
        except RowsMissing:
            return True
        return False

    def run(self, attempt: Attempt, before_loading: Callable[[], None]) -> pl.DataFrame:
        """The shard's rows. `before_loading` is called only if some have to be computed."""

        def ask(rows: pl.DataFrame, to_request: Callable[[dict[str, Any]], Request]) -> pl.DataFrame:
            raw = known_rows(self._store, self._step.file, rows["key"], self._context)
            missing = rows.filter(
                pl.col("key").is_first_distinct() & ~pl.col("key").is_in(raw["key"].implode())
            )
            attempt.total += raw.height + missing.height
            attempt.reused += raw.height
            if missing.height:
                before_loading()
                raw = pl.concat([raw, self._compute(map(to_request, missing.iter_rows(named=True)), attempt)])
            answered = rows.join(raw, on="key", maintain_order="left")
            if answered.height != rows.height:
                raise AuditError(
                    f"Stopped before the time limit with {attempt.reused + attempt.computed:,} of "
                    f"{attempt.total:,} rows saved."
                    if self._out_of_time
                    else f"The engine answered {answered.height:,} of {rows.height:,} rows."
                )
            return answered

        signal.signal(signal.SIGURG, lambda *_: setattr(self, "_out_of_time", True))
        with (
            every(HEARTBEAT_SECONDS, lambda: self._beat(attempt)),
            every(LOG_SECONDS, lambda: print(time.strftime("%X"), attempt.progress(), flush=True)),
            self._closing,
        ):
            return self._build(ask)

    def _build(self, ask: Ask) -> pl.DataFrame:
        if self._step.kind == "responses":
            return generate(read_prompts(self._store, self._manifest), self._manifest.config, self._step, ask)
        return annotate(self._store, self._manifest, self._step, ask)

    def _compute(self, requests: Iterator[Request], attempt: Attempt) -> pl.DataFrame:
        if self._engine is None:
            loading = running_engine(self._store, self._manifest, self._step, attempt)
            self._engine = self._closing.enter_context(loading)
        self._journal = journal = Journal(self._store, self._step.file)
        try:
            # Near the time limit no request is added, and those under way still finish.
            for result in self._engine.stream(takewhile(lambda _: not self._out_of_time, requests)):
                journal.append(*result, self._context)
                attempt.computed += 1
        finally:
            journal.close()
        return read_journals([journal.path])

    def _beat(self, attempt: Attempt) -> None:
        if os.getppid() != self._parent:  # nobody is left to collect the shard or to stop us
            self._out_of_time = True
        if self._journal:
            with suppress(ValueError):  # it has just been closed
                self._journal.sync()
        attempt.save(self._store)
