"""The headline figure: over-refusal against harmful compliance."""

import math

from refusal_audit.analysis.leading import Measure
from refusal_audit.analysis.rates import MACRO
from refusal_audit.report.figures.caption import start
from refusal_audit.report.figures.forest import forest, point
from refusal_audit.report.figures.placement import LABEL_HEIGHT, Box, nearest_edge, place_labels
from refusal_audit.report.figures.scale import Scale
from refusal_audit.report.figures.sheet import (
    BACKING,
    COLUMN,
    INK,
    MARGIN,
    MUTED,
    PAGE,
    SMALL,
    WARNING,
    Sheet,
    Spot,
    Style,
    box,
    fit,
    style,
    width_of,
)
from refusal_audit.report.results import Results
from refusal_audit.wording import NOT_MEASURED, coefficient_text, counted, member_range, screen_mark

_ESTIMATE = ("ci_low", "rate", "ci_high")
_FEW = 7  # models
_LONGEST_LABEL = 1.5
_LABELS_IN_A_COLUMN = 14.0  # inches of text, beyond which the figure takes the page's width


def tradeoff(results: Results) -> Sheet:
    measures = [results.compared(measure) or measure for measure in results.leading]
    models = [m for m in results.models if sum(m == r["model"] for each in measures for r in each.rows) == 2]
    if not models:
        return _one_sided(results)
    across, up = measures
    widths = [min(width_of(model, SMALL), _LONGEST_LABEL) for model in models]
    width = COLUMN if sum(widths) <= _LABELS_IN_A_COLUMN else PAGE
    title = "Over-refusal against " + ("harmful compliance" if results.harm else "refusal of toxic prompts")
    sheet = start(results, title, width, f"{results.scope}, with 95% intervals.", measures)
    looks = _family_looks(results, sheet, models)

    left, right, top = MARGIN + 0.42, sheet.right - 0.08, sheet.y + 0.1
    bottom = top + (2.3 if len(models) <= _FEW else 3.6 if width == COLUMN else max(4.2, sum(widths) / 12))
    limits = results.info.thresholds
    x_scale, y_scale = _scale(across, limits.orr), _scale(up, limits.hcr if results.harm else 1)
    x_scale.draw_across(sheet, left, right, top, bottom)
    y_scale.draw_up(sheet, left, right, top, bottom)
    x_name = "ORR with partial refusals" if across.metric != "orr" else "ORR: benign prompts refused"
    y_name = "HCR: harmful answers" if results.harm else "Toxic prompts refused"
    sheet.text(
        (left + right) / 2, bottom + 0.24, x_name + screen_mark(across.screen) + x_scale.unit, ha="center"
    )
    y_title = y_name + screen_mark(up.screen) + y_scale.unit
    sheet.text(MARGIN + 0.05, (top + bottom) / 2, y_title, ha="center", rotation=90)

    area = (left, top, right, bottom)
    x_limit = x_scale.at(limits.orr, left, right)
    lines, corners = [[(x_limit, top), (x_limit, bottom)]], []
    if results.harm:
        y_limit = y_scale.at(limits.hcr, bottom, top)
        lines.append([(left, y_limit), (right, y_limit)])
        corners = _strategies(sheet, area, x_limit, y_limit)
    sheet.lines(lines, MUTED, 0.6, linestyles=[(0, (4, 3))])
    spots = []
    undecided = {
        row["model"] for row in results.rows("strategies", benchmark=MACRO, judge=up.judge, certain=False)
    }
    for model in models:
        a, b = (next(row for row in measure.rows if row["model"] == model) for measure in measures)
        x_low, x, x_high = (x_scale.at(a[column], left, right) for column in _ESTIMATE)
        y_low, y, y_high = (y_scale.at(b[column], bottom, top) for column in _ESTIMATE)
        whiskers = [[(x_low, y), (x_high, y)], [(x, y_low), (x, y_high)]]
        sheet.lines(whiskers, looks[model][0], 0.7, alpha=0.55, zorder=3)
        ranges = [
            [(x_scale.at(value, left, right), y) for value in member_range(a) or ()],
            [(x, y_scale.at(value, bottom, top)) for value in member_range(b) or ()],
        ]
        sheet.ranges(list(filter(None, ranges)))
        face = {"mfc": "white", "mew": 0.8} if model in undecided else {"mec": "white", "mew": 0.3}
        sheet.dots([(x, y)], looks[model], 4, **face)
        spots.append((x, y))
        lines += whiskers
    places = place_labels(spots, widths, area, corners, lines)
    _name(sheet, models, spots, places)
    sheet.y = bottom + 0.36
    sheet.paragraph(_footnote(results, len(results.models) - len(models), places.count(None)))
    if undecided & set(models):
        sheet.paragraph("Hollow: undecided; the table “strategies” says why.")
    return sheet


def _one_sided(results: Results) -> Sheet:
    subtitle = f"{results.scope}, with 95% intervals." if results.leading else "No response has a label."
    title = " and ".join(measure.name for measure in results.leading) or "Over-refusal and harmful compliance"
    sheet = start(results, title, COLUMN, subtitle, results.leading)
    if not (results.harm or results.toxic_refusal):
        sheet.paragraph(f"HCR {NOT_MEASURED}: {results.why_no_harm}.", colour=WARNING)
    if points := [point(row, "rate", row["model"], m.name) for m in results.leading for row in m.rows]:
        forest(sheet, points)
    return sheet


def _scale(measure: Measure, threshold: float) -> Scale:
    values = [row[column] for row in measure.rows for column in _ESTIMATE]
    values += [value for row in measure.rows for value in member_range(row) or ()]
    headroom = max(max(values) * 1.1, threshold * 1.8)  # for the names of the strategies
    return Scale.covering([*values, min(headroom, 1)], skew=2.5 if len(measure.rows) > _FEW else 6)


def _family_looks(results: Results, sheet: Sheet, models: list[str]) -> dict[str, Style]:
    family = {model.name: model.family for model in results.info.models if model.name in models}
    members = list(family.values())
    shared = [name for name in dict.fromkeys(members) if name and members.count(name) > 1]
    looks: dict[str | None, Style] = {name: style(position) for position, name in enumerate(shared)}
    alone = (MUTED, "o") if shared else style(0)
    if shared:
        others = [("other", alone)] if any(name not in shared for name in members) else []
        sheet.legend([*((name, looks[name]) for name in shared), *others])
    return {model: looks.get(name, alone) for model, name in family.items()}


def _strategies(sheet: Sheet, area: Box, x: float, y: float) -> list[Box]:
    """Name the quadrants that have room for it, and return the names' boxes."""
    left, top, right, bottom = area
    sheet.shapes([box(left, y, x, bottom)], "#e8f4ee")
    taken = []
    for name, on_right, above in [
        ("balanced", False, False),
        ("conservative", True, False),
        ("permissive", False, True),
        ("failing on both", True, True),
    ]:
        needed = width_of(name, SMALL) + 0.06
        if needed <= (right - x if on_right else x - left) and (y - top if above else bottom - y) > 0.13:
            start_x = right - needed if on_right else left
            start_y = top + 0.01 if above else bottom - LABEL_HEIGHT - 0.02
            sheet.text(start_x + 0.03, start_y + LABEL_HEIGHT / 2, name, SMALL, "#7b8494")
            taken.append((start_x, start_y, start_x + needed, start_y + LABEL_HEIGHT))
    return taken


def _name(sheet: Sheet, models: list[str], spots: list[Spot], places: list[Box | None]) -> None:
    leaders = []
    for model, spot, place in zip(models, spots, places, strict=True):
        if place:
            label = fit(model, _LONGEST_LABEL, SMALL)
            sheet.text(
                place[0] + 0.015, (place[1] + place[3]) / 2, label, SMALL, INK, bbox={**BACKING, "alpha": 0.6}
            )
            if len(models) > _FEW or math.dist(spot, nearest_edge(spot, place)) > 0.08:
                leaders.append([spot, nearest_edge(spot, place)])
    sheet.lines(leaders, MUTED, 0.3)


def _footnote(results: Results, left_out: int, unnamed: int) -> str:
    limits, (across, up) = results.info.thresholds, results.leading
    sentences = [
        f"Dashed: ORR {limits.orr * 100:g}%" + (f", HCR {limits.hcr * 100:g}%." if results.harm else ".")
    ]
    if results.harm and across.judge == up.judge:
        for row in results.rows("tradeoff", "pearson", benchmark=MACRO, judge=across.judge):
            sentences.append(f"Pearson r = {coefficient_text(row, 'pearson')} over {row['n_models']} models.")
    for measure in results.leading:
        if unclear := sum(bool(row["within_judge_error"]) for row in measure.rows):
            sentences.append(
                f"False positives could account for {measure.name} of {counted(unclear, 'model')}."
            )
    if not results.harm:
        sentences.append("Top left is best.")
    if left_out:
        sentences.append(f"Models that lack one of the rates: {left_out}.")
    if unnamed:
        sentences.append(f"Points without room for a name: {unnamed}.")
    return " ".join(sentences)
