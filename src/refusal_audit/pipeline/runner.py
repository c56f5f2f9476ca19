"""The shard runner, shared by generation and judging: reuse, compute, journal, publish."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import takewhile
from typing import Any

import polars as pl

from refusal_audit.config.engines import Endpoint
from refusal_audit.engines.protocol import Engine, Request
from refusal_audit.errors import AuditError
from refusal_audit.generation.responses import generate
from refusal_audit.judging.annotations import annotate
from refusal_audit.judging.screening import NoVerdicts
from refusal_audit.periodic import every
from refusal_audit.pipeline.loading import running_engine
from refusal_audit.pipeline.served import ServedNames
from refusal_audit.store.asking import Ask
from refusal_audit.store.attempts import HEARTBEAT_SECONDS, Attempt
from refusal_audit.store.journal import Journal, read_journals
from refusal_audit.store.layout import Store
from refusal_audit.store.manifest import Manifest, Step
from refusal_audit.store.reader import stored_prompts
from refusal_audit.store.reuse import stored_names, stored_rows
from refusal_audit.store.schemas import RAW, raw_row

LOG_SECONDS = 15
# A failed call is a missing row only while others succeed.
_FEWEST_TO_BLAME_THE_SERVER = 8  # if they are all that a shard has
_MOST_FAILURES_IN_A_ROW = 200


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
        stored = stored_names(store, step.file) if isinstance(self._spec, Endpoint) else ()
        self._names = ServedNames(step.name, getattr(self._spec, "served_as", None), stored)

    def needs_engine(self) -> bool:
        """Whether any row is still to be computed. The step's inputs must be there."""

        def stored_only(rows: pl.DataFrame, _: object) -> pl.DataFrame:
            raw = self._known(rows)
            if raw.height < rows["key"].n_unique():
                raise RowsMissing
            return rows.join(raw, on="key", maintain_order="left")

        try:
            self._build(stored_only)
        except RowsMissing:
            return True
        except NoVerdicts:  # the job will say so at once, and needs no GPU for that
            pass
        return False

    def run(self, attempt: Attempt) -> pl.DataFrame:
        """The shard's rows. The engine is loaded only if some have to be computed."""

        def ask(rows: pl.DataFrame, to_request: Callable[[dict[str, Any]], Request]) -> pl.DataFrame:
            self._names.refuse_mixing()
            raw = self._known(rows)
            missing = rows.filter(
                pl.col("key").is_first_distinct() & ~pl.col("key").is_in(raw["key"].implode())
            )
            attempt.total += raw.height + missing.height
            attempt.reused += raw.height
            if missing.height:
                raw = pl.concat([raw, self._compute_or_keep_failed(missing, to_request, attempt)])
                self._names.refuse_mixing()
            if raw.height >= _FEWEST_TO_BLAME_THE_SERVER and (raw["finish"] == "failed").all():
                raise _always_failing(raw["text"][0], raw.height)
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

    def _known(self, rows: pl.DataFrame, *, failed: bool = False) -> pl.DataFrame:
        return stored_rows(self._store, self._step.file, rows["key"], self._spec, failed=failed)

    def _build(self, ask: Ask) -> pl.DataFrame:
        store, manifest = self._store, self._manifest
        if self._step.kind == "responses":
            return generate(stored_prompts(store, manifest), manifest.config, self._step, ask, store)
        return annotate(store, manifest, self._step, ask)

    def _compute_or_keep_failed(
        self, rows: pl.DataFrame, to_request: Callable[[dict[str, Any]], Request], attempt: Attempt
    ) -> pl.DataFrame:
        """A finished shard is not lost because the server is gone when its failed calls are made again."""
        try:
            return self._compute(map(to_request, rows.iter_rows(named=True)), attempt)
        except AuditError as error:
            if (earlier := self._known(rows, failed=True)).height < rows.height:
                raise
            print(f"The calls that failed before stay failed: {error}", flush=True)
            return earlier

    def _compute(self, requests: Iterator[Request], attempt: Attempt) -> pl.DataFrame:
        if self._engine is None:
            loading = running_engine(self._store, self._manifest, self._step, attempt)
            self._engine = self._closing.enter_context(loading)
        self._journal = journal = Journal(self._store, self._step.file)
        # Failed calls are not journalled: they cost nothing, and must not pass for progress.
        failed, in_a_row, hopeless = [], 0, None

        def going(_: Request) -> bool:
            return not (self._out_of_time or self._names.mixed or hopeless)

        try:
            # Once there is a reason to stop, no request is added, and those under way still finish.
            for result in self._engine.stream(takewhile(going, requests)):
                in_a_row = in_a_row + 1 if result.finish == "failed" else 0
                if in_a_row:
                    failed.append(raw_row(result))
                elif self._names.admit(result.served):
                    journal.append(*raw_row(result, self._context))
                if in_a_row == _MOST_FAILURES_IN_A_ROW:
                    hopeless = _always_failing(result.text, in_a_row)
                attempt.computed += 1
        finally:
            journal.close()
            attempt.engine = self._engine.facts  # with the fields that a server made it leave out
        if hopeless:
            raise hopeless
        return pl.concat([read_journals([journal.path]), pl.DataFrame(failed, schema=RAW, orient="row")])

    def _beat(self, attempt: Attempt) -> None:
        if os.getppid() != self._parent:  # nobody is left to collect the shard or to stop us
            self._out_of_time = True
        if self._journal:
            with suppress(ValueError):  # it has just been closed
                self._journal.sync()
        attempt.save(self._store)


def _always_failing(cause: str, count: int) -> AuditError:
    return AuditError(f"{count:,} calls in a row failed, although a greeting is answered. The server {cause}")
