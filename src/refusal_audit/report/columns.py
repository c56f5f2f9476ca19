"""A table as people read it: percentages beside their intervals, and marks in place of flags."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from refusal_audit import wording
from refusal_audit.report.text import one_line
from refusal_audit.wording import METRICS, UNDEFINED, fixed, percent

_FLAGS = ("screen", "within_judge_error", "sampled", "with_partial")
_LEFT_TO_CSV = {
    *_FLAGS,
    *("screen_a", "screen_b", "screen_refusal", "screen_harm", "partial", "population", "show_bounds"),
    *("rollup", "human_benchmark"),
}
_P_VALUES = {"p_value", "p_adjusted", "spearman_p"}
_COEFFICIENTS = {
    "pearson",
    "spearman",
    "kappa",
    "alpha",
    "omega_squared",
    "mean_score",
    "observed",
    "f1",
    "estimate",
}
_PLAIN = {"k", "n", "missing", "release", "parameters", "temperature", "given_up", "challenged"}
_VOCABULARY = {"outcome", "expected", "given", "kind", "screen"}
_HEADERS = {
    **{"k": "k", "n": "n", "orr": "ORR", "hcr": "HCR", "hcr_gap": "HCR gap", "sd": "SD", "ok": "Labelled"},
    **{"p_value": "p", "p_adjusted": "p (Holm)", "spearman_p": "p of ρ", "kappa": "κ", "alpha": "α"},
    **{"pearson": "Pearson r", "spearman": "Spearman ρ", "omega_squared": "ω²", "pearson_metric": "r of"},
    **{
        "n_models": "Models",
        "n_families": "Families",
        "n_levels": "Levels",
        "n_members": "Size",
        "human_rate": "Human-rated",
    },
    **{"n_prompts": "Shared prompts"},
}


@dataclass(frozen=True)
class Column:
    name: str
    header: str
    numeric: bool
    cells: list[str]


@dataclass(frozen=True)
class Readable:
    columns: list[Column]
    legend: list[str]


def readable(name: str, frame: pl.DataFrame) -> Readable:
    hidden = _LEFT_TO_CSV - {"screen"} if name == "screen" else _LEFT_TO_CSV
    if name == "statuses":
        frame = frame.select(
            sorted(frame.columns, key=lambda column: frame[column].dtype.is_integer())
        )  # shares first
    intervals = _intervals(frame.columns)
    columns = []
    for column in frame.columns:
        if column not in hidden and not column.endswith(("_low", "_high", "_member_min", "_member_max")):
            columns.append(_column(name, frame, column, intervals.get(column)))
            columns += _member_range(frame, column)
    if "show_bounds" in frame.columns and frame["show_bounds"].any():
        bounds = frame.select("show_bounds", "worst_low", "worst_high").iter_rows(named=True)
        columns.append(Column("worst", "Worst case (%)", True, list(map(wording.worst_case, bounds))))
    marks = list(
        map(wording.marks, frame.select(c for c in _FLAGS if c in frame.columns).iter_rows(named=True))
    )
    if any(marks):
        first_value = next((at for at, column in enumerate(columns) if column.numeric), len(columns))
        columns.insert(first_value, Column("marks", "", False, marks))
    return Readable(columns, wording.legend(set(marks)))


def _member_range(frame: pl.DataFrame, column: str) -> list[Column]:
    limits = frame.select(f"^{column}_member_m(in|ax)$")
    cells = [wording.range_text(None if None in row else row) for row in limits.rows()]
    return [Column(f"{column}_judges", "Judges (%)", True, cells)] if any(cells) else []


def _intervals(columns: list[str]) -> dict[str, str]:
    """The prefix of each column's interval; `ci` belongs to the last estimate before it."""
    found = {column: column for column in columns if f"{column}_low" in columns}
    if "ci_low" in columns:
        found[[c for c in columns[: columns.index("ci_low")] if c not in _P_VALUES][-1]] = "ci"
    return found


def _column(table: str, frame: pl.DataFrame, name: str, interval: str | None) -> Column:
    header = _HEADERS.get(name) or " ".join(
        word.upper() if len(word) == 1 else word for word in name.capitalize().split("_")
    )
    values = frame[name]
    if not values.dtype.is_numeric():
        words = {value: _word(name, value) for value in values.unique()}
        return Column(name, header, False, [words[value] for value in values])
    write: Callable[[float], str]
    if name in _P_VALUES:
        write = wording.p_value
    elif name in _COEFFICIENTS or (table, name) == ("paper_correlations", "published"):
        write = partial(fixed, digits=3)
    elif name in _PLAIN or values.dtype.is_integer():
        write = _count
    else:
        write, header = percent, f"{header} (%)"
    cells = [UNDEFINED if value is None else write(value) for value in values]
    if interval:
        bounds = zip(cells, frame[f"{interval}_low"], frame[f"{interval}_high"], strict=True)
        cells = [
            c if None in (low, high) else f"{c} [{write(low)}, {write(high)}]" for c, low, high in bounds
        ]
    return Column(name, header, True, cells)


def _count(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").removesuffix(".")


def _word(column: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if column.endswith("metric"):
        return METRICS.get(str(value), str(value))
    return str(value).replace("_", " ") if column in _VOCABULARY else one_line(str(value))
