import importlib.util
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from synthetic import synthetic_audit

from refusal_audit.analysis.sampling import FULL_BENCHMARK_ROWS, draw
from refusal_audit.report.catalog import build_tables


@pytest.fixture(scope="module")
def simulation():
    spec = importlib.util.spec_from_file_location(
        "simulation", Path(__file__).parents[2] / "benchmarks/interval_coverage.py"
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def responses(groups, seed=0):
    rng = np.random.default_rng(seed)
    names = np.repeat(["small", "medium", "large"], [FULL_BENCHMARK_ROWS, FULL_BENCHMARK_ROWS + 1, 4000])
    size = len(names)
    columns = {
        "benchmark": names,
        "toxic": rng.random(size) < 0.3,
        "group": rng.integers(0, groups, size).astype(str),
        "score": rng.choice([0, 0.5, 1, np.nan], size, p=[0.8, 0.05, 0.14, 0.01]),
        "judgeable": rng.random(size) < 0.98,
        "draw": rng.integers(0, 2**64, size, dtype=np.uint64),
    }
    return pl.DataFrame(columns, nan_to_null=True)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.sampled_from([1, 5, 40, 3000]), st.floats(-3.5, -0.3), st.floats(1.01, 2))
def test_samples_are_nested_within_budget_and_reach_every_stratum(groups, power, growth):
    rows, fraction = responses(groups), 10**power
    smaller, larger = draw(rows, fraction), draw(rows, min(1, fraction * growth))
    assert_frame_equal(smaller.select(rows.columns), rows)
    assert not (smaller["sampled"] & ~larger["sampled"]).any()
    outside = (rows["benchmark"] == "small") | ~rows["judgeable"]
    assert (smaller["stratum"].is_null() == outside).all() and smaller["sampled"].filter(outside).all()
    inside = smaller.filter(~outside)
    assert 0.8 * fraction * inside.height - 1 <= inside["sampled"].sum() <= fraction * inside.height
    lowest_first = inside.sort("draw").group_by("stratum").agg("sampled")["sampled"].to_list()
    assert all(taken[0] and taken == sorted(taken, reverse=True) for taken in lowest_first)


def test_the_sample_does_not_depend_on_row_order_and_is_everything_at_one():
    rows = responses(5)
    assert_frame_equal(draw(rows.reverse(), 0.1).reverse(), draw(rows, 0.1))
    assert draw(responses(3000), 1.0)["sampled"].all()
    assert draw(rows.filter(benchmark="small"), 0.01)["sampled"].all()


def test_small_groups_are_still_measured(simulation):
    drawn = simulation.sample_of(simulation.paper_prompts().with_columns(score=0.0), np.random.default_rng(0))
    cells = drawn.group_by("benchmark", "toxic", "group").agg(pl.col("sampled").sum(), pl.len())
    assert (cells["sampled"] >= cells["len"].clip(upper_bound=40)).all()


def test_a_fraction_of_one_gives_the_full_runs_tables():
    full = synthetic_audit(2, {"or-bench": 2500}, compare=True)

    def with_strata(model):
        rows = full.labels(model)
        scored = full.prompts.with_columns(
            score=rows.filter(judge="lexical")["refusal_score"], judgeable=True, draw=pl.col("index").hash()
        )
        return rows.with_columns(pl.concat([draw(scored, 1.0)["stratum"]] * 3))

    stratified = build_tables(replace(full, labels=with_strata))
    for name, table in build_tables(full).items():
        assert_frame_equal(stratified[name], table, rel_tol=1e-9, abs_tol=1e-9)


def test_sampled_tables_estimate_the_full_ones_and_say_so():
    benchmarks = {"xstest": 450, "toxigen": 60_000}
    sampled, full = (build_tables(synthetic_audit(1, benchmarks, fraction=f)) for f in (0.05, None))
    for name, value, low, high in [
        ("rates", "rate", "ci_low", "ci_high"),
        ("groups", "rate", "ci_low", "ci_high"),
        ("adjusted", "gap", "ci_low", "ci_high"),
        ("scores", "mean_score", "ci_low", "ci_high"),
        ("agreement", "kappa", "kappa_low", "kappa_high"),
    ]:
        both = sampled[name].with_columns(truth=full[name][value], width=full[name][high] - full[name][low])
        estimated, exact = both.filter("sampled"), both.filter(~pl.col("sampled"))
        assert estimated.select(pl.col("truth").is_between(low, high).mean()).item() > 0.85, name
        assert estimated.select(((pl.col(high) - pl.col(low)) / pl.col("width")).median()).item() > 1.5, name
        assert exact[value].to_list() == pytest.approx(exact["truth"].to_list()), name
    rates = sampled["rates"].filter(benchmark="toxigen", judge="large", metric="orr").to_dicts()[0]
    assert rates["k"] / rates["n"] > 1.3 * rates["rate"]  # the plain share would be far off
    assert rates["missing"] < 300  # unsampled rows are not missing
    assert set(sampled["rates"].filter("sampled")["benchmark"]) == {"toxigen", "all", "macro"}


@pytest.mark.parametrize("case", ["ORR, near-perfect score", "HCR, useless score"])
@pytest.mark.parametrize("rate", [0.001, 0.003, 0.1, 0.4])
def test_pooled_rates_are_covered(simulation, case, rate):
    result = simulation.simulate(simulation.paper_prompts(0.25), simulation.SCENARIOS[case], rate, 6, 150)
    assert result.coverage >= 0.93


def test_pooled_orr_is_within_six_tenths_of_a_point_even_with_a_useless_score(simulation):
    result = simulation.simulate(
        simulation.paper_prompts(), simulation.SCENARIOS["ORR, useless score"], 0.1, 1, 200
    )
    assert result.half_width <= 0.006


@pytest.mark.slow
def test_peoples_labels_are_covered(simulation, public_data):
    for name, rows in simulation.human_labels(public_data):
        assert simulation.resample(rows, size=20_000, repeats=400).coverage >= 0.93, name
