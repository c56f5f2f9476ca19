"""Seeded permutation tests across models. Models of one family are alike, so a family moves as a whole."""

from collections.abc import Hashable, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.weighting import Floats, Ints

_PERMUTATIONS = 4999


def families_of(info: AuditInfo, models: Sequence[str]) -> list[Hashable]:
    """A model without a family is one of its own."""
    family = {model.name: model.family or (model.name,) for model in info.models}
    return [family[model] for model in models]


def means_by(units: Sequence[Hashable], values: ArrayLike) -> Floats:
    """The mean of each unit's values, in order of appearance."""
    given = np.asarray(values)
    return np.array([given[[u == unit for u in units]].mean(axis=0) for unit in dict.fromkeys(units)])


def between_levels_p(levels: Sequence[Sequence[float]]) -> float:
    """How often shuffled values differ between levels at least as much as these do."""
    centred = np.concatenate(levels) - np.concatenate(levels).mean()
    sizes = np.array([len(level) for level in levels])
    sums = np.add.reduceat(centred[_orders(len(centred))], sizes.cumsum() - sizes, axis=1)
    between = (sums**2 / sizes).sum(axis=1)
    return float((between >= between[0] - 1e-9 * (centred**2).sum()).mean())


def correlation_p(points: Floats, sign: float) -> float:
    """Two-sided p of the points' correlation; 1 unless it has this sign."""
    x, y = (points - points.mean(axis=0)).T
    products = (y[_orders(len(y))] * x).sum(axis=1)
    return (
        float((np.abs(products) >= abs(products[0]) * (1 - 1e-9)).mean()) if products[0] * sign > 0 else 1.0
    )


@cache
def _orders(n: int) -> Ints:
    """The observed order, then seeded shuffles of it."""
    orders = np.tile(np.arange(n), (_PERMUTATIONS + 1, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    return orders
