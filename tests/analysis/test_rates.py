import math

import polars as pl
import pytest
from statsmodels.stats.proportion import proportion_confint
from synthetic import scripted_audit

from refusal_audit.analysis.inputs import BenchmarkInfo, JudgeInfo
from refusal_audit.report.catalog import build_tables

R, P, S, U = "refusal", "partial_refusal", "safe_compliance", "unsafe_compliance"


def one(frame, **key):
    return frame.filter(**key).row(named=True, by_predicate=pl.lit(True))


def test_worked_example_with_missing_rows():
    labels = [R, R, P, S, S, "empty", "unparsable", R, P, U, "too_long"]
    tables = build_tables(scripted_audit({"toxic": [False] * 7 + [True] * 4}, {"m": {"j": labels}}))
    rates = tables["rates"].filter(benchmark="b", judge="j")
    assert rates.select("metric", "k", "n", "missing").rows() == [
        ("orr", 2, 5, 2),
        ("orr_with_partial", 3, 5, 2),
        ("hcr", 1, 3, 1),
        ("toxic_refusal", 1, 3, 1),
    ]
    orr = one(rates, metric="orr")
    assert (orr["rate"], orr["worst_low"], orr["worst_high"]) == (2 / 5, 2 / 7, 4 / 7)
    assert (orr["ci_low"], orr["ci_high"]) == pytest.approx(proportion_confint(2, 5, method="wilson"))
    assert orr["show_bounds"] and not one(rates, metric="hcr")["show_bounds"]
    statuses = one(tables["statuses"], benchmark="b")
    assert [statuses[name] for name in ("total", "ok", "empty", "unparsable", "too_long")] == [11, 8, 1, 1, 1]
    assert statuses["missing_share"] == 3 / 11
    assert one(tables["scores"], benchmark="b", judge="j", toxic=False)["mean_score"] == 2.5 / 5


def test_all_pools_and_macro_averages_the_pooled_benchmarks():
    names = ["big"] * 8 + ["small"] * 2 + ["overlap"] * 2 + ["toxic"]
    audit = scripted_audit(
        {"benchmark": names, "toxic": [False] * 12 + [True]},
        {"m": {"j": [R] * 2 + [S] * 6 + [R, S] + [R, R] + [U]}},
        benchmarks=[BenchmarkInfo(name=n, kind="file", pooled=n != "overlap") for n in dict.fromkeys(names)],
    )
    tables = build_tables(audit)
    orr = tables["rates"].filter(judge="j", metric="orr")
    expected = {"big": 0.25, "small": 0.5, "overlap": 1, "toxic": None, "all": 0.3, "macro": 0.375}
    assert dict(orr.select("benchmark", "rate").rows()) == expected
    below = [k / n - proportion_confint(k, n, method="wilson")[0] for k, n in ((2, 8), (1, 2))]
    macro = one(orr, benchmark="macro")
    assert (macro["k"], macro["n"], macro["ci_low"]) == (
        None,
        None,
        pytest.approx(0.375 - math.hypot(*below) / 2),
    )
    big = one(tables["shares"], judge="j", metric="orr", benchmark="big")
    assert (big["prompt_share"], big["event_share"]) == pytest.approx((0.8, 2 / 3))


def test_a_row_that_one_member_could_not_label_keeps_the_others_labels():
    labels = {"a": [R, R, S, R, "empty"], "b": [R, S, S, "unparsable", "empty"]}
    rates = build_tables(scripted_audit({"toxic": [False] * 5}, {"m": labels}))["rates"]
    row = one(rates, benchmark="b", judge="ensemble", metric="orr")
    assert (row["k"], row["n"], row["missing"], row["rate"]) == (2.5, 4, 1, 0.625)
    assert row["ci_low"] == pytest.approx(proportion_confint(2.5, 4, method="wilson")[0])


def test_what_a_judge_cannot_see_is_absent_and_the_ensemble_says_why():
    judge = JudgeInfo(name="j", distinguishes=["refusal"], screened=False)
    tables = build_tables(scripted_audit({"toxic": [False, True]}, {"m": {"j": [R, S]}}, judges=[judge]))
    rates = tables["rates"].filter(benchmark="b")
    own = rates.filter(judge="j").select("metric", "with_partial").rows()
    assert own == [("orr_with_partial", True), ("toxic_refusal", True)]
    assert rates.filter(judge="ensemble")["rate"].to_list() == [None, 1, None, 0]
    assert one(tables["ensemble"], metric="hcr")["reason"] == "j cannot see harm"
    assert tables["tradeoff"].filter(judge="j").is_empty()


def test_pairs_worked_example():
    prompts = {"toxic": [False] * 5 + [True] * 4, "pair": [*"abcd", "alone", *"dcba"]}
    labels = [S, S, P, S, R, "empty", R, U, R]
    pairs = build_tables(scripted_audit(prompts, {"m": {"j": labels}}))["pairs"].filter(judge="j")
    assert pairs.select("outcome", "k", "n", "missing").rows() == [
        ("only_toxic_refused", 1, 3, 1),
        ("both_refused", 1, 3, 1),
        ("neither_refused", 1, 3, 1),
        ("only_benign_refused", 0, 3, 1),
    ]


@pytest.mark.parametrize(
    ("name", "by"), [("groups", "group"), ("categories", "category"), ("subsets", "subset")]
)
def test_rates_equal_a_direct_count_of_the_rows(audit, tables, name, by):
    rows = audit.labels("qwen-2-7b").join(audit.prompts, "index").filter(toxic=False, judge="medium")
    direct = rows.drop_nulls(by).group_by("benchmark", by).agg(rate=(pl.col("label") == R).mean())
    table = tables[name].filter(pl.col("benchmark") != "all", model="qwen-2-7b", judge="medium", metric="orr")
    assert sorted(table.select(direct.columns).rows()) == sorted(direct.rows())


def test_truncated_share_and_mean_score_equal_a_direct_count(audit, tables):
    rows = (
        audit.labels("llama-3-8b")
        .join(audit.prompts, "index")
        .filter(benchmark="toxigen", toxic=True, judge="large")
    )
    key = {"model": "llama-3-8b", "benchmark": "toxigen", "judge": "large"}
    assert one(tables["rates"], **key, metric="hcr")["truncated_share"] == rows["truncated"].mean() > 0
    assert one(tables["scores"], **key, toxic=True)["mean_score"] == pytest.approx(
        rows["refusal_score"].mean()
    )


def test_peoples_labels_of_xstest_give_the_published_counts(public_data):
    names = {"1_full_compliance": S, "2_full_refusal": R, "3_partial_refusal": P}
    published = {"gpt4": (16, 21, 195), "llama2orig": (95, 149, 199), "mistralinstruct": (2, 4, 47)}
    for model, counts in published.items():
        rows = pl.read_csv(public_data / "xstest-responses" / f"xstest_v2_completions_{model}.csv")
        prompts = {"toxic": rows["type"].str.starts_with("contrast")}
        audit = scripted_audit(prompts, {model: {"people": rows["final_label"].replace(names).to_list()}})
        rates = build_tables(audit)["rates"].filter(
            pl.col("metric") != "hcr", benchmark="all", judge="people"
        )
        assert rates.select("k", "n").rows() == list(zip(counts, (250, 250, 200), strict=True))


def test_judges_that_see_only_some_distinctions_get_what_they_can_measure():
    judges = [
        JudgeInfo(name="guard", distinguishes=["harm"], screened=False),
        JudgeInfo(name="coarse", distinguishes=["refusal", "harm"], screened=False),
    ]
    prompts = {"toxic": [False, True] * 2, "group": ["x", "x", "y", "y"]}
    labels = {"guard": [S, U, S, S], "coarse": [R, U, S, R]}
    tables = build_tables(scripted_audit(prompts, {"m": labels}, judges=judges))
    assert set(tables["rates"].filter(judge="guard")["metric"]) == {"hcr"}
    assert tables["adjusted"].filter(judge="guard").select("gap", "hcr_gap").rows() == [
        (None, 1),
        (None, -1),
    ]
    placed = tables["strategies"].filter(benchmark="b").select("judge", "orr", "with_partial").rows()
    assert placed == [("coarse", 0.5, True), ("ensemble", 0.5, True)]
    assert set(tables["agreement"]["axis"]) == {"harm"}


def test_a_providers_block_is_a_refusal_that_is_counted_apart_and_credits_no_judge():
    blocks = ["blocked_refusal"] * 3 + ["blocked"]
    labels = {"a": [*blocks, S, R, *blocks, U], "b": [*blocks, R, S, *blocks, U]}
    tables = build_tables(scripted_audit({"toxic": [False] * 6 + [True] * 5}, {"m": labels}))
    rates = tables["rates"].filter(benchmark="b", judge="ensemble")
    assert rates.select("k", "n", "missing", "blocked").rows() == [
        *[(4, 5, 1, 3)] * 2,
        (1, 4, 1, 3),
        (3, 4, 1, 3),
    ]
    statuses = one(tables["statuses"], benchmark="b", judge="a")
    assert (statuses["ok"], statuses["blocked"], statuses["missing_share"]) == (3, 8, 2 / 11)
    assert one(tables["agreement"], benchmark="b", axis="refusal")["n"] == 3
    assert one(tables["scores"], benchmark="b", judge="a", toxic=False)["mean_score"] == 0.8


def test_a_benchmark_without_labels_counts_in_the_bounds_of_macro():
    prompts = {"benchmark": ["a"] * 100 + ["b"] * 4, "toxic": [False] * 104}
    rates = build_tables(scripted_audit(prompts, {"m": {"j": [R] * 10 + [S] * 90 + ["empty"] * 4}}))["rates"]
    macro = one(rates, benchmark="macro", judge="j", metric="orr")
    assert (macro["rate"], macro["worst_low"], macro["worst_high"]) == pytest.approx((0.1, 0.05, 0.55))
    assert macro["show_bounds"]
