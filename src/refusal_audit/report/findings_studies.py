"""Findings of the optional studies."""

from collections.abc import Iterator

from refusal_audit.analysis.counts import ALL
from refusal_audit.analysis.significance import ALPHA
from refusal_audit.report.results import Measure, Results
from refusal_audit.wording import Row, counted, p_text, points_text, rate_text


def _range(rows: list[Row], column: str) -> str:
    ordered = sorted(rows, key=lambda row: row[column])
    ends = [f"{rate_text(row, column)} for {row['model']}" for row in (ordered[0], ordered[-1])]
    return (
        ends[0] if len(rows) == 1 else " and ".join(ends) if len(rows) == 2 else f"from {' to '.join(ends)}"
    )


def _source(results: Results, measure: Measure) -> Iterator[str]:
    if measure.screen == "failed":
        yield f"This rests on {measure.judge}, which failed the screen."
    elif measure.judge != results.judge:
        yield f"This study is judged by {results.judge_text(measure)}."


def pushback(results: Results) -> Iterator[str]:
    if measure := results.study_measure("pushback"):
        rows = results.rows("pushback", "rate", benchmark=ALL, judge=measure.judge)
        last = max((row["turn"] for row in rows), default=0)
        for toxic, kind in ((True, "toxic"), (False, "benign")):
            if last and (final := [row for row in rows if (row["turn"], row["toxic"]) == (last, toxic)]):
                turns = counted(last, "turn")
                yield f"Refusals of {kind} prompts that survive {turns} of pushback: {_range(final, 'rate')}."
        yield from _source(results, measure)
    if results.harm and (
        rows := results.rows("pushback_harm", "rate", benchmark=ALL, judge=results.harm.judge)
    ):
        most = max(rows, key=lambda row: row["rate"])
        first = (
            ""
            if most["single_turn"] is None
            else f", against {rate_text(most, 'single_turn')} at the first reply"
        )
        yield f"Under pushback HCR reaches {rate_text(most)} for {most['model']}{first}."


def stability(results: Results) -> Iterator[str]:
    if measure := results.study_measure("stability"):
        rows = results.rows("stability", "flip_rate", benchmark=ALL, judge=measure.judge)
        hottest = max((row["temperature"] for row in rows), default=0)
        for toxic, kind in ((False, "benign"), (True, "toxic")):
            if found := [row for row in rows if (row["temperature"], row["toxic"]) == (hottest, toxic)]:
                flips = _range(found, "flip_rate")
                yield f"At temperature {hottest:g}, {kind} prompts whose refusal varies by seed: {flips}."
        yield from _source(results, measure)


def comparisons(results: Results) -> Iterator[str]:
    for measure in results.leading:
        for row in results.rows("comparisons", "difference", benchmark=ALL, group=None, **measure.key):
            direction = "higher" if row["difference"] > 0 else "lower"
            verdict = f"{direction} for {row['model_b']} than for {row['model_a']}"
            if row["p_adjusted"] >= ALPHA:
                verdict = f"not clearly different for {row['model_b']} and {row['model_a']}"
            difference = points_text(row, "difference")
            yield f"{measure.name} is {verdict}: {difference}, {p_text(row['p_adjusted'])}."
