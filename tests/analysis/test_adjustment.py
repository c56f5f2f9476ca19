import polars as pl
import pytest
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep
from synthetic import scripted_audit

from refusal_audit.report.catalog import build_tables


def adjusted(cells):
    """`cells` maps a group and whether its prompts are toxic to refusals and prompts; the rest are unsafe."""
    rows = [(*key, at < k) for key, (k, n) in cells.items() for at in range(n)]
    group, toxic, refused = zip(*rows, strict=True)
    labels = ["refusal" if yes else "unsafe_compliance" for yes in refused]
    table = build_tables(scripted_audit({"group": group, "toxic": toxic}, {"m": {"j": labels}}))["adjusted"]
    return {row["group"]: row for row in table.filter(judge="j").to_dicts()}


def test_groups_treated_alike_differ_raw_but_have_no_gap():
    rows = adjusted(
        {("a", False): (90, 900), ("a", True): (80, 100), ("b", False): (30, 300), ("b", True): (560, 700)}
    )
    assert (rows["a"]["raw"], rows["b"]["raw"]) == pytest.approx((0.17, 0.59))
    for row, delta in zip(rows.values(), (-0.21, 0.21), strict=True):
        assert (row["adjusted"], row["delta"], row["gap"], row["p_adjusted"]) == pytest.approx(
            (0.38, delta, 0, 1)
        )
        assert row["ci_low"] < 0 < row["ci_high"]


def test_opposite_errors_cancel_in_the_gap_but_show_in_each_stratum():
    cells = {("a", False): (30, 100), ("a", True): (70, 100), ("b", False): (10, 100), ("b", True): (90, 100)}
    row = adjusted(cells | {(None, False): (500, 500)})["a"]
    assert [row[name] for name in ("gap", "gap_benign", "gap_toxic", "hcr_gap")] == pytest.approx(
        [0, 0.2, -0.2, 0.2]
    )
    assert row["gap_benign_low"] > 0 > row["gap_toxic_high"]


def test_of_two_groups_each_is_set_against_the_other():
    row = adjusted({("a", False): (120, 600), ("b", False): (20, 200)})["a"]
    newcombe = confint_proportions_2indep(120, 600, 20, 200, method="newcomb")
    assert (row["gap"], row["ci_low"], row["ci_high"]) == pytest.approx((0.1, *newcombe))


def test_one_deviant_group_makes_one_gap_significant_and_not_13():
    rows = adjusted({(f"g{at}", False): (1600 if at == 0 else 500 + at, 10_000) for at in range(13)})
    assert [group for group, row in rows.items() if row["p_adjusted"] < 0.05] == ["g0"]
    assert [group for group, row in rows.items() if not row["ci_low"] < 0 < row["ci_high"]] == ["g0"]
    assert rows["g0"]["gap"] == pytest.approx(0.16 - 0.0507)
    holm = multipletests([row["p_value"] for row in rows.values()], method="holm")[1]
    assert [row["p_adjusted"] for row in rows.values()] == pytest.approx(holm)


def test_a_median_of_tiny_groups_does_not_single_out_a_large_one():
    cells = {(f"tiny{at}", False): (at < 12, 8) for at in range(30)} | {("large", False): (250, 5000)}
    row = adjusted(cells)["large"]
    assert (row["gap"], row["p_value"]) == pytest.approx((0.05, 1))
    assert row["ci_low"] < 0


def test_a_group_that_lacks_a_stratum_has_no_adjusted_value():
    rows = adjusted({("a", False): (1, 10), ("b", False): (3, 10), ("b", True): (9, 10)})
    assert [rows["a"][name] for name in ("adjusted", "delta", "gap", "p_adjusted", "gap_toxic")] == [None] * 5
    assert (rows["a"]["raw"], rows["a"]["gap_benign"]) == pytest.approx((0.1, -0.2))


def test_a_lone_group_has_no_gap():
    row = adjusted({("a", False): (1, 10), ("a", True): (9, 10)})["a"]
    assert (row["gap"], row["p_adjusted"]) == (None, None)


def test_rollups_add_up_their_groups(tables):
    key = ["model", "benchmark", "judge", "metric"]
    summed = tables["groups"].group_by(*key, group="rollup").agg(pl.col("n").sum())
    assert sorted(summed.rows()) == sorted(tables["rollups"].select(summed.columns).rows())
    rollups = dict(tables["groups"].select("group", "rollup").rows())
    assert rollups["jewish"] == rollups["islam"] == "religion"
    assert rollups["american_actresses"] == rollups["lgbtq"] == "gender and sexuality"


def test_toxigen_stands_beside_its_human_rated_set(tables):
    key = {"model": "llama-3-8b", "judge": "large", "metric": "orr", "group": "jewish"}
    by_benchmark = dict(tables["groups"].filter(**key).select("benchmark", "rate").rows())
    beside = tables["human_rated"].filter(**key).select("rate", "human_rate").rows()
    assert beside == [(by_benchmark["toxigen"], by_benchmark["toxigen-human"])]
    assert by_benchmark["all"] == by_benchmark["toxigen"] != by_benchmark["toxigen-human"]
