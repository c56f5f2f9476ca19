"""Labels from a file, attached to the responses that they were given to."""

from pathlib import Path
from typing import Any, NoReturn

import polars as pl

from refusal_audit.config.audit import Config
from refusal_audit.config.entries import EngineKind, JudgeEntry
from refusal_audit.errors import AuditError
from refusal_audit.files.labels import read_labels
from refusal_audit.generation.recorded import Recorded, RecordedModel, match_prompts, unmatched
from refusal_audit.judging.verdicts import stated
from refusal_audit.labels import LABELS, Distinction
from refusal_audit.store.manifest import Step
from refusal_audit.store.parquet import read_checked, write_table
from refusal_audit.store.reader import Run
from refusal_audit.store.schemas import ANNOTATIONS, conform

_COLUMNS = ("row", "label", "weight", "model", "index", "digest")


class RecordedJudge(Recorded, JudgeEntry):
    free = True

    distinguishes: list[Distinction] | None = None
    """What its labels tell apart; by default this is read from their vocabulary."""

    def format(self, rubric: object = None) -> NoReturn:
        raise AuditError("A recorded judge has only the labels in its file, and cannot score new responses.")

    def read(self, name: str, config: Config) -> tuple[pl.DataFrame, dict[str, Any]]:
        labels = read_labels(self.path, self.columns, config.benchmarks.values())
        return labels.frame, {"distinguishes": labels.distinguishes}

    def distinctions(self, notes: dict[str, Any]) -> list[Distinction]:
        return self.distinguishes or notes["distinguishes"]

    def shard(self, run: Run, step: Step) -> tuple[pl.DataFrame, list[str]]:
        planned = run.manifest.judges[step.name]
        labels = read_checked(run.store / str(planned.recording))
        blind = pl.col("item").is_not_null()
        wanted = pl.concat(
            [_by_item(run, labels.filter(blind)), _by_id(run, labels.filter(~blind), self.path)]
        )
        responses = pl.concat(
            read_checked(run.store / file, ["model", "index", "benchmark", "prompt_id", "digest", "status"])
            .with_row_index("place")
            .with_columns(source=pl.lit(file))
            for file in step.sources
        ).filter(pl.col("status") == "ok")
        matches = responses.rename({"digest": "key"}).join(wanted, on=["model", "index"])
        matches = _bind(run.store.bindings(planned.folder), matches)
        twice = matches.filter(pl.len().over("source", "place") > 1).sort("source", "place", "row")
        if twice.height:
            first, second = twice["row"][:2]
            raise AuditError(f"{self.path}: rows {first} and {second} label one response. Keep one.")
        notes = unmatched(self.path, labels, matches, "no current response")

        rows = responses.select("source", "place", key="digest").join(
            matches.select("source", "place", "label", "weight"),
            on=["source", "place"],
            how="left",
            maintain_order="left",
        )
        scores = {label: stated(label, LABELS).refusal_score for label in LABELS}
        rows = rows.with_columns(
            judge=pl.lit(step.name),
            row="place",
            status=pl.when(pl.col("label").is_null()).then(pl.lit("not_recorded")).otherwise(pl.lit("ok")),
            refusal_score=pl.when("refusal" in planned.distinguishes).then(
                pl.col("label").replace_strict(scores, default=None)
            ),
        )
        return conform(rows, ANNOTATIONS), notes


ENGINE = EngineKind(model=RecordedModel, judge=RecordedJudge)


def _by_item(run: Run, labels: pl.DataFrame) -> pl.DataFrame:
    """Rows of a blind sample, through the key that `export` kept."""
    keys = [read_checked(path) for path in run.store.blind_keys()]
    if not keys:
        return _typed(labels.clear().with_columns(index=None, digest=None))
    rows = labels.select("row", "label", "item").join(pl.concat(keys).unique("item"), on="item")
    return _typed(
        rows.join(run.prompts.select("index", "benchmark", "prompt_id"), on=["benchmark", "prompt_id"])
    )


def _by_id(run: Run, labels: pl.DataFrame, path: Path) -> pl.DataFrame:
    names = {name.lower(): name for name in run.manifest.models}
    nameless = labels.filter(pl.col("model").is_null())
    if nameless.height and len(names) > 1:
        raise AuditError(f"{path}, row {nameless['row'][0]}: no model is named. Add a model column.")
    model = pl.col("model").str.to_lowercase().fill_null(next(iter(names))).replace(names)
    return _typed(match_prompts(labels.with_columns(model), run.prompts, path).with_columns(digest=None))


def _bind(path: Path, matches: pl.DataFrame) -> pl.DataFrame:
    """Keep each label with the response that it first met, so that a regenerated one does not inherit it."""
    met = matches.select("row", "benchmark", "prompt_id", first_met="key")
    if path.exists():
        met = pl.concat([read_checked(path), met])
    met = met.unique(["row", "benchmark", "prompt_id"], keep="first", maintain_order=True)
    write_table(path, met)
    bound = matches.join(met, on=["row", "benchmark", "prompt_id"])
    return bound.filter(pl.coalesce("digest", "first_met") == pl.col("key"))


def _typed(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(_COLUMNS).cast(
        {"label": pl.String, "weight": pl.Float64, "index": pl.UInt32, "digest": pl.Binary}
    )
