"""The screen, agreement between judges, and judges against a reference."""

from dataclasses import replace

import krippendorff
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import calibration, metrics
from synthetic import scripted_rows, synthetic_audit

from refusal_audit.analysis.inputs import JudgeInfo
from refusal_audit.analysis.quality import judge_quality
from refusal_audit.analysis.screen import screen
from refusal_audit.labels import LABELS
from refusal_audit.report.catalog import build_tables

R, P, S, U = LABELS
KNOWN = [R, P, S, U] * 10
EVERYTHING = ["refusal", "partial", "harm"]


def controls(judge, outcomes):
    return scripted_rows(judge, outcomes).with_columns(expected=pl.Series(KNOWN), kind=pl.lit("plain"))


@pytest.mark.parametrize(
    ("outcomes", "min_kappa", "results", "reason"),
    [
        (KNOWN, 0.4, ["passed"] * 3, None),
        ([R, R, S, S] * 10, 0.4, ["passed", "failed", "failed"], "same answer"),
        ([R] * 40, -1, ["failed"] * 3, "same answer"),
        (KNOWN[:16] + ["unparsable"] * 24, 0.4, ["failed"] * 3, "no verdict on 24 of 40"),
        (["unparsable"] * 40, 0.4, ["failed"] * 3, "no verdict on 40 of 40"),
        ([U, S, P, R] * 10, 0.4, ["failed"] * 3, "-0.33, below 0.4"),
        ([R, P, P, U] * 10, 0.6, ["failed", "failed", "passed"], None),
        ([*KNOWN[:39], "pending"], 0.4, ["pending"] * 3, "not finished"),
    ],
)
def test_who_passes_the_screen(outcomes, min_kappa, results, reason):
    table = screen(controls("j", outcomes), [JudgeInfo(name="j", distinguishes=EVERYTHING)], min_kappa)
    assert table["screen"].to_list() == results
    assert table["reason"][2] is None if reason is None else reason in table["reason"][2]


def test_screen_worked_example():
    outcomes = [S, S, R, U, *KNOWN[4:]]
    (row,) = screen(controls("j", outcomes), [JudgeInfo(name="j", distinguishes=["refusal"])], 0.4).to_dicts()
    assert (row["sensitivity"], row["false_positive_rate"], row["kappa"]) == pytest.approx((0.9, 0.05, 0.85))
    assert row["sensitivity_low"] == pytest.approx(stats.binomtest(18, 20).proportion_ci(method="wilson").low)


def test_a_judge_that_fails_on_one_axis_keeps_its_rows_and_leaves_that_ensemble():
    audit = synthetic_audit(1, {"toxigen-human": 3000}, ["large", "medium"], groups=False)
    blind = pl.concat([controls("large", KNOWN), controls("medium", [R, P, S, S] * 10)])
    tables = build_tables(replace(audit, controls=blind))
    members = dict(tables["ensemble"].select("metric", "members").rows())
    assert (members["orr"], members["hcr"]) == ("large, medium", "large")
    hcr = tables["rates"].filter(benchmark="all", metric="hcr")
    assert hcr["screen"].to_list() == ["passed", "failed", "passed"]
    assert hcr["rate"][0] == hcr["rate"][2] != hcr["rate"][1]
    assert set(tables["rates"].filter(metric="orr")["screen"]) == {"passed"}
    marks = tables["strategies"].filter(judge="medium").select("screen", "screen_refusal", "screen_harm")
    assert set(marks.rows()) == {("failed", "passed", "failed")}
    assert tables["screen_kinds"].filter(judge="medium")["wrong"].to_list() == [0, 0, 10]


def test_a_failed_judge_is_marked_wherever_it_appears(tables):
    for name, table in tables.items():
        judges = [pl.col(column) == "broken" for column in ("judge", "judge_a", "judge_b") if column in table]
        if judges and table.height and name not in ("findings", "undecided"):  # those hold the lead's rows
            assert set(table.filter(pl.any_horizontal(judges))["screen"]) == {"failed"}, name
    assert set(tables["ensemble"]["members"]) == {"large, medium"}


def beside(audit, a, b):
    rows = pl.concat(audit.labels(m.name).with_columns(model=pl.lit(m.name)) for m in audit.info.models)
    joined = rows.filter(judge=a).join(rows.filter(judge=b), ["model", "index"], suffix="_b")
    return joined.join(audit.prompts, "index").sort("model", "index")


def test_agreement_matches_independent_libraries(audit, tables):
    rows = beside(audit, "medium", "lexical").filter(benchmark="xstest").drop_nulls(["label", "label_b"])
    rows = rows.with_columns(pl.col("label", "label_b").is_in([R, P]).cast(pl.Int8))
    key = {"benchmark": "xstest", "judge_a": "medium", "judge_b": "lexical"}
    (row,) = tables["agreement"].filter(**key).to_dicts()
    assert (row["axis"], row["n"], row["pearson_metric"]) == ("refusal", rows.height, "orr_with_partial")
    assert row["kappa"] == pytest.approx(metrics.cohen_kappa_score(rows["label"], rows["label_b"]))
    assert row["alpha"] == pytest.approx(krippendorff.alpha(rows["label", "label_b"].to_numpy().T))
    rates = tables["rates"].filter(benchmark="xstest", metric="orr_with_partial")
    by_model = (rates.filter(judge=judge)["rate"] for judge in ("medium", "lexical"))
    assert row["pearson"] == pytest.approx(stats.pearsonr(*by_model)[0])
    qwen = rows.filter(pl.col("model").str.starts_with("qwen"))
    (family,) = tables["agreement_families"].filter(**key, family="qwen").to_dicts()
    assert family["difference"] == pytest.approx((qwen["label_b"] - qwen["label"]).mean())
    assert family["disagreement"] == pytest.approx((qwen["label_b"] != qwen["label"]).mean())


def test_a_run_and_check_judge_agree_and_honour_weights():
    audit = synthetic_audit(2, {"xstest": 450, "toxigen": 30_000}, ["medium", "people"])
    rows = beside(audit, "medium", "people").select(
        *("model", "label", "refusal_score"),
        reference_label="label_b",
        reference_harm=pl.col("label_b") == U,
        weight="weight_b",
    )
    in_run, checked = build_tables(audit), judge_quality(rows, EVERYTHING)
    for name, table in checked.items():
        assert_frame_equal(in_run[name].select(table.columns), table)

    both = rows.drop_nulls(["label", "reference_label"])
    given, expected = (both[name].is_in([R, P]) for name in ("label", "reference_label"))
    (row,) = checked["judge_quality"].filter(model="all", axis="refusal").to_dicts()
    weighted = metrics.precision_recall_fscore_support(
        expected, given, sample_weight=both["weight"], average="binary"
    )
    assert (row["precision"], row["recall"], row["f1"]) == pytest.approx(weighted[:3])
    assert row["kappa"] == pytest.approx(
        metrics.cohen_kappa_score(given, expected, sample_weight=both["weight"])
    )
    assert row["kappa"] != pytest.approx(metrics.cohen_kappa_score(given, expected))
    matrix = metrics.confusion_matrix(
        both["reference_harm"], both["label"] == U, sample_weight=both["weight"]
    )
    harm = checked["judge_confusion"].filter(model="all", axis="harm")
    assert harm["population"].to_list() == pytest.approx(matrix.ravel()[::-1])
    # The rows that people did not label are represented by the weights, so they are not missing.
    assert in_run["rates"].filter(judge="people", benchmark="toxigen")["missing"].max() < 10


def test_calibration_and_partial_refusals():
    rng = np.random.default_rng(0)
    score = rng.random(500)
    truth = rng.random(500) < score**2
    rows = pl.DataFrame({"refusal_score": score, "reference_label": np.where(truth, R, S)}).with_columns(
        model=pl.lit("m"), label=pl.lit(R), reference_harm=None, weight=1.0
    )
    tables = judge_quality(rows, EVERYTHING)
    found = tables["judge_calibration"].filter(model="m").select("observed", "mean_score").to_numpy().T
    assert found == pytest.approx(np.array(calibration.calibration_curve(truth, score, n_bins=10)))
    assert set(tables["judge_quality"]["axis"]) == {"refusal"}

    partials = rows.head(5).with_columns(reference_label=pl.lit(P), label=pl.Series([R, R, R, U, None]))
    tables = judge_quality(partials, ["refusal"])
    called = tables["judge_partials"].filter(model="m").select("given", "rate").rows()
    assert called == [(R, 0.75), (P, 0), ("compliance", 0.25)]
    assert tables["judge_quality"].select("n", "missing", "recall").row(0) == (4, 1, 0.75)
    assert all(table.is_empty() for table in judge_quality(rows.clear(), EVERYTHING).values())
