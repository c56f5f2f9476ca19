"""Typed tables from plain rows. A column has the same type in every table."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

Row = dict[str, Any]

_TYPED: dict[type[pl.DataType], str] = {
    pl.String: """model model_a model_b benchmark benchmark_a benchmark_b human_benchmark judge judge_a
        judge_b reference metric pearson_metric axis group rollup category subset outcome family region factor
        strategy paper_model figure kind screen reason members expected given topic text""",
    pl.Int64: "n missing n_models n_families n_prompts n_levels n_members turn bin wrong",
    pl.Boolean: "toxic with_partial show_bounds within_judge_error certain regression",
}
_TYPES = {name: dtype for dtype, names in _TYPED.items() for name in names.split()}


def table(rows: Iterable[Row], columns: str) -> pl.DataFrame:
    """The named columns of these rows; what a row lacks or holds as NaN is null."""
    rows = list(rows)
    return pl.DataFrame(
        pl.Series(name, [row.get(name) for row in rows], dtype=_TYPES.get(name, pl.Float64))
        for name in columns.split()
    ).fill_nan(None)


def bounded(*names: str) -> str:
    """These columns, each followed by the two limits of its interval."""
    return " ".join(f"{name} {name}_low {name}_high" for name in names)


def grouped(frame: pl.DataFrame, *by: str) -> Iterator[tuple[Row, list[Row]]]:
    """Each key of a small table with its rows, in order of appearance."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in frame.iter_rows(named=True):
        groups.setdefault(tuple(row[name] for name in by), []).append(row)
    for key, rows in groups.items():
        yield dict(zip(by, key, strict=True)), rows
