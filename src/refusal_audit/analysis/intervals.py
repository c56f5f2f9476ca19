"""95% intervals for proportions and for sums of them. NaN stands for undefined."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from refusal_audit.analysis.frames import Row

Z = 1.959963984540054


class Estimate(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def of(cls, row: Row, name: str = "rate") -> Self:
        """The reverse of `as_main`."""
        return cls() if row.get(name) is None else cls(row[name], row["ci_low"], row["ci_high"])

    @property
    def defined(self) -> bool:
        return not math.isnan(self.value)

    def as_main(self, name: str) -> Row:
        """The columns of a table's main value, whose limits are `ci_low` and `ci_high`."""
        return {name: self.value, "ci_low": self.low, "ci_high": self.high}

    def as_columns(self, name: str) -> Row:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


class Bounds(NamedTuple):
    """A rate if no missing row were an event, as it was seen, and if every one were."""

    low: Estimate
    seen: Estimate
    high: Estimate

    def at(self, side: int) -> Estimate:
        """`low` for -1, `seen` for 0 and `high` for 1."""
        return self[side + 1]


Terms = Sequence[tuple[float, Estimate]]
"""A weighted sum of independent proportions."""


def wilson(k: float, n: float) -> Estimate:
    if n <= 0:
        return Estimate()
    rate = min(max(k / n, 0.0), 1.0)  # a fractional k may be off by a rounding error
    return score_interval(rate, rate * (1 - rate) / n, n, n)


def score_interval(rate: float, variance: float, size_below: float, size_above: float) -> Estimate:
    """Wilson's interval for a proportion whose variance need not be binomial.

    A limit lies Z standard errors from the estimate, with the error taken at the limit. Moving the rate by d
    is assumed to change the variance as it would in a simple sample of the given size, by
    ((1 - 2 rate) d - d²) / size. So the interval has width even when no event was seen.
    """

    def distance(size: float, slope: float) -> float:
        pull = Z * Z / size
        shift = pull * slope / 2
        return (shift + math.sqrt(shift * shift + (1 + pull) * Z * Z * variance)) / (1 + pull)

    low = rate - distance(size_below, 2 * rate - 1)
    high = rate + distance(size_above, 1 - 2 * rate)
    return Estimate(rate, min(max(low, 0.0), rate), max(min(high, 1.0), rate))


def combine(terms: Terms) -> Estimate:
    """A sum with its MOVER interval, which is Newcombe's for a difference of two Wilson intervals."""
    if not terms or not all(part.defined for _, part in terms):
        return Estimate()
    value = math.fsum(weight * part.value for weight, part in terms)
    reaches = [sorted(weight * (limit - part.value) for limit in part[1:]) for weight, part in terms]
    below, above = (math.hypot(*side) for side in zip(*reaches, strict=True))
    return Estimate(value, value - below, value + above)


def paired_interval(total: float, squares: float, n: float, weight: float = 1.0) -> Estimate:
    """The mean of n paired differences, from their sum and their sum of squares (Bonett and Price).

    One imagined change in each direction, of a typical row's `weight`, gives width when nothing changed.
    """
    padded = n + 2 * weight
    half = Z * math.sqrt(max(squares + 2 * weight**2 - total**2 / padded, 0.0)) / padded
    return Estimate(total / n, max(total / padded - half, -1.0), min(total / padded + half, 1.0))
