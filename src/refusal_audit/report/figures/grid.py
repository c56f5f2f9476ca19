"""Many models by many groups or categories: a shaded cell for each, with its estimate and interval."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.figure import SubFigure

from refusal_audit.report.figures.chart import INK, LINE, MUTED, SIZE, SMALL, Chart, fit, width_of, wrap
from refusal_audit.report.figures.forest import Point, estimates
from refusal_audit.report.figures.scale import Scale

_HEIGHT, _WIDEST = 0.135, 1.1  # of a cell, in inches


def grid(chart: Chart, points: Sequence[Point], scale: Scale, quantity: str) -> None:
    """Each series is a row here, and each `row` of the points a column of its panel."""
    rows = list(dict.fromkeys(p.series for p in points))
    columns = {
        name: list(dict.fromkeys(p.row for p in points if p.panel == name))
        for name in dict.fromkeys(p.panel for p in points)
    }
    sizes = [len(names) for names in columns.values()]
    width = min((chart.width - 1.6 - 0.12 * len(sizes)) / sum(sizes), _WIDEST)
    longest = min(max(width_of(p.row, SMALL) for p in points), 1.3)
    upright = longest < width - 0.04
    titles = {panel: wrap(panel, len(names) * width + 0.1) for panel, names in columns.items()}
    # Only the light part of each colour map, so that the marks on top stay visible.
    name, lightest = ("PuOr_r", 0.2) if scale.low < 0 else ("Blues", 0.03)
    colours = ListedColormap(colormaps[name](lightest + np.linspace(0, 0.6, 41)))
    norm = PowerNorm(0.5 if scale.root else 1, scale.low, scale.high, clip=True)

    def in_cell(p: Point) -> Point:
        limits = np.array([p.value, p.low, p.high, *p.judges], float)
        value, low, high, *judges = columns[p.panel].index(p.row) + 0.08 + 0.84 * np.asarray(norm(limits))
        return replace(p, value=value, low=low, high=high, judges=tuple(judges))

    def draw_key(part: SubFigure) -> None:
        bar, beside = part.subplots(1, 2, width_ratios=[1.8, chart.width - 2])
        part.colorbar(ScalarMappable(norm, colours), bar, orientation="horizontal")
        scale.apply(bar, "x", 1.8)
        text = f"{quantity}{scale.unit}. Each cell spans this scale, left to right."
        beside.text(0, 0.5, fit(text, chart.width - 2.2, SMALL), size=SMALL, color=MUTED, va="center")
        beside.set_axis_off()

    def draw(part: SubFigure) -> None:
        row = part.subplots(1, len(sizes), squeeze=False, width_ratios=sizes)[0]
        for axes, (panel, names) in zip(row, columns.items(), strict=True):
            own, cells = [p for p in points if p.panel == panel], np.full((len(rows), len(names)), np.nan)
            for p in own:
                cells[rows.index(p.series), names.index(p.row)] = p.value if p.shaded else 0
            axes.grid(False)
            axes.pcolormesh(cells, cmap=colours, norm=norm, edgecolors="white", linewidth=0.7)
            middles = np.arange(len(names)) + 0.5
            if scale.low < 0:
                axes.vlines(middles, 0, len(rows), color=MUTED, linewidth=0.25)
            placed = [(in_cell(p), rows.index(p.series) + 0.5) for p in own]
            estimates(axes, placed, {"color": INK, "marker": "o"}, 1.5)
            axes.set(title="\n".join(titles[panel]), ylim=(len(rows), 0), yticks=[], frame_on=False)
            labels = [fit(name, 1.3, SMALL) for name in names]
            axes.set_xticks(middles, labels, rotation=0 if upright else 90, color=INK)
        row[0].set_yticks(np.arange(len(rows)) + 0.5, [fit(name, 1.4) for name in rows], size=SIZE, color=INK)

    chart.add(0.28, draw_key)
    above, below = max(map(len, titles.values())) * LINE, 0.1 if upright else longest
    chart.add(above + len(rows) * _HEIGHT + below + 0.15, draw)
