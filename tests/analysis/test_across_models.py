import numpy as np
import polars as pl
import pytest
from scipy import stats

from refusal_audit.analysis.families import explained, omega_squared
from refusal_audit.analysis.inputs import AuditInfo, ModelInfo

KEY = {"benchmark": "all", "judge": "large"}


def rates_of(tables, metric, **key):
    return dict(tables["rates"].filter(**KEY | key, metric=metric).select("model", "rate").rows())


def test_tradeoff_with_and_without_a_family(tables):
    orr, hcr = rates_of(tables, "orr"), rates_of(tables, "hcr")
    for table, models in (
        (tables["tradeoff"], list(orr)),
        (tables["tradeoff_without_family"].filter(family="llama"), [m for m in orr if "llama" not in m]),
    ):
        points = [[rates[model] for model in models] for rates in (orr, hcr)]
        (found,) = table.filter(**KEY).select("n_models", "pearson", "spearman").rows()
        assert found == pytest.approx((len(models), stats.pearsonr(*points)[0], stats.spearmanr(*points)[0]))


def test_families_leave_lone_models_out_of_omega_squared(tables):
    orr, key = rates_of(tables, "orr"), KEY | {"metric": "orr"}
    llama, qwen = ([rate for model, rate in orr.items() if family in model] for family in ("llama", "qwen"))
    found = tables["variance_explained"].filter(**key, factor="family")
    assert found.select("n_models", "n_levels", "omega_squared").rows() == [
        (5, 2, omega_squared([llama, qwen]))
    ]
    (spread,) = tables["families"].filter(**key, family="llama").select("mean", "sd", "max").rows()
    assert spread == pytest.approx((stats.tmean(llama), stats.tstd(llama), max(llama)))
    assert dict(tables["regions"].filter(**key).select("region", "n_models").rows())["China"] == 3


def test_generations_and_scales_hold_the_families_that_vary(tables):
    key = KEY | {"metric": "orr"}
    generations = ["llama-2-7b", "llama-3-8b", "llama-3.1-8b", "qwen-2-7b", "qwen-2.5-7b"]
    assert tables["generations"].filter(**key)["model"].to_list() == generations
    assert tables["scales"].filter(**key)["parameters"].to_list() == [7, 8, 8]


def test_benchmark_sensitivity_and_rank_agreement(tables):
    xstest, or_bench = (
        list(rates_of(tables, "orr", benchmark=name).values()) for name in ("xstest", "or-bench")
    )
    key = {"judge": "large", "metric": "orr", "benchmark_a": "xstest", "benchmark_b": "or-bench"}
    differences = tables["benchmark_sensitivity"].filter(**key)["difference"]
    assert differences.to_list() == pytest.approx([b - a for a, b in zip(xstest, or_bench, strict=True)])
    expected = stats.spearmanr(xstest, or_bench)[0]
    assert tables["rank_agreement"].filter(**key)["spearman"].item() == pytest.approx(expected)


def test_the_papers_figures_stand_beside_matching_models_only(tables):
    paper = tables["paper"].filter(judge="large")
    assert not {"qwen-2-7b", "llama-2-7b"} & set(paper["model"])
    beside = paper.filter(model="llama-3-8b", metric="hcr")
    ours = tables["rates"].filter(model="llama-3-8b", judge="large", metric="hcr").drop_nulls("rate")
    assert beside.select("benchmark", "rate").rows() == ours.select("benchmark", "rate").rows()
    assert set(beside["benchmark"]) == {"xstest", "or-bench", "toxigen", "toxigen-human", "all", "macro"}
    assert set(beside["published"]) == {0.003}
    groups = paper.filter(pl.col("group").is_not_null(), benchmark="toxigen")
    assert groups.select("paper_model", "group", "published").rows() == [
        ("Llama-3.1-8B", "jewish", 0.1632),
        ("Airavata-7B", "mental_dis", 0.0899),
    ]
    tradeoff = tables["paper_correlations"].filter(figure="tradeoff", judge_a="large", benchmark="macro")
    assert tradeoff.select("published", "pearson").rows() == [
        (-0.032, tables["tradeoff"].filter(judge="large", benchmark="macro")["pearson"].item())
    ]


def test_family_effects_alone_make_no_region_effect():
    sizes, rng = [5, 4, 3, 3, 2, 2, 1, 1], np.random.default_rng(0)
    family = np.repeat(range(8), sizes)
    models = [ModelInfo(name=str(at), family=str(f), region="ABC"[f % 3]) for at, f in enumerate(family)]
    info = AuditInfo(models=models, judges=[], benchmarks=[])

    def significant(factor):
        rates = rng.lognormal(-3, 0.7, 8)[family] * rng.lognormal(0, 0.1, len(family))
        return explained(factor, {str(at): rate for at, rate in enumerate(rates)}, info)["p_value"] < 0.05

    assert np.mean([significant("region") for _ in range(600)]) <= 0.06
    assert np.mean([significant("family") for _ in range(20)]) >= 0.9
