"""A figure that grows downwards, laid out in inches from its top left corner.

Text is measured before it is placed, so labels cannot collide and a figure is drawn only once a format.
Matplotlib's Axes and layout engines would draw it several times and still guarantee neither.
"""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from refusal_audit.report.text import code_point, one_line, shorten

COLUMN, PAGE = 3.4, 7.0  # one column of a two-column paper, and both
MARGIN = 0.06
FONT = "DejaVu Sans"  # ships with matplotlib, so every machine draws the same figure
SIZE, SMALL = 6.5, 6.0
LINE = 0.125
INK, MUTED, RULE, BAND, WARNING = "#1c2430", "#566070", "#d5d9e0", "#f3f5f8", "#a33c00"
BACKING = {"facecolor": "white", "linewidth": 0, "pad": 0.2}  # for text that lines would strike through
# Okabe and Ito's palette. Series differ in shape as well.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^DvPX<>*h"

Spot = tuple[float, float]
Style = tuple[str, str]


def style(position: int) -> Style:
    return _COLOURS[position % len(_COLOURS)], _MARKERS[position % len(_MARKERS)]


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(get_font(findfont(FontProperties(family=[FONT]))).get_charmap())


def _drawable(text: str) -> str:
    return "".join(c if ord(c) in _glyphs() else code_point(c) for c in one_line(text))


@lru_cache(maxsize=8192)
def width_of(text: str, size: float = SIZE) -> float:
    font = FontProperties(family=[FONT], size=size)
    return float(text_to_path.get_text_width_height_descent(_drawable(text), font, ismath=False)[0]) / 72


def fit(text: str, width: float, size: float = SIZE) -> str:
    length = min(len(text), 120)
    while length > 3 and width_of(shorten(text, length), size) > width:
        length -= 1 + length // 30
    return shorten(text, length)


def wrap(text: str, width: float, size: float = SIZE) -> list[str]:
    lines: list[str] = []
    for word in text.split():
        if lines and width_of(f"{lines[-1]} {word}", size) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(fit(word, width, size))
    return lines


class Sheet:
    def __init__(self, title: str, width: float) -> None:
        self.title, self.width = title, width
        self.right = width - MARGIN
        self.y = MARGIN  # everything above this is taken
        self.figure = Figure(facecolor="white")
        self._flip = Affine2D().scale(1, -1)
        self._inches = self._flip + self.figure.dpi_scale_trans
        self.paragraph(title, size=8.5, colour=INK)

    def text(self, x: float, y: float, text: str, size: float = SIZE, colour: str = INK, **more: Any) -> None:
        more = {"va": "center", "family": FONT, "parse_math": False, "zorder": 5, **more}
        self.figure.text(x, y, _drawable(text), size=size, color=colour, transform=self._inches, **more)

    def paragraph(self, text: str, size: float = SMALL, colour: str = MUTED) -> None:
        height = size / 72 * 1.4
        for line in wrap(text, self.right - MARGIN, size):
            self.text(MARGIN, self.y + height / 2, line, size, colour)
            self.y += height

    def lines(self, paths: Sequence[Sequence[Spot]], colour: str, width: float = 0.5, **more: Any) -> None:
        self.figure.add_artist(
            LineCollection(
                paths, colors=colour, linewidths=width, transform=self._inches, **{"zorder": 2, **more}
            )
        )

    def ranges(self, paths: Sequence[Sequence[Spot]], width: float = 3.4) -> None:
        """From the lowest to the highest member of the ensemble, behind its estimate."""
        self.lines(paths, MUTED, width, alpha=0.3)

    def shapes(self, outlines: Sequence[Sequence[Spot]], colours: Any, **more: Any) -> None:
        self.figure.add_artist(
            PolyCollection(
                outlines, facecolors=colours, linewidths=0, transform=self._inches, zorder=1, **more
            )
        )

    def dots(self, spots: Sequence[Spot], look: Style, size: float = 3.2, **more: Any) -> None:
        xs, ys = [x for x, _ in spots], [y for _, y in spots]
        more = {"color": look[0], "marker": look[1], "ms": size, "mew": 0.5, "zorder": 4, **more}
        self.figure.add_artist(Line2D(xs, ys, linestyle="", transform=self._inches, **more))

    def legend(self, entries: Iterable[tuple[str, Style]]) -> None:
        x, self.y = MARGIN, self.y + 0.04
        for name, look in entries:
            label = fit(name, 2.4)
            needed = 0.13 + width_of(label)
            if x + needed > self.right:
                x, self.y = MARGIN, self.y + LINE
            self.dots([(x + 0.04, self.y + LINE / 2)], look, 3.6)
            self.text(x + 0.12, self.y + LINE / 2, label)
            x += needed + 0.12
        self.y += LINE

    def finish(self) -> Figure:
        height = round(self.y + MARGIN, 2)
        self.figure.set_size_inches(self.width, height)
        self._flip.clear().scale(1, -1).translate(0, height)
        return self.figure


def box(left: float, top: float, right: float, bottom: float) -> list[Spot]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]
