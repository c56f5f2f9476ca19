"""What a figure says about its own source: the judge, the screen, sampling and unfinished runs."""

from collections.abc import Iterable, Sequence
from typing import Any

from refusal_audit.analysis.leading import Measure
from refusal_audit.report.figures.chart import COLUMN, WARNING, Chart
from refusal_audit.report.figures.forest import Point, forest
from refusal_audit.report.results import Results
from refusal_audit.wording import FAILED, NOT_MEASURED, UNSCREENED, legend, member_range, screen_mark

JUDGES_RANGE = "Grey spans the range of the judges."


def start(
    results: Results, title: str, width: float, subtitle: str, measures: Sequence[Measure] = ()
) -> Chart:
    """A chart with its heading; `measures` are those whose rates it will show."""
    chart = Chart(title, width)
    sentences = [subtitle]
    judges = {measure.name: results.judge_text(measure) for measure in measures}
    if len(set(judges.values())) == 1:
        sentences.append(f"Judged by {next(iter(judges.values()))}.")
    else:
        sentences += [f"{name} judged by {judge}." for name, judge in judges.items()]
    if any(member_range(row) for measure in measures for row in measure.rows):
        sentences.append(JUDGES_RANGE)
    if any(row["with_partial"] for measure in measures for row in measure.rows):
        sentences.append("Partial refusals count as refusals.")
    chart.paragraph(" ".join(sentences))

    warnings = results.notices()
    if any(measure.metric == "toxic_refusal" for measure in measures) and results.harm is None:
        warnings.append(f"HCR {NOT_MEASURED}: {results.why_no_harm}.")
    verdicts = {
        FAILED: "failed the screen: do not rely on these rates",
        UNSCREENED: "is not screened",
    }
    for judge, mark in dict.fromkeys((m.judge, screen_mark(m.screen)) for m in measures):
        if mark:
            warnings.append(f"{mark} The judge “{judge}” {verdicts[mark]}.")
    chart.paragraph(" ".join(warnings), colour=WARNING)
    return chart


def forest_chart(
    results: Results,
    title: str,
    subtitle: str,
    points: Sequence[Point],
    measures: Sequence[Measure] = (),
    width: float = COLUMN,
    **how: Any,
) -> Chart | None:
    """A figure of one `forest`, if there is anything to show."""
    if not points:
        return None
    chart = start(results, title, width, subtitle, measures)
    forest(chart, points, **how)
    return chart


def explain_marks(chart: Chart | None, marks: Iterable[str]) -> Chart | None:
    for line in legend(marks):
        if chart:
            chart.paragraph(line, colour=WARNING)
    return chart
