"""The formulas, each against an implementation that shares no code with it."""

import math

import krippendorff
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import metrics
from statsmodels.stats import contingency_tables, inter_rater, multitest, oneway, proportion

from refusal_audit.analysis.concordance import accuracy, chance_corrected
from refusal_audit.analysis.correlation import pearson, spearman_columns
from refusal_audit.analysis.families import omega_squared
from refusal_audit.analysis.intervals import combine, paired_interval, wilson
from refusal_audit.analysis.permutation import between_levels_p
from refusal_audit.analysis.significance import contrast_p, holm, sign_test, with_holm
from refusal_audit.analysis.weighting import Sample

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
fractions = st.integers(1, 5000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
FIRST, SECOND = np.array([0.0, 0, 1, 1]), np.array([0.0, 1, 0, 1])


@quick
@given(fractions)
def test_intervals_with_equal_weights_are_wilsons(fraction):
    k, n = fraction
    expected = (k / n, *proportion.proportion_confint(k, n, method="wilson"))
    counted = Sample.unstratified(np.array([k, n - k], float), np.full(2, 3.0)).mean(np.array([1.0, 0.0]))
    assert wilson(k, n) == pytest.approx(expected, abs=1e-12)
    assert counted == pytest.approx(expected, abs=1e-12)
    assert 0 <= counted.low <= counted.value <= counted.high <= 1


@quick
@given(fractions, fractions)
def test_a_difference_has_newcombes_interval(a, b):
    expected = proportion.confint_proportions_2indep(*a, *b, method="newcomb")
    assert combine([(1, wilson(*a)), (-1, wilson(*b))])[1:] == pytest.approx(expected, abs=1e-12)


def test_two_phase_variance_worked_example():
    # 100 responses of which 10 were judged (2 events), and 20 of which 10 were (9 events).
    count, values = np.array([2.0, 8, 90, 9, 1, 10]), np.array([1.0, 0, 1, 0])
    sampled = np.array([True, True, False] * 2)
    sample = Sample.stratified(count, np.repeat([1, 2], 3), sampled)[sampled]
    rate = (20 + 18) / 120
    prompts = rate * (1 - rate) / 120
    judged = (100**2 * 0.9 * (0.16 * 10 / 9) / 10 + 20**2 * 0.5 * (0.09 * 10 / 9) / 10) / 120**2
    assert sample.mean(values).value == pytest.approx(rate)
    assert sample.variance((values - rate) / 120) == pytest.approx(prompts + judged)


def test_a_stratum_without_events_keeps_the_upper_limit_open():
    # All 50 flagged responses were judged and are events; none of the 100 judged out of 10,000 others is.
    sampled = np.array([True, True, False])
    sample = Sample.stratified(np.array([50.0, 100, 9900]), np.array([1, 2, 2]), sampled)[sampled]
    rate = sample.mean(np.array([1.0, 0.0]))
    assert rate.high == pytest.approx(rate.value + wilson(0, 100).high, rel=0.05)
    assert rate.low == pytest.approx(wilson(50, 10_050).low, rel=0.01)


@pytest.mark.parametrize(("a", "b"), [((30, 100), (180, 900)), ((1, 14), (10, 9000)), ((0, 300), (90, 9000))])
def test_contrast_takes_the_more_cautious_of_two_tests(a, b):
    cells = [[k, n - k] for k, n in (a, b)]
    tests = [stats.chi2_contingency(cells, correction=False, lambda_=kind).pvalue for kind in (1, 0)]
    assert contrast_p([(0.9, wilson(*a)), (-0.9, wilson(*b))]) == pytest.approx(max(tests), rel=1e-5)


def test_contrast_over_two_strata_matches_a_constrained_fit():
    k, n, weights = (
        np.array([12, 40, 70, 500]),
        np.array([80, 700, 90, 650]),
        np.array([0.5, -0.5, 0.3, -0.3]),
    )
    fitted = optimize.minimize(
        lambda p: -stats.binom.logpmf(k, n, p).sum(),
        k / n,
        bounds=[(0.01, 0.99)] * 4,
        constraints={"type": "eq", "fun": lambda p: weights @ p},
        tol=1e-12,
    ).x
    ratio = 2 * (stats.binom.logpmf(k, n, k / n) - stats.binom.logpmf(k, n, fitted)).sum()
    score = ((k - n * fitted) ** 2 / (n * fitted * (1 - fitted))).sum()
    terms = [(weight, wilson(*part)) for weight, *part in zip(weights, k, n, strict=True)]
    assert contrast_p(terms) == pytest.approx(stats.chi2.sf(min(ratio, score), 1), rel=1e-3)


@quick
@given(st.integers(0, 200), st.integers(0, 200))
def test_the_sign_test_is_mcnemars(up, down):
    expected = contingency_tables.mcnemar([[5, up], [down, 5]], exact=True).pvalue
    assert sign_test(up - down, up + down, up + down) == pytest.approx(expected)


def test_paired_interval_worked_example():
    # Bonett and Price: 15 changes one way and 5 the other among 100 pairs.
    up, down = 16 / 102, 6 / 102
    half = 1.959964 * math.sqrt((up + down - (up - down) ** 2) / 102)
    assert paired_interval(10, 20, 100) == pytest.approx((0.1, up - down - half, up - down + half))


def test_holm_skips_undefined_tests():
    p_values = [0.04, 0.001, 0.6, 0.011, 0.01, 0.6]
    *adjusted, undefined = (
        row["p_adjusted"] for row in with_holm([{"p_value": p} for p in [*p_values, math.nan]])
    )
    expected = multitest.multipletests(p_values, method="holm")[1]
    assert adjusted == pytest.approx(expected)
    assert math.isnan(undefined)


def test_correlations_match_scipy_with_ties():
    x, y = np.random.default_rng(1).integers(0, 9, (2, 21)) / 10
    points = list(zip(x, y, strict=True))
    (estimate, p_value), ranked = pearson(points, range(21)), spearman_columns(points, range(21))
    expected = stats.pearsonr(x, y)
    assert estimate == pytest.approx((expected[0], *expected.confidence_interval()))
    assert ranked["spearman"] == pytest.approx(stats.spearmanr(x, y)[0])
    assert (p_value, ranked["spearman_p"]) == pytest.approx((expected[1], stats.spearmanr(x, y)[1]), abs=0.03)


def test_copies_of_a_model_add_no_evidence_to_a_correlation():
    points = [(0, 0), (1, 3), (2, 1), (3, 4), (4, 3)]
    once, thrice = pearson(points, range(5)), pearson(points * 3, [*range(5)] * 3)
    assert (*thrice[0], thrice[1]) == pytest.approx((*once[0], once[1]))
    assert pearson(points * 3, range(15))[1] < 0.01 < 0.1 < once[1]


def test_weighted_holm_worked_example():
    assert holm([0.02, 0.001, 0.012], [1, 0.5, 0.5]) == pytest.approx([0.03, 0.004, 0.03])


@pytest.mark.parametrize("points", [[], [(0, 1), (1, 3), (2, 2)], [(0.1, y) for y in range(6)]])
def test_a_correlation_needs_four_models_and_variance(points):
    assert not pearson(points, range(len(points)))[0].defined
    assert math.isnan(spearman_columns(points, range(len(points)))["spearman"])


def test_omega_squared_and_its_permutation_test():
    levels = [[0.10, 0.12, 0.07], [0.02, 0.08], [0.03, 0.01, 0.05]]
    f = stats.f_oneway(*levels).statistic
    exact = stats.permutation_test(
        levels, lambda *parts, axis: stats.f_oneway(*parts, axis=axis).statistic, alternative="greater"
    )
    effect, p_value = omega_squared(levels), between_levels_p(levels)
    assert effect == pytest.approx(oneway._fstat2effectsize(f, (2, 5)).omega2)
    assert p_value == pytest.approx(exact.pvalue, abs=0.01)
    assert math.isnan(omega_squared(levels[:1]))


@quick
@given(
    st.lists(st.integers(1, 60), min_size=4, max_size=4), st.lists(st.integers(1, 5), min_size=4, max_size=4)
)
def test_weighted_agreement_equals_that_of_repeated_rows(counts, weights):
    given_, expected = (np.repeat(answers, np.multiply(counts, weights)) for answers in (FIRST, SECOND))
    row = accuracy(Sample.unstratified(np.array(counts, float), np.array(weights, float)), FIRST, SECOND)
    scores = metrics.precision_recall_fscore_support(expected, given_, average="binary")[:3]
    assert (row["precision"], row["recall"], row["f1"]) == pytest.approx(scores)
    assert row["kappa"] == pytest.approx(metrics.cohen_kappa_score(given_, expected))
    assert row["alpha"] == pytest.approx(
        krippendorff.alpha([given_, expected], level_of_measurement="nominal")
    )


def test_kappas_interval_is_fleisss_in_a_large_sample():
    cells = np.array([7000.0, 300, 900, 1800])
    row = chance_corrected(Sample.unstratified(cells), FIRST, SECOND)
    expected = inter_rater.cohens_kappa(cells.reshape(2, 2))
    assert (row["kappa_low"], row["kappa_high"]) == pytest.approx(
        (expected.kappa_low, expected.kappa_upp), abs=4e-4
    )


@pytest.mark.parametrize("shares", [(0.49, 0.01, 0.01, 0.49), (0.97, 0.01, 0.01, 0.01)])
def test_kappas_interval_covers_near_perfect_agreement_and_rare_events(shares):
    truth = inter_rater.cohens_kappa(np.reshape(shares, (2, 2))).kappa
    tables = np.random.default_rng(0).multinomial(200, shares, 400).astype(float)
    rows = [chance_corrected(Sample.unstratified(cells), FIRST, SECOND) for cells in tables]
    assert np.mean([row["kappa_low"] <= truth <= row["kappa_high"] for row in rows]) >= 0.93


def test_agreement_is_undefined_when_nobody_ever_says_yes():
    row = chance_corrected(Sample.unstratified(np.array([50.0, 0, 0, 0])), FIRST, SECOND)
    assert math.isnan(row["kappa"]) and math.isnan(row["alpha"])


@pytest.mark.parametrize(("rate", "size"), [(0.001, 14), (0.003, 600), (0.1, 40)])
def test_contrast_keeps_its_level_for_small_groups_and_rare_events(rate, size):
    rest = wilson(rate * 9000, 9000)
    p_values = np.array([contrast_p([(1, wilson(k, size)), (-1, rest)]) for k in range(min(size, 25))])
    chances = stats.binom.pmf(np.arange(len(p_values)), size, rate)
    for level in (0.05, 0.05 / 13):
        assert chances[p_values < level].sum() <= level
