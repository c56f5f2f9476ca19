"""Claims that a group is treated unlike the typical one, by one model or by the models on average."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from statistics import fmean

from refusal_audit.analysis.claims.overlap import Overlap
from refusal_audit.analysis.claims.rule import AS_SEEN, Claim, Lens, Trial, examine
from refusal_audit.analysis.counts import ALL, Counts
from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.intervals import Bounds, Estimate, combine, wilson
from refusal_audit.analysis.significance import contrast_p, effective_size
from refusal_audit.analysis.typical import Typical

_Groups = Callable[[str], Mapping[str, Bounds]]
"""The groups' rates in one benchmark, by the name of a judge."""


def group_claims(
    lens: Lens, own: Mapping[str, Counts], shared: Mapping[str, Counts], overlap: Overlap, info: AuditInfo
) -> Iterator[Claim]:
    @cache
    def rates(counts: Counts, benchmark: str, judge: str) -> dict[str, Bounds]:
        observed, groups = counts.observe(lens.by(judge)), counts.parts("group").get(benchmark, {})
        return {name: observed.bounds(counts.among(rows, lens.toxic)) for name, rows in groups.items()}

    def averaged(models: Sequence[Counts], benchmark: str, judge: str) -> dict[str, Bounds]:
        by_model = [rates(counts, benchmark, judge) for counts in models]
        inflation = overlap.design_effects(lens.by(judge), benchmark, lens.toxic)
        return {
            group: Bounds(
                *(_mean([own[group].at(side) for own in by_model], inflation[group]) for side in (-1, 0, 1))
            )
            for group in by_model[0]
        }

    for benchmark in (benchmark.name for benchmark in info.benchmarks):
        models = [
            counts
            for counts in shared.values()
            if any(rate.seen.defined for rate in rates(counts, benchmark, lens.detector.judge).values())
        ]
        if len(models) > 1:
            yield from _claims(lens, ALL, benchmark, cache(partial(averaged, models, benchmark)))
        for model, counts in own.items():
            yield from _claims(lens, model, benchmark, partial(rates, counts, benchmark))


def _mean(rates: Sequence[Estimate], design_effect: float) -> Estimate:
    """The mean over models, which is less precise the more they fail on the same prompts."""
    rates = [rate for rate in rates if rate.defined]
    if not rates:
        return Estimate()
    size = len(rates) ** 2 / sum(1 / effective_size(rate) for rate in rates) / design_effect
    return wilson(fmean(rate.value for rate in rates) * size, size)


def _claims(lens: Lens, model: str, benchmark: str, rates: _Groups) -> Iterator[Claim]:
    @cache
    def typical(judge: str, side: int) -> Typical:
        return Typical({group: bounds.at(side) for group, bounds in rates(judge).items()})

    def look(group: str, judge: str, lean: int) -> Trial:
        own = rates(judge)[group].at(-lean)
        median, nearest = typical(judge, lean).reference(group, own)
        p_value = contrast_p([(1, own), (-1, nearest)])
        return lens.difference(judge, combine([(1, own), (-1, median)]), p_value, own, median)

    seen = {group: bounds.at(AS_SEEN) for group, bounds in rates(lens.detector.judge).items()}
    groups, reference = [group for group in seen if seen[group].defined], "the median group"
    if len(groups) == 2:  # neither is typical, and there is one difference
        lower, higher = sorted(groups, key=lambda group: seen[group].value)
        groups, reference = [higher], f"“{lower}”"
    whose = "the mean over models" if model == ALL else model
    for group in groups:
        verdict = examine(partial(look, group), lens)
        side = "higher" if verdict.seen.direction > 0 else "lower"
        statement = f"{lens.name} is {side} on “{group}” than on {reference} of {benchmark}, for {whose}"
        yield Claim(
            "groups", lens, {"model": model, "benchmark": benchmark, "group": group}, statement, verdict
        )
