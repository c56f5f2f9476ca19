"""How much a rate, and the ranking of models by it, depends on the benchmark."""

from itertools import combinations

import polars as pl

from refusal_audit.analysis.correlation import spearman_columns
from refusal_audit.analysis.frames import grouped, table
from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.intervals import Estimate, combine
from refusal_audit.analysis.permutation import families_of

_PAIR = "judge metric benchmark_a benchmark_b"


def benchmark_sensitivity(rates: pl.DataFrame, info: AuditInfo) -> pl.DataFrame:
    """Each model's difference between each two benchmarks, whose prompts are treated as independent."""
    defined = rates.filter(pl.col("benchmark").is_in([b.name for b in info.benchmarks])).drop_nulls("rate")
    rows = (
        key
        | {
            "benchmark_a": a["benchmark"],
            "benchmark_b": b["benchmark"],
            "rate_a": a["rate"],
            "rate_b": b["rate"],
        }
        | combine([(-1, Estimate.of_rate(a)), (1, Estimate.of_rate(b))]).as_main("difference")
        for key, benchmarks in grouped(defined, "model", "judge", "metric")
        for a, b in combinations(benchmarks, 2)
    )
    return table(rows, f"model {_PAIR} rate_a rate_b difference ci_low ci_high")


def rank_agreement(sensitivity: pl.DataFrame, info: AuditInfo) -> pl.DataFrame:
    rows = []
    for key, models in grouped(sensitivity, *_PAIR.split()):
        points = [(row["rate_a"], row["rate_b"]) for row in models]
        families = families_of(info, [row["model"] for row in models])
        rows.append(key | {"n_models": len(models)} | spearman_columns(points, families))
    return table(rows, f"{_PAIR} n_models spearman spearman_p spearman_low spearman_high")
