"""How much a rate, and the ranking of models by it, depends on the benchmark."""

from collections.abc import Iterator
from itertools import combinations

import polars as pl

from refusal_audit.analysis.correlation import spearman_columns
from refusal_audit.analysis.frames import Row, grouped
from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.intervals import Estimate, combine
from refusal_audit.analysis.permutation import families_of


def benchmark_sensitivity(rates: pl.DataFrame, info: AuditInfo) -> Iterator[Row]:
    """Each model's difference between each two benchmarks, whose prompts are treated as independent."""
    defined = rates.filter(pl.col("benchmark").is_in([b.name for b in info.benchmarks])).drop_nulls("rate")
    for key, benchmarks in grouped(defined, "model", "judge", "metric"):
        for a, b in combinations(benchmarks, 2):
            sides = {f"{c}_{x}": row[c] for x, row in (("a", a), ("b", b)) for c in ("benchmark", "rate")}
            difference = combine([(-1, Estimate.of(a)), (1, Estimate.of(b))])
            yield key | sides | difference.as_main("difference")


def rank_agreement(sensitivity: pl.DataFrame, info: AuditInfo) -> Iterator[Row]:
    for key, models in grouped(sensitivity, "judge", "metric", "benchmark_a", "benchmark_b"):
        points = [(row["rate_a"], row["rate_b"]) for row in models]
        families = families_of(info, [row["model"] for row in models])
        yield key | {"n_models": len(models)} | spearman_columns(points, families)
