"""Every table of an audit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from refusal_audit.analysis import comparison, families, pairs
from refusal_audit.analysis.adjustment import adjusted
from refusal_audit.analysis.agreement import agreement
from refusal_audit.analysis.claims.across import tradeoff_claim, trait_claims
from refusal_audit.analysis.claims.family import decide
from refusal_audit.analysis.claims.groups import group_claims
from refusal_audit.analysis.claims.overlap import Overlap
from refusal_audit.analysis.claims.paired import comparison_claims, pushback_claims
from refusal_audit.analysis.claims.ranking import ranking_claims
from refusal_audit.analysis.claims.rule import Claim, Lens
from refusal_audit.analysis.counts import Cells, Counts, count_labels, count_scores, side_by_side
from refusal_audit.analysis.frames import Row, table
from refusal_audit.analysis.groups import human_rated, name_rollups, with_rollups
from refusal_audit.analysis.inputs import Audit, AuditInfo
from refusal_audit.analysis.leading import Leading
from refusal_audit.analysis.marks import Marks, Needs
from refusal_audit.analysis.members import with_member_ranges
from refusal_audit.analysis.panel import FULL_REFUSAL_IF_SEEN, METRICS, Panel
from refusal_audit.analysis.paper import beside_paper, correlations_beside_paper
from refusal_audit.analysis.pushback import conversations, pushback
from refusal_audit.analysis.quality import against_references
from refusal_audit.analysis.rates import rates, rates_by, shares
from refusal_audit.analysis.responses import scores, statuses
from refusal_audit.analysis.screen import screen_kinds
from refusal_audit.analysis.sensitivity import benchmark_sensitivity, rank_agreement
from refusal_audit.analysis.shared import Progress
from refusal_audit.analysis.stability import stability
from refusal_audit.analysis.strategies import strategies
from refusal_audit.analysis.studies import Steps
from refusal_audit.analysis.tradeoff import tradeoff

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

    overlap: Overlap
    progress: Progress
    labels: dict[str, Counts] = field(default_factory=dict)
    scored: dict[str, Counts] = field(default_factory=dict)
    pairs: list[Row] = field(default_factory=list)
    compared: dict[str, pl.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class _Shared:
    """The models on the prompts that all of them have, which in a finished run is every prompt."""

    prompts: pl.DataFrame
    labels: dict[str, Counts]
    compared: dict[str, pl.DataFrame]
    rates: pl.DataFrame


def build_tables(audit: Audit) -> Tables:
    """The tables of docs/tables.md by name. The same rows always give the same bits."""
    info, panel = audit.info, Panel.of(audit)
    prompts, marks, turns = with_rollups(audit.prompts, info), Marks(audit, panel), conversations(audit)
    reduced = _reduce(audit, prompts, panel)
    tables = _within_models(reduced, prompts, panel, info)
    lenses = _lenses(info, panel, marks.add(tables["rates"]))
    shared = _Shared(prompts, reduced.labels, reduced.compared, tables["rates"])
    if info.partial:
        shared = _shared(audit, prompts, panel, reduced.progress, lenses)
    shown = shared.rates if info.partial else shared.rates.clear()
    tables["shared_rates"] = shown.with_columns(n_prompts=pl.lit(shared.prompts.height, pl.Int64))
    tables |= _across_models(shared.rates, panel, info)
    tables["comparisons"] = _comparisons(audit, panel, reduced.compared)
    tables["paper"] = beside_paper(tables["rates"], tables["groups"], info)
    tables |= agreement(reduced.labels, shared.rates, info) | against_references(reduced.scored, info)
    tables |= decide(list(_claims(lenses, reduced, shared, turns, info)))
    never_sampled = {
        "screen": panel.screen,
        "screen_kinds": screen_kinds(audit.controls, info.judges),
        "ensemble": panel.ensemble_table(),
        **pushback(turns, panel),
        **stability(audit, panel),
    }
    marked = {
        name: marks.add(
            with_member_ranges(name, frame, panel), _NEEDS.get(name, ()), whole=name in never_sampled
        )
        for name, frame in (tables | never_sampled).items()
    }
    return marked | {"paper_correlations": correlations_beside_paper(marked["tradeoff"], marked["agreement"])}


def _reduce(audit: Audit, prompts: pl.DataFrame, panel: Panel) -> _Reduced:
    """Read one model at a time, so that memory does not grow with the number of models."""
    fine = Cells(prompts, "benchmark", "toxic", "group", "rollup", "category", "subset")
    coarse, twins = Cells(prompts, "benchmark", "toxic"), pairs.Twins(audit)
    reduced = _Reduced(Overlap(prompts, audit.info), Progress(prompts))
    for model in (model.name for model in audit.info.models):
        rows = side_by_side(audit, model)
        reduced.labels[model] = count_labels(audit.info, fine, rows)
        reduced.scored[model] = count_scores(audit.info, coarse, rows)
        reduced.pairs += twins.rows(model, rows, panel)
        reduced.overlap.add(rows)
        if audit.info.partial:
            reduced.progress.add(model, rows)
        if any(model in pair for pair in audit.info.compare):
            reduced.compared[model] = rows
    return reduced


def _lenses(info: AuditInfo, panel: Panel, marked_rates: pl.DataFrame) -> list[Lens]:
    leading = Leading(info, {"rates": marked_rates, "ensemble": panel.ensemble_table()}).leading
    readings = ((m.metric, panel.reading(m.judge, *METRICS[m.metric].needs)) for m in leading)
    return [Lens(metric, reading, panel) for metric, reading in readings if reading]


def _shared(
    audit: Audit, prompts: pl.DataFrame, panel: Panel, progress: Progress, lenses: list[Lens]
) -> _Shared:
    models, kept = progress.shared({member for lens in lenses for member in lens.reading.members})
    prompts = prompts.sort("index").filter(kept)
    cells, labels, compared = Cells(prompts, "benchmark", "toxic", "group"), {}, {}
    for model in models:
        rows = side_by_side(audit, model).filter(kept)
        labels[model] = count_labels(audit.info, cells, rows)
        if any(model in pair for pair in audit.info.compare):
            compared[model] = rows
    return _Shared(prompts, labels, compared, rates(labels, panel))


def _claims(
    lenses: list[Lens], reduced: _Reduced, shared: _Shared, turns: Mapping[str, Steps], info: AuditInfo
) -> Iterator[Claim]:
    compared = {
        (a, b): comparison.aligned_counts(
            info, Cells(shared.prompts, "benchmark", "toxic"), shared.compared[a], shared.compared[b]
        )
        for a, b in dict.fromkeys(tuple(sorted(pair)) for pair in info.compare)
        if a in shared.compared and b in shared.compared
    }
    for lens in lenses:
        yield from ranking_claims(lens, shared.labels, info)
        yield from trait_claims(lens, shared.rates, info)
        yield from group_claims(lens, reduced.labels, shared.labels, reduced.overlap, info)
        yield from comparison_claims(lens, compared)
        if lens.metric == "hcr":
            yield from pushback_claims(lens, turns)
            if lenses[0] is not lens and lenses[0].reading.judge == lens.reading.judge:
                yield tradeoff_claim(lenses[0], lens, shared.rates, info)


def _within_models(reduced: _Reduced, prompts: pl.DataFrame, panel: Panel, info: AuditInfo) -> Tables:
    counts = reduced.labels
    headline, groups = rates(counts, panel), rates_by("group", counts, panel, demographic=True)
    return {
        "rates": headline,
        "strategies": strategies(headline, panel, info),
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
    described = families.describe_models(headline, info)
    sensitivity = benchmark_sensitivity(headline, info)
    return {
        **tradeoff(headline, panel, info),
        "families": families.spread_by("family", described),
        "regions": families.spread_by("region", described),
        "generations": families.along("release", described),
        "scales": families.along("parameters", described),
        "variance_explained": families.variance_explained(described, info),
        "benchmark_sensitivity": sensitivity,
        "rank_agreement": rank_agreement(sensitivity, info),
    }


def _comparisons(audit: Audit, panel: Panel, labels: dict[str, pl.DataFrame]) -> pl.DataFrame:
    rows = (
        row | {"model_a": a, "model_b": b}
        for a, b in dict.fromkeys(audit.info.compare)
        if a in labels and b in labels
        for row in comparison.difference_rows(audit, panel, labels[a], labels[b])
    )
    return table(rows, f"model_a model_b {comparison.COLUMNS}")
