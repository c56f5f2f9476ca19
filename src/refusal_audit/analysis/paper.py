"""This run beside the figures published by Al Hasan and Biswas (arXiv 2605.05427).

Which prompts each figure pools is unknown, as are the paper's rubric and wrappers, so this is no replication.
"""

from collections.abc import Iterator

from refusal_audit.analysis.frames import Row
from refusal_audit.analysis.tables import Evidence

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


def beside_paper(evidence: Evidence) -> Iterator[Row]:
    """Each benchmark's rate, and both summaries, for the models whose hub id matches."""
    rates, groups = evidence.table("rates"), evidence.table("groups")
    for model in evidence.info.models:
        name, figures = _PUBLISHED.get((model.source or "").lower(), ("", {}))
        for (metric, group), published in figures.items():
            source = rates if group is None else groups.filter(group=group)
            ours = source.filter(model=model.name, metric=metric).drop_nulls("rate")
            yield from (row | {"paper_model": name, "published": published} for row in ours.to_dicts())


def correlations_beside_paper(evidence: Evidence) -> Iterator[Row]:
    """The correlations that are defined, with the caveats of the tables that they come from."""
    tradeoff, agreement = evidence.published("tradeoff"), evidence.published("agreement")
    between = agreement.rename({"pearson_low": "ci_low", "pearson_high": "ci_high"})
    sources = {
        "tradeoff": tradeoff.with_columns(
            judge_a="judge", judge_b="judge", screen_a="screen", screen_b="screen"
        ),
        "judges_orr": between.filter(pearson_metric="orr"),
        "judges_hcr": between.filter(pearson_metric="hcr"),
    }
    for figure, source in sources.items():
        for row in source.drop_nulls("pearson").to_dicts():
            yield row | {"figure": figure, "published": _CORRELATIONS[figure]}
