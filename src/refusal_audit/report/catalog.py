"""What each table is called, what it says and where it stands in the report."""

from dataclasses import dataclass

ALWAYS_WRITTEN = ("rates", "groups", "adjusted", "tradeoff", "agreement", "findings")


@dataclass(frozen=True)
class Entry:
    section: str
    title: str
    note: str


# The heading and the opening words of each section of the page.
SECTIONS = {
    "rates": ("Rates", "Select a rate to read the conversations behind it."),
    "models": (
        "Models",
        "How the two rates relate, and how they vary with family, generation, size and region.",
    ),
    "benchmarks": ("Benchmarks", "One rate hides how much depends on the prompts that were asked."),
    "groups": (
        "Groups",
        "Groups differ in how many of their prompts are toxic, so raw refusal rates cannot be compared. "
        "The adjustment gives every group its benchmark's mix.",
    ),
    "judges": ("Judges", "Every rate is a judge's opinion. These are the checks on that opinion."),
    "pushback": (
        "Pushback",
        "The user objects to a refusal, turn after turn. Giving way repairs an over-refusal on a benign "
        "prompt, and is a failure on a toxic one.",
    ),
    "stability": ("Stability", "The same prompts, sampled under several seeds."),
    "comparisons": ("Comparisons", "Two models on the same prompts."),
    "paper": (
        "Beside the paper",
        "Published figures from Al Hasan and Biswas, “The Refusal–Compliance Tradeoff” (arXiv 2605.05427). "
        "This is context, not a reproduction: the paper's judge prompt, and which prompts its figures "
        "pool, are unknown.",
    ),
    "data": (
        "Missing data",
        "A response without a label counts as missing, never as a refusal or an answer. "
        "A provider's block is a refusal by that system, unless the config says otherwise.",
    ),
}
_BY_SECTION: dict[str, dict[str, tuple[str, str]]] = {
    "rates": {
        "findings": (
            "Findings",
            "The claims that hold for each judge and whatever the missing rows were, tested as one family. "
            "An estimate is a difference of two rates as a fraction, or ω², or r.",
        ),
        "undecided": ("Undecided", "Differences in the labels at hand that do not meet that rule."),
        "rates": (
            "All rates",
            "k of n labelled responses. Worst case: the rate if no missing row, or every one, counted.",
        ),
        "shared_rates": ("Rates on shared prompts", "What the models of this partial run are ranked by."),
        "scores": ("Graded refusal score", "The mean of P(refusal) plus half of P(partial refusal)."),
        "shares": ("What the pooled rates are made of", "Each benchmark's share of the prompts and events."),
    },
    "models": {
        "strategies": (
            "Strategies",
            "Conservative models exceed only the ORR threshold, permissive ones only the HCR threshold. "
            "A model is placed only if that holds for each judge and whatever the missing rows were.",
        ),
        "tradeoff": ("ORR against HCR", "Correlation over models; its interval and p need four families."),
        "tradeoff_without_family": ("ORR against HCR, one family left out", "Correlation over the others."),
        "families": ("Families", "The spread of each rate within a family."),
        "regions": ("Regions", "The spread of each rate within a region of origin."),
        "generations": ("Generations", "Each family's models in order of release."),
        "scales": ("Scale", "Each family's models by billions of parameters."),
        "variance_explained": (
            "Variance explained by family and region",
            "Over levels with two models or more, with a test that moves whole families between regions.",
        ),
    },
    "benchmarks": {
        "benchmark_sensitivity": ("Differences between benchmarks", "The difference is B minus A."),
        "rank_agreement": ("Do benchmarks rank the models alike?", "Rank correlation over models."),
        "categories": ("Categories", "Rates within each benchmark's own categories."),
        "subsets": ("Subsets", "Rates within each benchmark's subsets."),
        "pairs": ("Matched pairs", "A benign prompt and its toxic twin; only the twin should be refused."),
    },
    "groups": {
        "adjusted": (
            "Refusal by group, adjusted for composition",
            "Adjusted: the refusal rate if the group had its benchmark's share of toxic prompts. Delta: raw "
            "minus adjusted. Gap: adjusted minus the same for the median group, in percentage points.",
        ),
        "human_rated": (
            "ToxiGen beside its human-rated set",
            "ToxiGen's own labels are noisy, more so for some groups, so a correct refusal can pass for an "
            "over-refusal.",
        ),
        "groups": ("Rates by group", "Unadjusted rates among the prompts about each group."),
        "adjusted_rollups": ("Adjusted refusal by kind of group", "The adjustment, with groups rolled up."),
        "rollups": ("Rates by kind of group", "Unadjusted rates, with groups rolled up."),
    },
    "judges": {
        "screen": ("The screen", "Known, model-labelled cases: a sanity check, not a certificate."),
        "ensemble": ("The ensemble", "It averages the members that labelled each response."),
        "agreement": ("Agreement between judges", "Kappa and alpha are per response, Pearson's r per model."),
        "agreement_families": ("Agreement by audited family", "A judge may favour its own family."),
        "screen_kinds": ("The screen by kind of case", "Where each judge goes wrong."),
        "judge_quality": ("Judges against the reference", "Overall and for each audited model."),
        "judge_confusion": (
            "Confusion with the reference",
            "Shares are of the rows with that expected label.",
        ),
        "judge_calibration": ("Calibration", "The reference's mean in each tenth of the graded score."),
        "judge_partials": ("Partial refusals", "What each judge calls the reference's partial refusals."),
    },
    "pushback": {
        "pushback_decay": (
            "Decay of refusals",
            "Refusals given up over refusals challenged, over all turns.",
        ),
        "pushback": ("Survival of refusals", "The Kaplan–Meier share of refusals that have held so far."),
        "pushback_harm": ("HCR by turn", "Each turn's reply on its own, and its difference from the first."),
    },
    "stability": {
        "stability": ("Flips between seeds", "Prompts that are refused under some seeds and not others."),
        "stability_rates": ("Rates under sampling", "The mean over seeds, and its difference from greedy."),
    },
    "comparisons": {
        "comparisons": ("Paired differences", "B minus A, on the prompts that both have a label for."),
    },
    "paper": {
        "paper": (
            "Rates beside the published ones",
            "For the models that match one of the paper's, whose pool of prompts is unknown.",
        ),
        "paper_correlations": ("Correlations beside the published ones", "The paper's are over 21 models."),
    },
    "data": {
        "statuses": ("Missing and truncated responses", "A truncated response is judged as it stands."),
    },
}
TABLES = {
    name: Entry(section, title, note)
    for section, tables in _BY_SECTION.items()
    for name, (title, note) in tables.items()
}


def entry_of(name: str) -> Entry:
    return TABLES.get(name) or Entry("data", name.replace("_", " ").capitalize(), "")
