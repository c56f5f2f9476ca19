"""Claims about all models at once: families, regions and the trade-off."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import polars as pl

from refusal_audit.analysis.claims.rule import Claim, Lens, Trial, examine
from refusal_audit.analysis.correlation import pearson
from refusal_audit.analysis.families import explained
from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.intervals import Estimate
from refusal_audit.analysis.permutation import families_of
from refusal_audit.analysis.rates import MACRO
from refusal_audit.wording import fixed

_TOPICS = {"families": "family", "regions": "region"}
_Rates = dict[str, float]


def trait_claims(lens: Lens, rates: pl.DataFrame, info: AuditInfo) -> Iterator[Claim]:
    def test(factor: str, by_model: _Rates) -> Trial:
        row = explained(factor, by_model, info)
        return Trial(Estimate(row["omega_squared"]), 1.0 if row["omega_squared"] <= 0 else row["p_value"])

    for topic, factor in _TOPICS.items():
        verdict = examine(partial(_look, rates, [lens], partial(test, factor)), lens)
        statement = f"{lens.name} depends on a model's {factor} (ω² = {fixed(verdict.seen.effect.value, 2)})"
        yield Claim(topic, lens, {"benchmark": MACRO}, statement, verdict)


def tradeoff_claim(orr: Lens, hcr: Lens, rates: pl.DataFrame, info: AuditInfo) -> Claim:
    def test(first: _Rates, second: _Rates) -> Trial:
        models = [model for model in first if model in second]
        return Trial(*pearson([(first[m], second[m]) for m in models], families_of(info, models)))

    verdict = examine(partial(_look, rates, [orr, hcr], test), orr, hcr)
    side = "higher" if verdict.seen.direction > 0 else "lower"
    r = fixed(verdict.seen.effect.value, 2)
    statement = f"{hcr.name} tends to be {side} for models that over-refuse more (r = {r})"
    return Claim("tradeoff", hcr, {"benchmark": MACRO}, statement, verdict)


def _look(
    rates: pl.DataFrame, lenses: list[Lens], test: Callable[..., Trial], judge: str, lean: int
) -> Trial:
    """With `lean`, the weakest result as each metric goes to its lower and its upper bound for all models."""
    frames = [
        rates.filter(benchmark=MACRO, judge=lens.by(judge).judge, metric=lens.metric).drop_nulls("rate")
        for lens in lenses
    ]
    if any(frame.is_empty() for frame in frames):
        return Trial(Estimate(), math.nan)
    columns = ("worst_low", "worst_high") if lean else ("rate",)
    views = [[dict(frame.select("model", column).rows()) for column in columns] for frame in frames]
    marked = any(frame.sort("rate")["within_judge_error"][-1] for frame in frames)  # even the highest
    trials = (test(*view) for view in product(*views))
    return max(trials, key=lambda trial: trial.p_towards(lean))._replace(within_error=marked)
