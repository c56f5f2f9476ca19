"""Correlations over models. Their families, not the models, count as independent draws."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from refusal_audit.analysis.frames import Row
from refusal_audit.analysis.intervals import Estimate, Z
from refusal_audit.analysis.permutation import correlation_p, means_by

Points = Sequence[tuple[float, float]]

_RANK_VARIANCE = 1.06  # of Fisher's z for Spearman's coefficient, relative to Pearson's (Fieller)


def pearson(
    points: Points, families: Sequence[Hashable], fewest: int = 4, variance: float = 1.0
) -> tuple[Estimate, float]:
    """Pearson's r; undefined with too few points or no variance. Its interval and p need four families."""
    if len(points) < fewest or np.ptp(points, axis=0).min() < 1e-12:
        return Estimate(), math.nan
    x, y = (np.array(points) - np.mean(points, axis=0)).T
    r = float(np.clip((x * y).sum() / math.sqrt((x * x).sum() * (y * y).sum()), -1, 1))
    means = means_by(families, points)
    if len(means) < 4:
        return Estimate(r), math.nan
    reach = math.tanh(Z * math.sqrt(variance / (len(means) - 3)))
    return Estimate(r, (r - reach) / (1 - r * reach), (r + reach) / (1 + r * reach)), correlation_p(means, r)


def spearman_columns(points: Points, families: Sequence[Hashable]) -> Row:
    ranks = zip(*(_ranks(values) for values in zip(*points, strict=True)), strict=True)
    estimate, p_value = pearson([(x, y) for x, y in ranks], families, variance=_RANK_VARIANCE)
    return estimate.as_columns("spearman") | {"spearman_p": p_value}


def _ranks(values: Sequence[float]) -> list[float]:
    """Ties share their mean rank."""
    return [sum((other < value) + (other == value) / 2 for other in values) for value in values]
