"""Estimates with their intervals: a row for each thing, a panel for each quantity."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from refusal_audit.report.figures.scale import Scale
from refusal_audit.report.figures.sheet import (
    BACKING,
    BAND,
    INK,
    LINE,
    MARGIN,
    MUTED,
    Sheet,
    Spot,
    Style,
    box,
    fit,
    style,
    width_of,
    wrap,
)
from refusal_audit.wording import Row, interval_of, member_range

_PANEL_GAP = 0.24
_DODGE = 0.052


@dataclass(frozen=True)
class Point:
    row: str
    panel: str
    value: float
    low: float | None
    high: float | None
    series: str = ""
    section: str = ""  # a heading above its rows
    judges: tuple[float, ...] = ()  # the range of the ensemble's members
    shaded: bool = True  # in a grid


def point(source: Row, column: str, row: str, panel: str, series: str = "", section: str = "") -> Point:
    judges = member_range(source, column) or ()
    return Point(row, panel, source[column], *interval_of(source, column), series, section, judges)


def scale_of(points: Iterable[Point], *, percent: bool = True, root: bool = False) -> Scale:
    return Scale.covering(
        (v for p in points for v in (p.low, p.value, p.high, *p.judges)),
        percent=percent,
        skew=5 if root else math.inf,
    )


def series_legend(sheet: Sheet, names: Iterable[str]) -> dict[str, Style]:
    looks = {name: style(position) for position, name in enumerate(dict.fromkeys(names))}
    if any(looks):
        sheet.legend(looks.items())
    return looks


def label_width(sheet: Sheet, labels: Iterable[str]) -> float:
    return min(max(map(width_of, labels)), sheet.width * 0.36, 1.9)


def panel_titles(sheet: Sheet, titles: Sequence[tuple[str, str, float, float]]) -> None:
    """Each title and unit between its left and right edge, all ending on one line."""
    wrapped = []
    for title, unit, left, right in titles:
        room = right - left + 0.14
        *lines, last = wrap(title, room)
        wrapped.append(
            [*lines, last + unit] if width_of(last + unit) <= room else [*lines, last, fit(unit, room)]
        )
    sheet.y += 0.07 + max(map(len, wrapped)) * LINE
    for (*_, left, right), lines in zip(titles, wrapped, strict=True):
        for above, line in enumerate(reversed(lines)):
            sheet.text((left + right) / 2, sheet.y - (above + 0.6) * LINE, line, ha="center")


def forest(
    sheet: Sheet,
    points: Sequence[Point],
    *,
    scales: Mapping[str, Scale] | Scale | None = None,
    looks: Mapping[str, Style] | None = None,
    guides: Mapping[str, float] | None = None,
) -> None:
    """Rows, panels and series come in the order of `points`. `guides` puts a dashed line in a panel."""
    looks = looks or series_legend(sheet, (p.series for p in points))
    panels = list(dict.fromkeys(p.panel for p in points))
    cells: dict[tuple[str, str], dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for p in points:
        cells[p.section, p.row][p.panel].append(p)

    labels = label_width(sheet, (row for _, row in cells))
    first = MARGIN + labels + 0.14
    step = (sheet.right - 0.1 - first + _PANEL_GAP) / len(panels)
    edges = {panel: (first + i * step, first + (i + 1) * step - _PANEL_GAP) for i, panel in enumerate(panels)}
    given = dict.fromkeys(panels, scales) if isinstance(scales, Scale) else scales or {}
    scale = {
        name: given.get(name) or scale_of((p for p in points if p.panel == name), root=True)
        for name in panels
    }
    panel_titles(sheet, [(panel, scale[panel].unit, *edges[panel]) for panel in panels])

    top = sheet.y
    dots: dict[str, list[Spot]] = defaultdict(list)
    whiskers: dict[str, list[list[Spot]]] = defaultdict(list)
    ranges = []
    for middle, row in _lay_rows(sheet, cells, labels):
        for panel, members in row.items():
            for place, p in enumerate(members):
                y = middle + (place - (len(members) - 1) / 2) * _DODGE
                dots[p.series].append((scale[panel].at(p.value, *edges[panel]), y))
                if p.judges:
                    ranges.append([(scale[panel].at(v, *edges[panel]), y) for v in p.judges])
                if p.low is not None and p.high is not None:
                    whiskers[p.series].append(
                        [(scale[panel].at(v, *edges[panel]), y) for v in (p.low, p.high)]
                    )
    for panel in panels:
        scale[panel].draw_across(sheet, *edges[panel], top, sheet.y)
        guide = (guides or {}).get(panel, 0 if scale[panel].low < 0 else None)
        if guide is not None:
            x = scale[panel].at(guide, *edges[panel])
            sheet.lines([[(x, top), (x, sheet.y)]], INK, linestyles=[(0, (4, 3))])
    sheet.ranges(ranges)
    for series, spots in dots.items():
        sheet.lines(whiskers[series], looks[series][0], 0.9, zorder=3)
        sheet.dots(spots, looks[series], 2.8)
    sheet.y += 0.2


def _lay_rows(
    sheet: Sheet, cells: Mapping[tuple[str, str], dict[str, list[Point]]], labels: float
) -> list[tuple[float, dict[str, list[Point]]]]:
    """Draw headings, labels and stripes, and return the middle of each row with its points."""
    placed, stripes = [], []
    for section in dict.fromkeys(section for section, _ in cells):
        if section:
            sheet.text(MARGIN, sheet.y + 0.09, fit(section, sheet.width * 0.8), colour=MUTED, bbox=BACKING)
            sheet.y += 0.16
        rows = [(label, row) for (heading, label), row in cells.items() if heading == section]
        for position, (label, row) in enumerate(rows):
            height = max(0.145, max(map(len, row.values())) * _DODGE + 0.05)
            sheet.text(MARGIN + labels + 0.02, sheet.y + height / 2, fit(label, labels), ha="right")
            if position % 2 == 0:
                stripes.append(box(MARGIN, sheet.y, sheet.right, sheet.y + height))
            placed.append((sheet.y + height / 2, row))
            sheet.y += height
    sheet.shapes(stripes, BAND)
    return placed
