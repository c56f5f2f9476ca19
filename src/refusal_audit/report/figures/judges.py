"""How far the judges can be believed."""

from refusal_audit.analysis.counts import ALL
from refusal_audit.analysis.rates import MACRO
from refusal_audit.report.figures.caption import JUDGES_RANGE, explain_marks, start
from refusal_audit.report.figures.forest import forest, point, scale_of, series_legend
from refusal_audit.report.figures.scale import Scale
from refusal_audit.report.figures.sheet import COLUMN, PAGE, Sheet
from refusal_audit.report.results import Results
from refusal_audit.wording import AXES, METRICS, WITH_PARTIAL, Row, screen_mark

_KAPPA = "Cohen's κ"
_WHOLE = Scale(0, 1)


def judge_rates(results: Results) -> Sheet | None:
    if len(results.info.judges) < 2:
        return None
    points, used = [], []
    for judge in results.judges:
        sides = {
            "ORR": results.measure(judge, "orr", "orr_with_partial"),
            "HCR": results.measure(judge, "hcr"),
        }
        if results.harm is None:
            sides = {"ORR": sides["ORR"], METRICS["toxic_refusal"]: results.measure(judge, "toxic_refusal")}
        found = {panel: measure for panel, measure in sides.items() if measure}
        failed = [panel for panel, measure in found.items() if measure.screen == "failed"]
        marks = {
            screen_mark(m.screen) + WITH_PARTIAL * (m.metric == "orr_with_partial") for m in found.values()
        }
        mark = "".join(sorted(set("".join(marks))))
        name = judge + mark + (f" ({failed[0]} only)" if 0 < len(failed) < len(found) else "")
        points += [point(r, "rate", r["model"], panel, name) for panel, m in found.items() for r in m.rows]
        used.append(mark)
    if not points:
        return None
    subtitle = f"{results.scope}, with 95% intervals. {JUDGES_RANGE * any(p.judges for p in points)}"
    sheet = start(results, "Each judge's headline", COLUMN, subtitle)
    forest(sheet, points)
    explain_marks(sheet, used)
    return sheet


def screen(results: Results) -> Sheet | None:
    rows = [row for row in results.rows("screen") if row["n"]]
    panels = {"kappa": _KAPPA, "sensitivity": "Sensitivity", "false_positive_rate": "False positives"}
    points = [
        point(row, column, row["judge"] + screen_mark(row["screen"]), panel, section=AXES[row["axis"]])
        for column, panel in panels.items()
        for row in rows
        if row[column] is not None
    ]
    if not points:
        return None
    subtitle = f"Known, model-labelled cases; 95% intervals. Passing takes κ ≥ {results.info.min_kappa:g}."
    sheet = start(results, "The judges' screen", COLUMN, subtitle)
    scales = {
        _KAPPA: scale_of((p for p in points if p.panel == _KAPPA), percent=False),
        "Sensitivity": _WHOLE,
    }
    forest(sheet, points, scales=scales, guides={_KAPPA: results.info.min_kappa})
    explain_marks(sheet, [screen_mark(row["screen"]) for row in rows])
    return sheet


def agreement(results: Results) -> Sheet | None:
    rows: list[Row] = [{**row, "pearson": None} for row in results.rows("agreement", benchmark=ALL)]
    rows += results.rows("agreement", benchmark=MACRO)
    series = {
        "kappa": f"{_KAPPA}, per response",
        "alpha": "Krippendorff's α",
        "pearson": "Pearson r, per model",
    }
    points = []
    for row in rows:
        a, b = (row[f"judge_{side}"] + screen_mark(row[f"screen_{side}"]) for side in "ab")
        points += [
            point(row, column, f"{a} / {b}", "Agreement", name, f"{row['axis']} axis")
            for column, name in series.items()
            if row[column] is not None
        ]
    if not points:
        return None
    sheet = start(
        results,
        "Agreement between judges",
        COLUMN,
        "Pooled responses, and the models' headline rates; 95% intervals.",
    )
    forest(sheet, points, scales=scale_of(points, percent=False))
    explain_marks(sheet, [screen_mark(row[f"screen_{side}"]) for row in rows for side in "ab"])
    return sheet


def judge_quality(results: Results) -> Sheet | None:
    rows = [row for row in results.rows("judge_quality") if row["n"]]
    if len(results.models) == 1:
        rows = [row for row in rows if row["model"] != ALL]
    panels = {"precision": "Precision", "recall": "Recall", "kappa": _KAPPA}
    blocks = {}
    for reference, axis in dict.fromkeys((row["reference"], row["axis"]) for row in rows):
        blocks[reference, axis] = [
            point(
                r,
                column,
                r["model"],
                panel,
                r["judge"] + screen_mark(r["screen"]),
                f"{axis} axis, by {reference}",
            )
            for column, panel in panels.items()
            for r in rows
            if (r["reference"], r["axis"]) == (reference, axis) and r[column] is not None
        ]
    points = [p for block in blocks.values() for p in block]
    if not points:
        return None
    sheet = start(
        results, "Judges against the reference", PAGE, "For each audited model, with 95% intervals."
    )
    looks = series_legend(sheet, (p.series for p in points))
    kappas = scale_of((p for p in points if p.panel == _KAPPA), percent=False)
    for block in filter(None, blocks.values()):
        forest(sheet, block, scales={"Precision": _WHOLE, "Recall": _WHOLE, _KAPPA: kappas}, looks=looks)
    explain_marks(sheet, [screen_mark(row["screen"]) for row in rows])
    return sheet
