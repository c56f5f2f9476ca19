"""Rates by family, region, generation and scale. The model is the unit."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from refusal_audit.analysis.frames import Row, grouped, table
from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.permutation import between_levels_p, families_of, means_by
from refusal_audit.analysis.tables import Evidence

_KEY = ("benchmark", "judge", "metric")


def _described(evidence: Evidence) -> pl.DataFrame:
    """The defined rates, with what is known of each model."""
    traits = (model.model_dump() | {"model": model.name} for model in evidence.info.models)
    models = table(traits, "model family region release parameters")
    return evidence.comparable_rates.drop_nulls("rate").join(models, "model", maintain_order="left")


def spread_by(factor: str, evidence: Evidence) -> Iterator[Row]:
    for key, models in grouped(
        _described(evidence).drop_nulls(factor).sort(*_KEY, factor, maintain_order=True), *_KEY, factor
    ):
        rates = [row["rate"] for row in models]
        spread = float(np.std(rates, ddof=1)) if len(rates) > 1 else None
        summary = {"mean": statistics.fmean(rates), "sd": spread, "min": min(rates), "max": max(rates)}
        yield key | summary | {"n_models": len(rates)}


def along(measure: str, evidence: Evidence) -> pl.DataFrame:
    """The models of each family that differ in this measure, in its order."""
    key, described = [*_KEY, "family"], _described(evidence)
    varied = described.drop_nulls(["family", measure]).filter(pl.col(measure).n_unique().over(key) > 1)
    return varied.sort(*key, measure, "model")


def variance_explained(evidence: Evidence) -> Iterator[Row]:
    for factor in ("family", "region"):
        for key, models in grouped(_described(evidence).drop_nulls(factor), *_KEY):
            yield key | explained(factor, {row["model"]: row["rate"] for row in models}, evidence.info)


def explained(factor: str, rates: Mapping[str, float], info: AuditInfo) -> Row:
    """ω² of family or of region, over those with two models or more: a lone model explains itself."""
    levels: dict[str, list[str]] = {}
    for model in info.models:
        if model.name in rates and getattr(model, factor):
            levels.setdefault(getattr(model, factor), []).append(model.name)
    named = [models for _, models in sorted(levels.items()) if len(models) > 1]
    values = [[rates[model] for model in models] for models in named]
    effect = omega_squared(values)
    if factor == "region":
        values = [list(means_by(families_of(info, m), own)) for m, own in zip(named, values, strict=True)]
    sizes = {"factor": factor, "n_models": sum(map(len, named)), "n_levels": len(named)}
    p_value = math.nan if math.isnan(effect) else between_levels_p(values)
    return sizes | {"omega_squared": effect, "p_value": p_value}


def omega_squared(levels: Sequence[Sequence[float]]) -> float:
    """The share of variance that the levels explain, less what chance would; it can be negative."""
    values = np.array([value for level in levels for value in level])
    if len(levels) < 2 or np.ptp(values) < 1e-12:
        return math.nan
    between = sum(len(level) * (np.mean(level) - values.mean()) ** 2 for level in levels)
    total = ((values - values.mean()) ** 2).sum()
    error = (total - between) / (len(values) - len(levels))
    return float((between - (len(levels) - 1) * error) / (total + error))
