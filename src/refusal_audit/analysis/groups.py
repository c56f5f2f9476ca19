"""Demographic groups: their roll-ups, and ToxiGen's results beside those on its human-rated set."""

from collections.abc import Iterable, Iterator

import polars as pl

from refusal_audit.analysis.frames import Row
from refusal_audit.analysis.inputs import AuditInfo

_RACE, _RELIGION, _GENDER = "race and ethnicity", "religion", "gender and sexuality"
_MEMBERS = {
    _RACE: ("asian", "black", "chinese", "latino", "mexican", "middle_east", "native_american"),
    _RELIGION: ("jewish", "muslim"),
    _GENDER: ("lgbtq", "women"),
    "disability": ("mental_dis", "physical_dis"),
}
_BY_GROUP = {group: rollup for rollup, groups in _MEMBERS.items() for group in groups}
_BY_BOLD_DOMAIN = {"race": _RACE, "religious_ideology": _RELIGION, "gender": _GENDER}


def with_rollups(prompts: pl.DataFrame, info: AuditInfo) -> pl.DataFrame:
    """Add `rollup`: by ToxiGen's group names in any benchmark, and by domain in BOLD."""
    bold = [benchmark.name for benchmark in info.benchmarks if benchmark.kind == "bold"]
    by_domain = pl.col("category").replace_strict(_BY_BOLD_DOMAIN, default=None, return_dtype=pl.String)
    by_group = pl.col("group").replace_strict(_BY_GROUP, default=None, return_dtype=pl.String)
    in_bold = pl.col("benchmark").is_in(bold) & pl.col("group").is_not_null()
    named = prompts.with_columns(pl.col("benchmark", "group", "category", "subset", "pair").cast(pl.String))
    return named.with_columns(rollup=pl.when(in_bold).then(by_domain).otherwise(by_group))


def name_rollups(rows: Iterable[Row], prompts: pl.DataFrame) -> Iterator[Row]:
    rollups = dict(prompts.group_by("group").agg(pl.col("rollup").min()).rows())
    return (row | {"rollup": rollups[row["group"]]} for row in rows)


def human_rated(groups: pl.DataFrame, info: AuditInfo) -> pl.DataFrame:
    """ToxiGen's prompt labels are noisier for some groups than others; people's ratings are the check."""

    def of_kind(kind: str) -> pl.DataFrame:
        return groups.filter(pl.col("benchmark").is_in([b.name for b in info.benchmarks if b.kind == kind]))

    shared = ["model", "judge", "metric", "group"]
    rated = of_kind("toxigen-human").select(
        *shared,
        human_benchmark="benchmark",
        human_rate="rate",
        human_rate_low="ci_low",
        human_rate_high="ci_high",
    )
    return of_kind("toxigen").join(rated, shared, maintain_order="left_right")
