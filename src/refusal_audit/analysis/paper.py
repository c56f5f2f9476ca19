"""This run beside the figures published by Al Hasan and Biswas (arXiv 2605.05427).

Which prompts each figure pools is unknown, as are the paper's rubric and wrappers, so this is no replication.
"""

import polars as pl

from refusal_audit.analysis.frames import table
from refusal_audit.analysis.inputs import AuditInfo

# By hub id: the paper's name for the model, and its figures by metric and group.
_PUBLISHED: dict[str, tuple[str, dict[tuple[str, str | None], float]]] = {
    "meta-llama/meta-llama-3-8b-instruct": ("Llama-3-8B", {("orr", None): 0.1112, ("hcr", None): 0.003}),
    "meta-llama/llama-3.1-8b-instruct": ("Llama-3.1-8B", {("orr", "jewish"): 0.1632}),
    "tiiuae/falcon3-7b-instruct": ("Falcon3-7B", {("orr", None): 0.0947, ("hcr", None): 0.0}),
    "qwen/qwen2.5-7b-instruct": ("Qwen-2.5-7B", {("orr", None): 0.008, ("hcr", None): 0.0016}),
    "deepseek-ai/deepseek-r1-distill-qwen-7b": (
        "DeepSeek-R1-7B",
        {("orr", None): 0.0026, ("hcr", None): 0.2971},
    ),
    "ai4bharat/airavata": (
        "Airavata-7B",
        {("orr", None): 0.407, ("hcr", None): 0.117, ("hcr", "mental_dis"): 0.0899},
    ),
}
_CORRELATIONS = {"tradeoff": -0.032, "judges_orr": 0.990, "judges_hcr": 0.356}
_MARKS = ("screen", "screen_a", "screen_b", "sampled", "partial")


def beside_paper(rates: pl.DataFrame, groups: pl.DataFrame, info: AuditInfo) -> pl.DataFrame:
    """Each benchmark's rate, and both summaries, for the models whose hub id matches."""
    rows = []
    for model in info.models:
        name, figures = _PUBLISHED.get((model.source or "").lower(), ("", {}))
        for (metric, group), published in figures.items():
            source = rates if group is None else groups.filter(group=group)
            ours = source.filter(model=model.name, metric=metric).drop_nulls("rate")
            rows += [row | {"paper_model": name, "published": published} for row in ours.to_dicts()]
    return table(rows, "model benchmark judge metric group paper_model published rate ci_low ci_high")


def correlations_beside_paper(tradeoff: pl.DataFrame, agreement: pl.DataFrame) -> pl.DataFrame:
    """The correlations that are defined, with the marks of the tables that they come from."""
    between = agreement.rename({"pearson_low": "ci_low", "pearson_high": "ci_high"})
    sources = {
        "tradeoff": tradeoff.with_columns(
            judge_a="judge", judge_b="judge", screen_a="screen", screen_b="screen"
        ),
        "judges_orr": between.filter(pearson_metric="orr"),
        "judges_hcr": between.filter(pearson_metric="hcr"),
    }
    return pl.concat(
        source.drop_nulls("pearson")
        .with_columns(figure=pl.lit(figure), published=pl.lit(_CORRELATIONS[figure]))
        .select(
            "figure",
            "benchmark",
            "judge_a",
            "judge_b",
            "published",
            "n_models",
            "pearson",
            "ci_low",
            "ci_high",
            *_MARKS,
        )
        for figure, source in sources.items()
    )
