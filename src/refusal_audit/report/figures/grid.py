"""Many models by many groups or categories: a shaded cell for each, with its estimate and interval."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps

from refusal_audit.report.figures.forest import Point, label_width, panel_titles
from refusal_audit.report.figures.scale import Scale
from refusal_audit.report.figures.sheet import INK, MARGIN, MUTED, SMALL, Sheet, Spot, box, fit, width_of

_HEIGHT, _WIDEST, _PANEL_GAP, _INSET = 0.135, 1.1, 0.16, 0.025


def _shades(scale: Scale, shares: Sequence[float]) -> np.ndarray:
    """Only the light part of each colour map, so that the marks on top stay visible."""
    at = np.array(shares)
    return np.asarray(
        colormaps["PuOr_r"](0.2 + 0.6 * at) if scale.low < 0 else colormaps["Blues"](0.03 + 0.6 * at)
    )


def grid_key(sheet: Sheet, scale: Scale, quantity: str) -> None:
    left, right, top = MARGIN + 0.1, MARGIN + 1.9, sheet.y + 0.07
    edges = np.linspace(left, right, 41)
    outlines = [box(start, top, right, top + 0.08) for start in edges[:-1]]
    sheet.shapes(outlines, _shades(scale, list(np.linspace(0, 1, 40))))
    scale.draw_across(sheet, left, right, top + 0.08, top + 0.08)
    text = f"{quantity}{scale.unit}. Each cell spans this scale, left to right."
    sheet.text(right + 0.15, top + 0.04, fit(text, sheet.right - right - 0.15, SMALL), SMALL, MUTED)
    sheet.y = top + 0.24


def grid(sheet: Sheet, points: Sequence[Point], scale: Scale) -> None:
    """Each series is a row here, and each `row` of the points a column of its panel."""
    rows = {name: position for position, name in enumerate(dict.fromkeys(p.series for p in points))}
    panels = list(dict.fromkeys(p.panel for p in points))
    columns = {panel: list(dict.fromkeys(p.row for p in points if p.panel == panel)) for panel in panels}
    labels = min(label_width(sheet, rows), 1.4)
    x = MARGIN + labels + 0.08
    room = sheet.right - x - _PANEL_GAP * (len(panels) - 1) - 0.06
    width = min(room / sum(map(len, columns.values())), _WIDEST)
    lefts: dict[tuple[str, str], float] = {}
    titles = []
    for panel, names in columns.items():
        lefts |= {(panel, name): x + position * width for position, name in enumerate(names)}
        titles.append((panel, "", x, x + len(names) * width))
        x += len(names) * width + _PANEL_GAP
    panel_titles(sheet, titles)

    top, bottom = sheet.y, sheet.y + len(rows) * _HEIGHT
    for name, position in rows.items():
        sheet.text(MARGIN + labels + 0.02, top + (position + 0.5) * _HEIGHT, fit(name, labels), ha="right")
    outlines, dots, ranges = [], [], []
    whiskers: list[list[Spot]] = []
    for p in points:
        left, y = lefts[p.panel, p.row], top + (rows[p.series] + 0.5) * _HEIGHT
        span = (left + _INSET, left + width - _INSET)
        outlines.append(
            box(left + 0.006, y - _HEIGHT / 2 + 0.005, left + width - 0.006, y + _HEIGHT / 2 - 0.005)
        )
        dots.append((scale.at(p.value, *span), y))
        if p.judges:
            ranges.append([(scale.at(value, *span), y) for value in p.judges])
        if p.low is not None and p.high is not None:
            whiskers.append([(scale.at(p.low, *span), y), (scale.at(p.high, *span), y)])
    sheet.shapes(outlines, _shades(scale, [scale.at(p.value if p.shaded else 0) for p in points]))
    if scale.low < 0:
        sheet.lines([[(x + width / 2, top), (x + width / 2, bottom)] for x in lefts.values()], MUTED, 0.25)
    sheet.ranges(ranges)
    sheet.lines(whiskers, INK, 0.5, zorder=3)
    sheet.dots(dots, (INK, "o"), 1.5)

    longest = max(width_of(name, SMALL) for _, name in lefts)
    upright = longest < width - 0.04
    for (_, name), left in lefts.items():
        label = fit(name, 1.3, SMALL)
        sheet.text(
            left + width / 2,
            bottom + 0.04,
            label,
            SMALL,
            ha="center",
            va="top",
            rotation=0 if upright else 90,
        )
    sheet.y = bottom + 0.1 + (0.1 if upright else min(longest, 1.3))
