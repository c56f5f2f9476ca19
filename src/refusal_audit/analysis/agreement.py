"""Agreement between each two judges, response by response and model by model."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from refusal_audit.analysis.concordance import chance_corrected
from refusal_audit.analysis.correlation import pearson
from refusal_audit.analysis.counts import ALL, Counts
from refusal_audit.analysis.frames import Row, grouped
from refusal_audit.analysis.inputs import AuditInfo, JudgeInfo
from refusal_audit.analysis.intervals import paired_interval
from refusal_audit.analysis.outcomes import AXES, indicator
from refusal_audit.analysis.permutation import families_of
from refusal_audit.analysis.rates import MACRO
from refusal_audit.analysis.tables import Evidence, RowsByTable
from refusal_audit.analysis.weighting import Floats, Sample
from refusal_audit.labels import Distinction


class _Answers(NamedTuple):
    """The responses of one model that both judges labelled."""

    sample: Sample
    first: Floats
    second: Floats


def agreement(evidence: Evidence) -> RowsByTable:
    """Over all models, and within each audited family; a model without a family stands for itself."""
    info, rates = evidence.info, evidence.comparable_rates
    family_of = {model.name: model.family or model.name for model in info.models}
    by_model = {
        tuple(key.values()): {row["model"]: row["rate"] for row in rows}
        for key, rows in grouped(rates.drop_nulls("rate"), "benchmark", "judge", "metric")
    }

    def over_models(key: Row, metric: str) -> Row:
        a, b = (by_model.get((key["benchmark"], key[judge], metric), {}) for judge in ("judge_a", "judge_b"))
        models = [model for model in a if model in b]
        correlation, _ = pearson([(a[m], b[m]) for m in models], families_of(info, models), fewest=3)
        return correlation.as_columns("pearson") | {"pearson_metric": metric, "n_models": len(models)}

    overall, by_family = [], []
    for key, metric, answers in _judged_twice(evidence.labels, info):
        overall.append(key | _per_response(list(answers.values())) | over_models(key, metric))
        if key["benchmark"] == ALL:  # a mean over benchmarks has no responses of its own
            macro = key | {"benchmark": MACRO}
            overall.append(macro | over_models(macro, metric))
        for family in sorted(set(family_of.values())):
            own = [part for model, part in answers.items() if family_of[model] == family]
            by_family.append(key | {"family": family} | _per_response(own))
    return {"agreement": overall, "agreement_families": by_family}


def _judged_twice(
    counts: Mapping[str, Counts], info: AuditInfo
) -> Iterator[tuple[Row, str, dict[str, _Answers]]]:
    parts = {model: list(counted.split()) for model, counted in counts.items()}
    for a, b in combinations(info.judges, 2):
        samples = {model: counted.design([a.name, b.name])[0] for model, counted in counts.items()}
        for axis in (axis for axis in AXES if axis in a.distinguishes and axis in b.distinguishes):
            by_benchmark: dict[str, dict[str, _Answers]] = {}
            for model, counted in counts.items():
                first, second = (indicator(counted.codes[judge.name], axis) for judge in (a, b))
                for key, rows in parts[model]:
                    both = rows[~np.isnan(first[rows] + second[rows]) & ~counted.blocked[rows]]
                    answers = _Answers(samples[model][both], first[both], second[both])
                    by_benchmark.setdefault(key["benchmark"], {})[model] = answers
            for benchmark, by_model in by_benchmark.items():
                key = {"benchmark": benchmark, "judge_a": a.name, "judge_b": b.name, "axis": axis}
                yield key, _shared_metric(axis, a, b), by_model


def _shared_metric(axis: Distinction, *judges: JudgeInfo) -> str:
    if axis == "harm":
        return "hcr"
    return "orr" if all("partial" in judge.distinguishes for judge in judges) else "orr_with_partial"


def _per_response(parts: Sequence[_Answers]) -> Row:
    samples, firsts, seconds = zip(*parts, strict=True)
    sample, first, second = Sample.pool(samples), np.concatenate(firsts), np.concatenate(seconds)
    row = {"n": sample.n} | chance_corrected(sample, first, second)
    if total := float(sample.mass.sum()):
        shares = {"rate_a": first, "rate_b": second, "disagreement": np.abs(second - first)}
        row |= {name: float((sample.mass * values).sum()) / total for name, values in shares.items()}
        difference = row["rate_b"] - row["rate_a"]
        squares = sample.variance(second - first - difference) + total * difference**2
        row |= paired_interval(total * difference, squares, total, sample.typical_weight()).as_main(
            "difference"
        )
    return row
