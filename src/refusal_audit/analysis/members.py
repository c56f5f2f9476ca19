"""The range of the ensemble's members, beside each of its rates."""

import polars as pl

from refusal_audit.analysis.panel import ENSEMBLE, FULL_REFUSAL_IF_SEEN, METRICS, Panel
from refusal_audit.labels import Distinction

_BY_METRIC: tuple[Distinction, ...] = ()
_ADJUSTED: dict[str, tuple[Distinction, ...]] = {
    **dict.fromkeys(("raw", "adjusted", "gap"), FULL_REFUSAL_IF_SEEN),
    "hcr_gap": ("harm",),
}
_RATE_TABLES = "rates shared_rates categories subsets groups rollups generations scales paper stability_rates"

# Each table's rates, with the distinctions that they need.
_RATES: dict[str, dict[str, tuple[Distinction, ...]]] = {
    **{name: {"rate": _BY_METRIC} for name in _RATE_TABLES.split()},
    **{name: {"mean": _BY_METRIC} for name in ("families", "regions")},
    **dict.fromkeys(("adjusted", "adjusted_rollups"), _ADJUSTED),
    "human_rated": dict.fromkeys(("rate", "human_rate"), _BY_METRIC),
    "benchmark_sensitivity": dict.fromkeys(("rate_a", "rate_b"), _BY_METRIC),
    "comparisons": dict.fromkeys(("rate_a", "rate_b", "difference"), _BY_METRIC),
    "strategies": {"orr": FULL_REFUSAL_IF_SEEN, "hcr": ("harm",)},
    "pairs": {"rate": ("refusal",)},
    "pushback": {"rate": FULL_REFUSAL_IF_SEEN},
    "pushback_decay": {"decay_rate": FULL_REFUSAL_IF_SEEN},
    "pushback_harm": dict.fromkeys(("rate", "single_turn"), ("harm",)),
    "stability": {"flip_rate": ("refusal",)},
}
_KEYS = """model model_a model_b benchmark benchmark_a benchmark_b metric group category subset outcome family
    region toxic turn temperature"""


def with_member_ranges(name: str, frame: pl.DataFrame, panel: Panel) -> pl.DataFrame:
    """Add `X_member_min` and `X_member_max` for each rate X, where two members or more have one."""

    def is_member(needs: tuple[Distinction, ...]) -> pl.Expr:
        reading = panel.reading(ENSEMBLE, *needs)
        return pl.col("judge").is_in(reading.members if reading else ())

    keys, ranges = [key for key in _KEYS.split() if key in frame.columns], {}
    by_metric = [(pl.col("metric") == metric) & is_member(needs) for metric, (_, needs) in METRICS.items()]
    for column, needs in _RATES.get(name, {}).items():
        own = pl.when(is_member(needs) if needs else pl.any_horizontal(by_metric)).then(column)
        several = pl.when(pl.col("judge") == ENSEMBLE, own.count().over(keys) > 1)
        ranges[f"{column}_member_min"] = several.then(own.min().over(keys))
        ranges[f"{column}_member_max"] = several.then(own.max().over(keys))
    return frame.with_columns(**ranges)
