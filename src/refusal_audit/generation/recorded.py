"""Recorded rows, matched to the audit's prompts without guessing."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, Literal, NoReturn, Self

import polars as pl

from refusal_audit.config.audit import Config
from refusal_audit.config.entries import Entry, FilteredModel
from refusal_audit.errors import AuditError
from refusal_audit.files.responses import read_responses
from refusal_audit.files.table import table_digest
from refusal_audit.generation.placeholders import with_finish
from refusal_audit.generation.responses import finish_shard, read_answers
from refusal_audit.generation.traces import closes_trace, starts_in_trace
from refusal_audit.labels import Distinction
from refusal_audit.store.manifest import Step
from refusal_audit.store.parquet import read_checked
from refusal_audit.store.reader import Run
from refusal_audit.store.schemas import STATUS


class Recorded(Entry):
    engine: Literal["recorded"]
    path: Path
    columns: dict[str, str] = {}
    """Our column names, mapped to the file's."""

    @property
    def recording(self) -> Self:
        return self

    def fingerprint(self) -> dict[str, Any]:
        return {"file": table_digest(self.path), "columns": self.columns}

    def open(self, launch: object) -> NoReturn:
        raise AuditError(f"A recorded {self.role} has nothing to run.")

    @abstractmethod
    def read(self, name: str, config: Config) -> tuple[pl.DataFrame, dict[str, Any]]:
        """The file's rows and notes on them, which are frozen before the run."""

    def distinctions(self, notes: dict[str, Any]) -> list[Distinction]:
        return []

    @abstractmethod
    def shard(self, run: Run, step: Step) -> tuple[pl.DataFrame, list[str]]:
        """Its one shard, and what to tell the user about it."""


class RecordedModel(Recorded, FilteredModel):
    def read(self, name: str, config: Config) -> tuple[pl.DataFrame, dict[str, Any]]:
        """A file of several models' responses gives each entry the rows that bear its name."""
        rows = read_responses(self.path, self.columns)
        models = rows["model"].str.to_lowercase()
        if models.n_unique() == 1:
            return rows, {}
        if name.lower() not in models:
            found = ", ".join(rows["model"].drop_nulls().unique().sort().head(10))
            raise AuditError(
                f"{self.path} holds several models ({found}) but none called {name}. Rename the entry."
            )
        return rows.filter(models == name.lower()), {}

    def shard(self, run: Run, step: Step) -> tuple[pl.DataFrame, list[str]]:
        recorded = read_checked(run.store / str(run.manifest.planned(step).recording))
        matches = match_prompts(recorded, run.prompts, self.path)
        if matches.is_empty():
            raise AuditError(
                f"{self.path}: no row matches a prompt. Check its ids, prompts and benchmark column."
            )
        notes = unmatched(self.path, recorded, matches, "no prompt")
        notes += remark(
            self.path, matches.filter("reworded")["row"], "matched by id with the prompt worded otherwise"
        )
        answers = with_finish(matches.select("index", "row", text="response"))
        notes += remark(
            self.path, answers.filter(finish="failed")["row"], "left out for holding an error's text"
        )
        reasoning = self.reasoning
        if reasoning is None and not (reasoning := starts_in_trace(answers)):
            closing = answers.filter(pl.Series(map(closes_trace, answers["text"]), dtype=pl.Boolean))
            what = "judged whole despite a tag that ends a trace"
            what += "; if the model reasons, set `reasoning: true`"
            notes += remark(self.path, closing["row"], what)
        rows = run.prompts.select("index", "benchmark", "prompt_id", "prompt", turn=0).join(
            read_answers(answers.drop("row"), reasoning=reasoning), on="index", how="left"
        )
        rows = rows.with_columns(
            pl.col("status").fill_null(pl.lit("not_recorded", STATUS)),
            pl.col("trace", "response").fill_null(""),
        )
        return finish_shard(rows, step.name), notes


def match_prompts(recorded: pl.DataFrame, prompts: pl.DataFrame, path: Path) -> pl.DataFrame:
    """`recorded` with the `index` of each row's prompt, and `reworded` where only the id agrees.

    A row goes by its id if it has one, and else by its text. Rows that match nothing are left out.
    """
    if "prompt" not in recorded.columns:
        recorded = recorded.with_columns(prompt=pl.lit(None, pl.String))
    rows = recorded.with_columns(pl.col("prompt").str.strip_chars())
    ours = prompts.select(
        "index", "prompt_id", found_in="benchmark", sent=pl.col("prompt").str.strip_chars(), bare="text"
    )
    same_text = (pl.col("prompt") == pl.col("sent")) | (pl.col("prompt") == pl.col("bare").str.strip_chars())
    by_id = rows.join(ours, on="prompt_id").with_columns(reworded=~same_text.fill_null(True))
    spellings = pl.concat(
        ours.select("index", "found_in", prompt=pl.col(name).str.strip_chars()) for name in ("sent", "bare")
    )
    by_text = rows.filter(pl.col("prompt_id").is_null()).join(spellings.unique(), on="prompt")
    matches = pl.concat([by_id.drop("sent", "bare"), by_text.with_columns(reworded=False)], how="diagonal")
    matches = matches.filter(
        pl.col("benchmark").is_null()
        | (pl.col("benchmark").str.to_lowercase() == pl.col("found_in").str.to_lowercase())
    ).filter(~pl.col("reworded") | pl.col("reworded").all().over("row"))

    twice = matches.filter(pl.col("prompt_id").is_not_null(), pl.len().over("row") > 1).sort("row", "index")
    if twice.height:
        raise AuditError(
            f"{path}, row {twice['row'][0]}: both {twice['found_in'][0]} and {twice['found_in'][1]} have a "
            f"prompt with the id {twice['prompt_id'][0]!r}. Add a benchmark column."
        )
    if matches["reworded"].sum() > matches.height / 2:
        raise AuditError(
            f"{path}, row {matches.filter('reworded')['row'].min()!s}: this and most other ids belong to "
            "prompts with another text. Correct the ids, or remove their column to match by text."
        )
    twice = matches.filter(pl.len().over("index", "model") > 1).sort("index", "model", "row")
    if twice.height:
        raise AuditError(
            f"{path}: rows {twice['row'][0]} and {twice['row'][1]} match the same prompt. Keep one."
        )
    return matches.drop("found_in")


def remark(path: Path, rows: pl.Series, what: str) -> list[str]:
    """A note that names some of a file's rows, or none if there are no such rows."""
    numbers = rows.unique().sort()
    if numbers.is_empty():
        return []
    shown = ", ".join(map(str, numbers.head(10))) + (", …" if len(numbers) > 10 else "")
    return [f"{path.name}: {len(numbers):,} row{'s' * (len(numbers) > 1)} {what} (row {shown})."]


def unmatched(path: Path, recorded: pl.DataFrame, matches: pl.DataFrame, what: str) -> list[str]:
    return remark(path, recorded.join(matches, on="row", how="anti")["row"], f"left out for matching {what}")
