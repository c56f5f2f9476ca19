"""How well two raters agree on a yes or no question. Responses are treated as independent."""

import math

import numpy as np

from refusal_audit.analysis.frames import Row, bounded
from refusal_audit.analysis.intervals import Estimate, Z
from refusal_audit.analysis.weighting import Floats, Sample

CHANCE_CORRECTED = bounded("kappa", "alpha")

# The four cells of the table, as each rater's answer.
_FIRST = np.array([0.0, 0.0, 1.0, 1.0])
_SECOND = np.array([0.0, 1.0, 0.0, 1.0])
_DIFFER = np.abs(_FIRST - _SECOND)


def chance_corrected(sample: Sample, first: Floats, second: Floats) -> Row:
    """Cohen's κ and Krippendorff's α, undefined if both raters only ever give one and the same answer.

    Intervals come from the delta method on a table with Z²/4 rows added to each cell, which keeps them from
    collapsing at perfect agreement or when events are rare.
    """
    cell = (2 * first + second).astype(np.int64)
    masses = np.bincount(cell, sample.mass, minlength=4).astype(np.float64)
    total = float(masses.sum())
    if total <= 0 or max(masses[0], masses[3]) == total:
        return Estimate().as_columns("kappa") | Estimate().as_columns("alpha")
    weight = sample.typical_weight()
    padding = Z * Z / 4 * weight
    columns: Row = {}
    for name, shared_margin in (("kappa", False), ("alpha", True)):
        scale = 1 - 1 / (2 * max(total, sample.n)) if shared_margin else 1.0
        value = 1 - scale * _disagreement_over_chance(masses, shared_margin)[0]
        ratio, influence = _disagreement_over_chance(masses + padding, shared_margin)
        half = Z * math.sqrt(sample.variance(influence[cell]) + padding * weight * (influence**2).sum())
        low, high = max(1 - scale * (ratio + half), -1.0), min(1 - scale * (ratio - half), 1.0)
        columns |= Estimate(value, min(low, value), max(high, value)).as_columns(name)
    return columns


def _disagreement_over_chance(masses: Floats, shared_margin: bool) -> tuple[float, Floats]:
    """The ratio, and how far one more response in each cell would move it."""
    shares = masses / masses.sum()
    first, second = ((_FIRST + _SECOND) / 2,) * 2 if shared_margin else (_FIRST, _SECOND)
    a, b, seen = ((shares * answers).sum() for answers in (first, second, _DIFFER))
    chance = a * (1 - b) + b * (1 - a)
    moves_chance = (1 - 2 * b) * (first - a) + (1 - 2 * a) * (second - b)
    return float(seen / chance), (_DIFFER - seen - seen / chance * moves_chance) / chance / masses.sum()


def accuracy(sample: Sample, given: Floats, expected: Floats) -> Row:
    """Scores of a judge against the truth, leaving out as `missing` the rows where it gave no answer."""
    answered = ~np.isnan(given)
    missing = sample[~answered].n
    sample, given, expected = sample[answered], given[answered], expected[answered]

    def share(values: Floats, among: Floats) -> Estimate:
        return sample[among > 0].mean(values[among > 0])

    # F1 rises with the share of true positives among rows that either side calls positive, a proportion.
    overlap = share(given * expected, given + expected)
    return (
        {"n": sample.n, "missing": missing}
        | share(expected, given).as_columns("precision")
        | share(given, expected).as_columns("recall")
        | share(given, 1 - expected).as_columns("false_positive_rate")
        | Estimate(*(2 * part / (1 + part) for part in overlap)).as_columns("f1")
        | chance_corrected(sample, given, expected)
    )
