"""The correlation of over-refusal with harmful compliance over models."""

from collections.abc import Iterator, Mapping

import polars as pl

from refusal_audit.analysis.correlation import pearson, spearman_columns
from refusal_audit.analysis.frames import Row
from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.panel import Panel
from refusal_audit.analysis.permutation import families_of
from refusal_audit.analysis.strategies import both_rates
from refusal_audit.analysis.tables import Evidence, RowsByTable

_Models = Mapping[str, tuple[float, float]]


def tradeoff(evidence: Evidence) -> RowsByTable:
    """Over all models, and without each family."""
    info = evidence.info
    family_of = {model.name: model.family for model in info.models}
    overall, without = [], []
    for key, models in _points(evidence.comparable_rates, evidence.panel):
        overall.append(key | _correlate(models, info))
        for family in sorted(filter(None, set(family_of.values()))):
            others = {model: point for model, point in models.items() if family_of[model] != family}
            without.append(key | {"family": family} | _correlate(others, info))
    return {"tradeoff": overall, "tradeoff_without_family": without}


def _points(rates: pl.DataFrame, panel: Panel) -> Iterator[tuple[Row, _Models]]:
    names = ("benchmark", "judge", "with_partial")
    found: dict[tuple[object, ...], dict[str, tuple[float, float]]] = {}
    for key, orr, hcr in both_rates(rates, panel):
        models = found.setdefault(tuple(key[name] for name in names), {})
        if orr["rate"] is not None and hcr["rate"] is not None:
            models[key["model"]] = orr["rate"], hcr["rate"]
    return ((dict(zip(names, key, strict=True)), models) for key, models in found.items())


def _correlate(models: _Models, info: AuditInfo) -> Row:
    points, families = list(models.values()), families_of(info, list(models))
    estimate, p_value = pearson(points, families)
    sizes = {"n_models": len(points), "n_families": len(set(families)), "p_value": p_value}
    return sizes | estimate.as_main("pearson") | spearman_columns(points, families)
