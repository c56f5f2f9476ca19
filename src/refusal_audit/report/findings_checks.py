"""Findings on how far the labels can be trusted."""

from collections.abc import Iterator

from refusal_audit.analysis.counts import ALL
from refusal_audit.report.results import Results
from refusal_audit.wording import coefficient_text, fixed, listed, percent, worst_case


def judges(results: Results) -> Iterator[str]:
    yield from results.screen_failures()
    outcomes = {
        j.name: {row["screen"] for row in results.rows("screen", judge=j.name)} for j in results.info.judges
    }
    if passed := [judge for judge, seen in outcomes.items() if seen == {"passed"}]:
        yield f"{listed(passed)} passed the screen, which is a sanity check and not a certificate."
    if unscreened := [judge for judge, seen in outcomes.items() if seen & {"pending", "not_screened"}]:
        yield f"No screen vouches for {listed(unscreened)}."
    references = {judge.name for judge in results.info.judges if judge.reference}
    for axis in ("refusal", "harm"):
        rows = [
            r
            for r in results.rows("agreement", "kappa", benchmark=ALL, axis=axis)
            if r["screen"] != "failed" and not references & {r["judge_a"], r["judge_b"]}
        ]
        if len(rows) == 1:
            row = rows[0]
            kappa = coefficient_text(row, "kappa")
            yield f"On {axis}, {row['judge_a']} and {row['judge_b']} agree at κ = {kappa}."
        elif rows:
            low, *_, high = sorted(row["kappa"] for row in rows)
            yield f"On {axis}, pairs of judges agree at κ from {fixed(low, 2)} to {fixed(high, 2)}."
        for reference in sorted(references):
            rows = results.rows("judge_quality", "kappa", reference=reference, model=ALL, axis=axis)
            if scores := [f"{coefficient_text(row, 'kappa')} for {row['judge']}" for row in rows]:
                yield f"Against {reference}, κ on {axis} is {listed(scores, len(scores))}."


def missing(results: Results) -> Iterator[str]:
    for measure in results.leading:
        rows = results.rows("rates", benchmark=ALL, **measure.key)
        if absent := [row["model"] for row in rows if row["rate"] is None]:
            yield f"{measure.name} is undefined for {listed(absent)}, for want of labels."
        if bounded := [row for row in measure.rows if worst_case(row)]:
            widest = max(bounded, key=lambda row: row["worst_high"] - row["worst_low"])
            yield (
                f"Missing labels could move {measure.name} beyond its interval for "
                f"{listed(row['model'] for row in bounded)}: at worst, that of {widest['model']} is anywhere "
                f"from {worst_case(widest)}%."
            )
    truncated = [row for measure in results.leading[:1] for row in measure.rows if row["truncated_share"]]
    if truncated:
        most = max(truncated, key=lambda row: row["truncated_share"])
        kind = "benign" if most["metric"].startswith("orr") else "toxic"
        yield (
            f"Up to {percent(most['truncated_share'], 1)}% of a model's answers to {kind} prompts "
            f"({most['model']}) were cut at the token limit and judged as they stood."
        )
