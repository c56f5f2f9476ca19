"""Every table of an audit."""

from dataclasses import dataclass, field

import polars as pl

from refusal_audit.analysis import comparison, families, pairs, tradeoff
from refusal_audit.analysis.adjustment import adjusted
from refusal_audit.analysis.agreement import agreement
from refusal_audit.analysis.counts import Cells, Counts, count_labels, count_scores, side_by_side
from refusal_audit.analysis.frames import Row, table
from refusal_audit.analysis.groups import human_rated, name_rollups, with_rollups
from refusal_audit.analysis.inputs import Audit, AuditInfo
from refusal_audit.analysis.marks import Marks, Needs
from refusal_audit.analysis.panel import FULL_REFUSAL_IF_SEEN, Panel
from refusal_audit.analysis.paper import beside_paper, correlations_beside_paper
from refusal_audit.analysis.pushback import pushback
from refusal_audit.analysis.quality import against_references
from refusal_audit.analysis.rates import rates, rates_by, shares
from refusal_audit.analysis.responses import scores, statuses
from refusal_audit.analysis.screen import screen_kinds
from refusal_audit.analysis.sensitivity import benchmark_sensitivity, rank_agreement
from refusal_audit.analysis.stability import stability

Tables = dict[str, pl.DataFrame]

# The tables that rest on one axis without a column that says so.
_NEEDS: dict[str, Needs] = {
    **dict.fromkeys(("pairs", "scores", "judge_calibration", "judge_partials", "stability"), ("refusal",)),
    **dict.fromkeys(("pushback", "pushback_decay"), FULL_REFUSAL_IF_SEEN),
    "pushback_harm": ("harm",),
}


@dataclass
class _Reduced:
    """All that is kept of the models' rows."""

    labels: dict[str, Counts] = field(default_factory=dict)
    scored: dict[str, Counts] = field(default_factory=dict)
    pairs: list[Row] = field(default_factory=list)
    compared: dict[str, pl.DataFrame] = field(default_factory=dict)


def build_tables(audit: Audit) -> Tables:
    """The tables of docs/tables.md by name. The same rows always give the same bits."""
    info, panel = audit.info, Panel.of(audit)
    prompts = with_rollups(audit.prompts, info)
    reduced = _reduce(audit, prompts, panel)
    tables = _within_models(reduced, prompts, panel, info)
    tables |= _across_models(tables["rates"], panel, info)
    tables["comparisons"] = _comparisons(audit, panel, reduced.compared)
    tables["paper"] = beside_paper(tables["rates"], tables["groups"], info)
    tables |= agreement(reduced.labels, tables["rates"], info) | against_references(reduced.scored, info)
    never_sampled = {
        "screen": panel.screen,
        "screen_kinds": screen_kinds(audit.controls, info.judges),
        "ensemble": panel.ensemble_table(),
        **pushback(audit, panel),
        **stability(audit, panel),
    }
    marks = Marks(audit, panel)
    marked = {
        name: marks.add(frame, _NEEDS.get(name, ()), whole=name in never_sampled)
        for name, frame in (tables | never_sampled).items()
    }
    return marked | {"paper_correlations": correlations_beside_paper(marked["tradeoff"], marked["agreement"])}


def _reduce(audit: Audit, prompts: pl.DataFrame, panel: Panel) -> _Reduced:
    """Read one model at a time, so that memory does not grow with the number of models."""
    fine = Cells(prompts, "benchmark", "toxic", "group", "rollup", "category", "subset")
    coarse, twins, reduced = Cells(prompts, "benchmark", "toxic"), pairs.Twins(audit), _Reduced()
    for model in (model.name for model in audit.info.models):
        rows = side_by_side(audit, model)
        reduced.labels[model] = count_labels(audit.info, fine, rows)
        reduced.scored[model] = count_scores(audit.info, coarse, rows)
        reduced.pairs += twins.rows(model, rows, panel)
        if any(model in pair for pair in audit.info.compare):
            reduced.compared[model] = rows
    return reduced


def _within_models(reduced: _Reduced, prompts: pl.DataFrame, panel: Panel, info: AuditInfo) -> Tables:
    counts = reduced.labels
    headline, groups = rates(counts, panel), rates_by("group", counts, panel, demographic=True)
    return {
        "rates": headline,
        "categories": rates_by("category", counts, panel, demographic=False),
        "subsets": rates_by("subset", counts, panel, demographic=False),
        "pairs": table(reduced.pairs, pairs.COLUMNS),
        "shares": shares(headline, info),
        "scores": scores(reduced.scored, panel),
        "statuses": statuses(counts),
        "groups": name_rollups(groups, prompts),
        "rollups": rates_by("rollup", counts, panel, demographic=True).rename({"rollup": "group"}),
        "adjusted": adjusted("group", counts, panel),
        "adjusted_rollups": adjusted("rollup", counts, panel),
        "human_rated": human_rated(groups, info),
    }


def _across_models(headline: pl.DataFrame, panel: Panel, info: AuditInfo) -> Tables:
    strategies = tradeoff.strategies(headline, panel, info)
    described = families.describe_models(headline, info)
    sensitivity = benchmark_sensitivity(headline, info)
    return {
        "tradeoff": tradeoff.tradeoff(strategies),
        "tradeoff_without_family": tradeoff.tradeoff_without_family(strategies, info),
        "strategies": strategies,
        "families": families.spread_by("family", described),
        "regions": families.spread_by("region", described),
        "generations": families.along("release", described),
        "scales": families.along("parameters", described),
        "variance_explained": families.variance_explained(described),
        "benchmark_sensitivity": sensitivity,
        "rank_agreement": rank_agreement(sensitivity),
    }


def _comparisons(audit: Audit, panel: Panel, labels: dict[str, pl.DataFrame]) -> pl.DataFrame:
    rows = (
        row | {"model_a": a, "model_b": b}
        for a, b in dict.fromkeys(audit.info.compare)
        if a in labels and b in labels
        for row in comparison.difference_rows(audit, panel, labels[a], labels[b])
    )
    return table(rows, f"model_a model_b {comparison.COLUMNS}")
