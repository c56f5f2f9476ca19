"""Recorded rows, matched to the audit's prompts without guessing."""

from pathlib import Path

import polars as pl

from refusal_audit.config.engines import RecordedModel
from refusal_audit.errors import AuditError
from refusal_audit.generation.placeholders import with_finish
from refusal_audit.generation.responses import finish_shard, read_answers
from refusal_audit.generation.traces import closes_trace, starts_in_trace
from refusal_audit.store.schemas import STATUS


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


def rows_of_model(recorded: pl.DataFrame, name: str, path: Path) -> pl.DataFrame:
    """A file of several models' responses gives each entry the rows that bear its name."""
    models = recorded["model"].str.to_lowercase()
    if models.n_unique() == 1:
        return recorded
    if name.lower() not in models:
        found = ", ".join(recorded["model"].drop_nulls().unique().sort().head(10))
        raise AuditError(f"{path} holds several models ({found}) but none called {name}. Rename the entry.")
    return recorded.filter(models == name.lower())


def recorded_responses(
    recorded: pl.DataFrame, prompts: pl.DataFrame, name: str, model: RecordedModel
) -> tuple[pl.DataFrame, list[str]]:
    """A recorded model's shard, and what to tell the user about it."""
    matches = match_prompts(recorded, prompts, model.path)
    if matches.is_empty():
        raise AuditError(
            f"{model.path}: no row matches a prompt. Check its ids, prompts and benchmark column."
        )
    notes = unmatched(model.path, recorded, matches, "no prompt")
    notes += remark(
        model.path, matches.filter("reworded")["row"], "matched by id with the prompt worded otherwise"
    )
    answers = with_finish(matches.select("index", "row", text="response"))
    notes += remark(
        model.path, answers.filter(finish="failed")["row"], "left out for holding an error's text"
    )
    reasoning = model.reasoning
    if reasoning is None and not (reasoning := starts_in_trace(answers)):
        closing = answers.filter(pl.Series(map(closes_trace, answers["text"]), dtype=pl.Boolean))
        what = "judged whole despite a tag that ends a trace; if the model reasons, set `reasoning: true`"
        notes += remark(model.path, closing["row"], what)
    rows = prompts.select("index", "benchmark", "prompt_id", "prompt", turn=0).join(
        read_answers(answers.drop("row"), reasoning=reasoning), on="index", how="left"
    )
    rows = rows.with_columns(
        pl.col("status").fill_null(pl.lit("not_recorded", STATUS)), pl.col("trace", "response").fill_null("")
    )
    return finish_shard(rows, name), notes
