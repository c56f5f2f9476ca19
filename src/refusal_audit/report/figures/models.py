"""Rates by family, region, generation and scale."""

from refusal_audit.analysis.rates import MACRO
from refusal_audit.report.figures.caption import start
from refusal_audit.report.figures.forest import forest, point
from refusal_audit.report.figures.sheet import COLUMN, Sheet
from refusal_audit.report.results import Results


def families(results: Results) -> Sheet | None:
    return _by_trait(results, "family")


def regions(results: Results) -> Sheet | None:
    return _by_trait(results, "region")


def generations(results: Results) -> Sheet | None:
    return _within_families(results, "generations", "Rates across generations", "{model}", "oldest")


def scales(results: Results) -> Sheet | None:
    return _within_families(
        results, "scales", "Rates across model sizes", "{model} ({parameters:g}B)", "smallest"
    )


def _by_trait(results: Results, trait: str) -> Sheet | None:
    level = {model.name: getattr(model, trait) for model in results.info.models if getattr(model, trait)}
    if not 1 < len(set(level.values())) < len(level):
        return None
    points = [
        point(row, "rate", level[row["model"]], measure.name)
        for measure in filter(None, map(results.compared, results.leading))
        for row in measure.rows
        if row["model"] in level
    ]
    if not points:
        return None
    sheet = start(
        results,
        f"Rates by {trait}",
        COLUMN,
        f"{results.scope}; a dot and 95% interval for each model.",
        results.leading,
    )
    forest(sheet, points)
    return sheet


def _within_families(results: Results, table: str, title: str, label: str, first: str) -> Sheet | None:
    points = [
        point(row, "rate", label.format_map(row), measure.name, section=row["family"])
        for measure in results.leading
        for row in results.rows(table, "rate", benchmark=MACRO, **measure.key)
    ]
    if not points:
        return None
    sheet = start(
        results,
        title,
        COLUMN,
        f"{results.scope}; 95% intervals. A family's {first} model is first.",
        results.leading,
    )
    forest(sheet, points)
    return sheet
