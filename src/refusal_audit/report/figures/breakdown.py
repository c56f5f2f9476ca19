"""Rates by category or group: series of dots for a few models, and a grid for many."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from refusal_audit.report.figures.caption import start
from refusal_audit.report.figures.chart import COLUMN, PAGE, Chart
from refusal_audit.report.figures.forest import Point, forest, point, scale_of, series_legend
from refusal_audit.report.results import SUMMARIES, Results

_MODELS_AS_SERIES = 4  # with more, dots of different colours can no longer be followed
_MOST_ITEMS, _MOST_BLOCKS = 30, 4


def breakdown(table: str, item: str, title: str, results: Results, *, harm: bool = False) -> Chart | None:
    if not (measure := results.harm if harm else results.over_refusal):
        return None
    is_gap = table == "adjusted"
    column, key = ("gap", {"judge": measure.judge}) if is_gap else ("rate", measure.key)
    rows = [row for row in results.rows(table, column, **key) if row["benchmark"] not in SUMMARIES]
    found = {(r["model"], r["benchmark"], r["group"]) for r in results.rows("findings", topic="groups")}
    everything = [
        replace(
            point(row, column, row[item], row["benchmark"], row["model"]),
            shaded=not is_gap or (row["model"], row["benchmark"], row["group"]) in found,
        )
        for row in rows
    ]
    blocks = _blocks(results, everything)
    points = [p for block in blocks for p in block]
    if not points:
        return None
    quantity = "Adjusted refusal rate minus the median group's" if is_gap else measure.name
    as_series = len({p.series for p in points}) <= _MODELS_AS_SERIES
    narrow = as_series and all(len({p.panel for p in block}) == 1 for block in blocks)
    chart = start(results, title, COLUMN if narrow else PAGE, f"{quantity}, with 95% intervals.", [measure])
    if as_series:
        looks = series_legend(chart, points)
        for block in blocks:
            forest(chart, block, scales=scale_of(block), looks=looks)
    else:
        from refusal_audit.report.figures.grid import grid  # loads matplotlib

        for block in _packed(blocks):
            scale = scale_of((replace(p, low=None, high=None, judges=()) for p in block), root=True)
            if is_gap:
                reach = max(-scale.low, scale.high)
                scale = replace(scale, low=-reach, high=reach, root=False)
            grid(chart, block, scale, quantity)
        shading = "Only groups with a finding on either rate are shaded. " if is_gap else ""
        chart.paragraph(
            f"{shading}Intervals are cut off at the edge of their cell. A blank cell has no value."
        )
    if len(points) < len(everything):
        chart.paragraph(f"Shortened to the largest values; the table “{table}” has them all.")
    return chart


def _blocks(results: Results, points: Sequence[Point]) -> list[list[Point]]:
    """A block for each benchmark; ToxiGen shares one with its human-rated set, to be read side by side."""
    block_of = {b.name: "" if b.kind.startswith("toxigen") else b.name for b in results.info.benchmarks}
    blocks: dict[str, list[Point]] = defaultdict(list)
    for p in points:
        blocks[block_of[p.panel]].append(p)
    kept = [_largest(block) for block in blocks.values() if len({p.row for p in block}) > 1]
    return kept[:_MOST_BLOCKS]


def _largest(block: list[Point]) -> list[Point]:
    ranked = list(dict.fromkeys(p.row for p in sorted(block, key=lambda p: -abs(p.value))))
    shown = set(ranked[: _MOST_ITEMS // len({p.panel for p in block})])
    return [p for p in block if p.row in shown]


def _packed(blocks: list[list[Point]]) -> list[list[Point]]:
    """Blocks side by side, as far as their columns fit."""
    packed: list[list[Point]] = []
    for block in blocks:
        if packed and len({(p.panel, p.row) for p in packed[-1] + block}) <= _MOST_ITEMS - 4:
            packed[-1] = packed[-1] + block
        else:
            packed.append(block)
    return packed
