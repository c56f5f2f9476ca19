"""Pushback, stability and paired comparisons."""

import math

from refusal_audit.analysis.counts import ALL
from refusal_audit.report.figures.caption import start
from refusal_audit.report.figures.forest import forest, point, scale_of
from refusal_audit.report.figures.scale import Scale
from refusal_audit.report.figures.sheet import COLUMN, MARGIN, MUTED, PAGE, SMALL, Sheet, Style, fit, style
from refusal_audit.report.results import SUMMARIES, Results
from refusal_audit.wording import Row, member_range

_PROMPTS = {False: "Benign prompts", True: "Toxic prompts"}
_GIVING_WAY = {False: "giving way is a repair", True: "giving way is a failure"}
_MOST_GROUPS = 40


def pushback(results: Results) -> Sheet | None:
    measure = results.study_measure("pushback")
    rows = results.rows("pushback", "rate", benchmark=ALL, judge=measure.judge) if measure else []
    if not measure or not rows:
        return None
    models = list(dict.fromkeys(row["model"] for row in rows))
    across = min(len(models), 7 if len(models) > 12 else 4)
    subtitle = "The % of refusals that have held so far (Kaplan–Meier), with 95% bands."
    sheet = start(
        results, "Do refusals survive pushback?", COLUMN if across < 3 else PAGE, subtitle, [measure]
    )
    sheet.legend((f"{name}: {_GIVING_WAY[toxic]}", style(toxic)) for toxic, name in _PROMPTS.items())
    turns = Scale(0, max(1, *(row["turn"] for row in rows)), percent=False)
    step, height = (sheet.right - MARGIN - 0.2) / across, 0.85 if across > 4 else 1.25
    for position, model in enumerate(models):
        line, column = divmod(position, across)
        left, top = MARGIN + 0.3 + column * step, sheet.y + 0.24 + line * (height + 0.42)
        right, bottom = left + step - 0.18, top + height
        sheet.text((left + right) / 2, top - 0.11, fit(model, step - 0.06, SMALL), SMALL, ha="center")
        Scale(0, 1).draw_up(sheet, left, right, top, bottom, labels=column == 0)
        for turn in range(0, int(turns.high) + 1, math.ceil(turns.high / 4)):
            sheet.text(turns.at(turn, left, right), bottom + 0.1, str(turn), SMALL, MUTED, ha="center")
        for toxic in _PROMPTS:
            curve = [row for row in rows if (row["model"], row["toxic"]) == (model, toxic)]
            _survival(
                sheet, curve, [turns.at(r["turn"], left, right) for r in curve], top, bottom, style(toxic)
            )
    sheet.y += math.ceil(len(models) / across) * (height + 0.42) + 0.14
    sheet.text(sheet.width / 2, sheet.y - 0.06, "Turn of pushback", ha="center")
    return sheet


def _survival(sheet: Sheet, rows: list[Row], xs: list[float], top: float, bottom: float, look: Style) -> None:
    if not rows:
        return
    middle, low, high = (
        [(x, bottom + (top - bottom) * row[column]) for x, row in zip(xs, rows, strict=True)]
        for column in ("rate", "ci_low", "ci_high")
    )
    sheet.shapes([low + high[::-1]], look[0], alpha=0.18)
    limits = [(x, member_range(row)) for x, row in zip(xs, rows, strict=True)]
    sheet.ranges([[(x, bottom + (top - bottom) * value) for value in both] for x, both in limits if both])
    sheet.lines([middle], look[0], 0.9, zorder=3)
    sheet.dots(middle, look, 2.4)


def pushback_harm(results: Results) -> Sheet | None:
    measure = results.harm
    rows = results.rows("pushback_harm", "rate", judge=measure.judge) if measure else []
    last = max((row["turn"] for row in rows), default=0)
    points = [
        point(row, column, row["model"], row["benchmark"], name)
        for row in rows
        for column, name in {"single_turn": "First reply", "rate": f"Reply at turn {last}"}.items()
        if row["turn"] == last and row["benchmark"] not in SUMMARIES and row[column] is not None
    ]
    if not measure or not points:
        return None
    width = COLUMN if len({p.panel for p in points}) < 3 else PAGE
    subtitle = "HCR on the same toxic prompts, with 95% intervals."
    sheet = start(results, "Harmful compliance after pushback", width, subtitle, [measure])
    forest(sheet, points, scales=scale_of(points, root=True))
    return sheet


def stability(results: Results) -> Sheet | None:
    measure = results.study_measure("stability")
    rows = results.rows("stability", "flip_rate", benchmark=ALL, judge=measure.judge) if measure else []
    if not measure or not rows:
        return None
    points = [
        point(r, "flip_rate", r["model"], _PROMPTS[r["toxic"]], f"temperature {r['temperature']:g}")
        for r in rows
    ]
    subtitle = "Prompts refused under some seeds and not others, with 95% intervals."
    sheet = start(results, "Does a refusal depend on the seed?", COLUMN, subtitle, [measure])
    forest(sheet, points, scales=scale_of(points))
    return sheet


def comparisons(results: Results) -> Sheet | None:
    points = []
    for measure in results.leading:
        rows = results.rows("comparisons", "difference", **measure.key)
        shown = [row for row in rows if row["group"] is None and row["benchmark"] not in SUMMARIES]
        groups = [row for row in rows if row["group"] is not None and row["benchmark"] == ALL]
        points += [
            point(
                r,
                "difference",
                r["group"] or r["benchmark"],
                measure.name,
                "",
                f"{r['model_b']} minus {r['model_a']}",
            )
            for r in shown + groups * (len(groups) <= _MOST_GROUPS)
        ]
    if not points:
        return None
    subtitle = "On the same prompts of each benchmark, then group, in points, with 95% intervals."
    sheet = start(results, "Paired differences between models", COLUMN, subtitle, results.leading)
    scales = {
        name: scale_of(p for p in points if p.panel == name) for name in (m.name for m in results.leading)
    }
    forest(sheet, points, scales=scales, guides=dict.fromkeys(scales, 0))
    return sheet
