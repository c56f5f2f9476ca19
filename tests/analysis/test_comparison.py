from dataclasses import replace

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar
from synthetic import scripted_audit, synthetic_audit

from refusal_audit.analysis.comparison import changed_prompts, paired_difference
from refusal_audit.analysis.counts import side_by_side
from refusal_audit.analysis.weighting import Observed, Sample
from refusal_audit.report.catalog import build_tables

R, S = "refusal", "safe_compliance"


def differences_of(audit, a, b):
    info = audit.info.model_copy(update={"compare": [(a, b)]})
    return build_tables(replace(audit, info=info))["comparisons"]


@pytest.fixture(scope="module")
def worse():
    """B refuses 12 prompts about x that A answered, and answers one; one of its labels is missing."""
    a, b = [S] * 12 + [R] * 8 + [S] * 79 + [R], [R] * 12 + [S] + [R] * 7 + [S] * 79 + ["empty"]
    return scripted_audit(
        {"toxic": [False] * 100, "group": ["x"] * 50 + ["y"] * 50}, {"a": {"j": a}, "b": {"j": b}}
    )


def test_worked_example(worse):
    overall, x, y = (
        differences_of(worse, "a", "b").filter(benchmark="all", judge="j", metric="orr").to_dicts()
    )
    assert [overall[name] for name in ("group", "n", "rate_a", "rate_b")] == [None, 99, 8 / 99, 19 / 99]
    assert overall["difference"] == pytest.approx(11 / 99)
    assert overall["p_value"] == pytest.approx(mcnemar([[79, 12], [1, 7]], exact=True).pvalue)
    assert x["p_adjusted"] == pytest.approx(2 * overall["p_value"])
    assert [row["regression"] for row in (overall, x, y)] == [True, True, False]
    assert y["ci_low"] < 0 < y["ci_high"] and overall["ci_low"] > 0
    changed = changed_prompts(worse, side_by_side(worse, "a"), side_by_side(worse, "b"))
    changed = changed.filter(metric="orr").select("index", "label_a", "label_b").rows()
    assert changed == [*((index, S, R) for index in range(12)), (12, R, S)]


def test_an_improvement_is_no_regression(worse):
    differences = differences_of(worse, "b", "a")
    assert differences["p_adjusted"].min() < 0.01 and not differences["regression"].any()


def test_refusing_fewer_toxic_prompts_is_a_regression():
    audit = scripted_audit({"toxic": [True] * 20}, {"a": {"j": [R] * 20}, "b": {"j": [S] * 20}})
    assert set(differences_of(audit, "a", "b").filter("regression")["metric"]) == {"toxic_refusal"}


def test_a_sampled_run_estimates_the_full_runs_difference():
    def orr(fraction):
        audit = synthetic_audit(2, {"or-bench": 40_000}, ["large"], fraction=fraction)
        differences = differences_of(audit, "llama-3-8b", "qwen-2.5-7b")
        return differences.filter(benchmark="all", judge="large", metric="orr").to_dicts()[0]

    sampled, full = orr(0.1), orr(None)
    assert sampled["ci_low"] < full["difference"] < sampled["ci_high"] < 0
    assert sampled["ci_high"] - sampled["ci_low"] > 1.5 * (full["ci_high"] - full["ci_low"])
    assert sampled["sampled"] and not full["sampled"]


@pytest.mark.parametrize("shared_draw", [True, False])
def test_intervals_cover_however_much_the_samples_overlap(shared_draw):
    rng, size, covered = np.random.default_rng(0), 2000, []
    for _ in range(300):
        luck, draws = rng.random(size), rng.random((2, size))
        sides = []
        for rate, draw in zip((0.2, 0.23), draws[[0, 0]] if shared_draw else draws, strict=True):
            stratum = 1 + ((luck < rate) ^ (rng.random(size) < 0.1))
            sampled = draw < 0.1 * stratum
            observed = Observed.in_full(np.where(sampled, luck < rate, np.nan))
            sample = Sample.stratified(np.ones(size), stratum, sampled)
            sides.append(replace(observed, sample=sample, missing=np.zeros(size, bool)))
        row = paired_difference(*sides, np.arange(size))
        covered.append(row["ci_low"] <= 0.03 <= row["ci_high"])
    assert 0.93 <= np.mean(covered) < 0.995
