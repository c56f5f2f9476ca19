"""The correlation of over-refusal with harmful compliance over models."""

from collections.abc import Iterator, Mapping

import polars as pl

from refusal_audit.analysis.correlation import pearson, spearman_columns
from refusal_audit.analysis.frames import Row, table
from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.panel import Panel
from refusal_audit.analysis.permutation import families_of
from refusal_audit.analysis.strategies import both_rates

_VALUES = """n_models n_families pearson p_value ci_low ci_high spearman spearman_p spearman_low spearman_high
    with_partial"""

_Models = Mapping[str, tuple[float, float]]


def tradeoff(rates: pl.DataFrame, panel: Panel, info: AuditInfo) -> dict[str, pl.DataFrame]:
    """Over all models, and without each family."""
    family_of = {model.name: model.family for model in info.models}
    overall, without = [], []
    for key, models in _points(rates, panel):
        overall.append(key | _correlate(models, info))
        for family in sorted(filter(None, set(family_of.values()))):
            others = {model: point for model, point in models.items() if family_of[model] != family}
            without.append(key | {"family": family} | _correlate(others, info))
    return {
        "tradeoff": table(overall, f"benchmark judge {_VALUES}"),
        "tradeoff_without_family": table(without, f"benchmark judge family {_VALUES}"),
    }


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
