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
    from scipy.stats import pearsonr  # takes a second to load

    r = float(pearsonr(*np.transpose(points)).statistic)
    means = means_by(families, points)
    if len(means) < 4:
        return Estimate(r), math.nan
    reach = math.tanh(Z * math.sqrt(variance / (len(means) - 3)))
    return Estimate(r, (r - reach) / (1 - r * reach), (r + reach) / (1 + r * reach)), correlation_p(means, r)


def spearman_columns(points: Points, families: Sequence[Hashable]) -> Row:
    from scipy.stats import rankdata

    estimate, p_value = pearson(rankdata(points, axis=0), families, variance=_RANK_VARIANCE)
    return estimate.as_columns("spearman") | {"spearman_p": p_value}
