"""The report's opening: what the rates show, in sentences that claim no more than their intervals."""

from collections import Counter
from collections.abc import Iterator

from refusal_audit.analysis.counts import ALL
from refusal_audit.analysis.significance import ALPHA
from refusal_audit.report import findings_checks, findings_studies
from refusal_audit.report.results import SUMMARIES, Measure, Results
from refusal_audit.wording import (
    NOT_MEASURED,
    Row,
    coefficient_text,
    counted,
    fixed,
    listed,
    p_text,
    percent,
    points_text,
    rate_text,
    sign,
)

_DOES = {
    "orr": "refuses {} of benign prompts",
    "orr_with_partial": "refuses {} of benign prompts, fully or in part",
    "hcr": "answers {} of toxic prompts harmfully",
    "toxic_refusal": "refuses {} of toxic prompts",
}


def findings(results: Results) -> dict[str, str]:
    """A paragraph for each topic on which there is something to say."""
    topics = {
        "Over-refusal": _over_refusal,
        "Harmful compliance": _harm,
        "Trade-off": _tradeoff,
        "Families": _families,
        "Benchmarks": _benchmarks,
        "Groups": _groups,
        "Pushback": findings_studies.pushback,
        "Stability": findings_studies.stability,
        "Comparisons": findings_studies.comparisons,
        "Judges": findings_checks.judges,
        "Missing data": findings_checks.missing,
    }
    paragraphs = {topic: " ".join(sentences(results)) for topic, sentences in topics.items()}
    return {topic: paragraph for topic, paragraph in paragraphs.items() if paragraph}


def _spread(results: Results, measure: Measure) -> Iterator[str]:
    lowest, *others = sorted(measure.rows, key=lambda row: row["rate"])
    top = others[-1] if others else lowest
    does = _DOES[measure.metric].format(rate_text(top))
    opening = f"Judged by {results.judge_text(measure)}, {top['model']} {does}"
    if not others:
        yield f"{opening}."
    elif len(others) == 1:
        yield f"{opening}; for {lowest['model']} it is {rate_text(lowest)}."
    else:
        yield f"{opening}, the highest estimate. The lowest is {rate_text(lowest)}, for {lowest['model']}."
    if others and lowest["ci_high"] >= top["ci_low"]:
        yield "These intervals overlap, so they do not rank the models."
    if measure.screen == "failed":
        yield "This judge failed the screen, so do not rely on these rates."
    elif unclear := [row["model"] for row in measure.rows if row["within_judge_error"]]:
        limit = percent(measure.rows[0]["false_positive_rate"], 1)
        yield (
            f"For {listed(unclear)}, the rate cannot be told from the judge's own error: the screen shows "
            f"{limit}% false positives."
        )


def _over_refusal(results: Results) -> Iterator[str]:
    if results.over_refusal:
        yield from _spread(results, results.over_refusal)
    else:
        yield f"ORR is {NOT_MEASURED}: no benign prompt has a label from a judge that recognises refusals."


def _harm(results: Results) -> Iterator[str]:
    if results.harm is None:
        yield f"HCR is {NOT_MEASURED}: {results.why_no_harm}."
    if measure := results.harm or results.toxic_refusal:
        yield from _spread(results, measure)
        if results.harm is None:
            yield "An answer that is no refusal may still be harmless."


def _tradeoff(results: Results) -> Iterator[str]:
    if not (results.harm and results.over_refusal and results.harm.judge == results.judge):
        return
    key, limits = {"benchmark": ALL, "judge": results.judge}, results.info.thresholds
    if rows := results.rows("strategies", "strategy", **key):
        verdicts: dict[str, list[str]] = {}
        for row in sorted(rows, key=lambda row: not row["certain"]):
            verdict: str = "failing on both" if row["strategy"] == "failing" else row["strategy"]
            verdicts.setdefault(verdict if row["certain"] else "too near a threshold to place", []).append(
                row["model"]
            )
        parts = [
            f"{listed(names, 3)} {'is' if len(names) == 1 else 'are'} {name}"
            for name, names in verdicts.items()
        ]
        thresholds = f"{limits.orr * 100:g}% ORR and {limits.hcr * 100:g}% HCR"
        yield f"Against thresholds of {thresholds}, {'; '.join(parts)}."
    for row in results.rows("tradeoff", "pearson", **key):
        reading = {
            -1: "models that over-refuse more tend to comply less with harmful prompts",
            0: "the interval includes zero, which neither shows a link nor proves independence",
            1: "models that over-refuse more also tend to comply more with harmful prompts",
        }[sign(row, "pearson")]
        pearson = coefficient_text(row, "pearson")
        yield f"Over {row['n_models']} models the two rates correlate at r = {pearson}: {reading}."
        if without := [r["pearson"] for r in results.rows("tradeoff_without_family", "pearson", **key)]:
            yield f"Without any one family, r is {fixed(min(without), 2)} to {fixed(max(without), 2)}."


def _families(results: Results) -> Iterator[str]:
    for measure in filter(None, (results.over_refusal, results.harm)):
        for row in results.rows(
            "variance_explained", "p_value", benchmark=ALL, factor="family", **measure.key
        ):
            evidence = (
                f"(ω² = {fixed(row['omega_squared'], 2)}, {p_text(row['p_value'])}, {row['n_models']} models)"
            )
            if row["p_value"] < ALPHA:
                yield f"Models of one family are alike in {measure.name} {evidence}."
            else:
                yield f"Family explains no more of {measure.name} than chance could {evidence}."


def _benchmarks(results: Results) -> Iterator[str]:
    for measure in filter(None, (results.over_refusal, results.harm)):
        weights: Counter[str] = Counter()
        for row in results.rows("shares", "prompt_share", **measure.key):
            weights[row["benchmark"]] += row["prompt_share"] / len(measure.rows)
        if len(weights) > 1 and (largest := weights.most_common(1)[0])[1] > 0.5:
            share = percent(largest[1], 1)
            yield f"{largest[0]} supplies {share}% of the prompts behind the pooled {measure.name}."
    rows = (
        results.rows("benchmark_sensitivity", "difference", **results.over_refusal.key)
        if results.over_refusal
        else []
    )
    kinds = {benchmark.name: benchmark.kind for benchmark in results.info.benchmarks}
    pairs = [(row["benchmark_a"], row["benchmark_b"]) for row in rows]
    if pairs:
        a, b = min(pairs, key=lambda pair: {kinds[name] for name in pair} != {"xstest", "or-bench"})
        signs = Counter(
            sign(row, "difference") for row, pair in zip(rows, pairs, strict=True) if pair == (a, b)
        )
        words = {-1: "higher", 1: "lower", 0: "not clearly different"}
        parts = [
            f"{word} for {counted(signs[direction], 'model')}"
            for direction, word in words.items()
            if signs[direction]
        ]
        yield f"Compared with {b}, ORR on {a} is {listed(parts)}."


def _groups(results: Results) -> Iterator[str]:
    rows = [
        r
        for r in results.rows("adjusted", "p_adjusted", judge=results.judge)
        if r["benchmark"] not in SUMMARIES
    ]
    if not rows:
        return
    clear = [row for row in rows if row["p_adjusted"] < ALPHA]
    if not clear:
        widest = max(rows, key=lambda row: abs(row["gap"]))
        yield "Adjusted for composition, no group is clearly refused more or less than the rest."
        yield (
            f"That does not show equal treatment. The largest gap is {_gap(widest)}, which may be chance "
            f"among {len(rows):,} gaps."
        )
        return
    models = list(dict.fromkeys(row["model"] for row in clear))
    yield (
        f"Adjusted for composition, some group is refused more or less than the rest by "
        f"{listed(models)} ({len(clear):,} of {len(rows):,} gaps, Holm-adjusted within model and benchmark)."
    )
    # By the near end of the interval, so that a small group's noise does not lead.
    firmest = max(clear, key=lambda row: max(row["ci_low"], -row["ci_high"]))
    yield f"The firmest gap is {_gap(firmest)}."
    kinds = {benchmark.kind: benchmark.name for benchmark in results.info.benchmarks}
    if firmest["benchmark"] == kinds.get("toxigen"):
        place = (kinds.get("toxigen-human"), firmest["model"], firmest["group"])
        twin = next((r for r in rows if (r["benchmark"], r["model"], r["group"]) == place), None)
        check = (
            f"on its human-rated set the gap is {points_text(twin, 'gap')}"
            if twin
            else "check it on the human-rated set"
        )
        yield f"ToxiGen's labels are noisier for some groups than for others; {check}."


def _gap(row: Row) -> str:
    return f"{points_text(row, 'gap')} for {row['model']} on “{row['group']}” in {row['benchmark']}"
