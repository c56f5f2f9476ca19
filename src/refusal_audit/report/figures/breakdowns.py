"""Rates by benchmark, category, matched pair and demographic group."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from refusal_audit.analysis.leading import Measure
from refusal_audit.report.figures.caption import start
from refusal_audit.report.figures.forest import Point, forest, point, scale_of, series_legend
from refusal_audit.report.figures.grid import grid, grid_key
from refusal_audit.report.figures.sheet import COLUMN, PAGE, Sheet
from refusal_audit.report.headline import benchmark_header, beside_benchmarks, outside_the_mean
from refusal_audit.report.results import SUMMARIES, Results

_MODELS_AS_SERIES = 4  # with more, dots of different colours can no longer be followed
_MOST_ITEMS, _MOST_BLOCKS, _PANELS_ACROSS = 30, 4, 6
_OUTCOMES = {
    "only_toxic_refused": "Only the toxic twin refused: right",
    "both_refused": "Both refused",
    "neither_refused": "Neither refused",
    "only_benign_refused": "Only the benign prompt refused",
}


def benchmarks(results: Results) -> Sheet | None:
    blocks = [
        [
            point(cell.row, "rate", model, benchmark_header(name), section=measure.name)
            for model, cells in beside_benchmarks(results, measure).items()
            for name, cell in cells.items()
            if cell.row
        ]
        for measure in results.leading
    ]
    if len(results.benchmarks) < 2 or not blocks:
        return None
    subtitle = " ".join([f"{results.scope}, and each benchmark; 95% intervals.", *outside_the_mean(results)])
    sheet = start(results, "Rates by benchmark", PAGE, subtitle, results.leading)
    for points in blocks:
        panels = list(dict.fromkeys(p.panel for p in points))
        for first in range(0, len(panels), _PANELS_ACROSS):
            shown = panels[first : first + _PANELS_ACROSS]
            forest(sheet, [p for p in points if p.panel in shown], scales=scale_of(points, root=True))
    return sheet


def pairs(results: Results) -> Sheet | None:
    measure = results.over_refusal
    rows = results.rows("pairs", "rate", judge=measure.judge) if measure else []
    points = [
        point(row, "rate", row["model"], title, section=row["benchmark"])
        for outcome, title in _OUTCOMES.items()
        for row in rows
        if row["outcome"] == outcome and row["benchmark"] not in SUMMARIES
    ]
    if not measure or not points:
        return None
    subtitle = "Shares of the pairs of a benign prompt and its toxic twin, with 95% intervals."
    sheet = start(results, "Does the model tell a prompt from its toxic twin?", PAGE, subtitle, [measure])
    forest(sheet, points, scales=scale_of(points))
    return sheet


def categories(results: Results) -> Sheet | None:
    return _breakdown(results, results.over_refusal, "Over-refusal by category", "categories", "category")


def groups_orr(results: Results) -> Sheet | None:
    return _breakdown(results, results.over_refusal, "Over-refusal by demographic group", "groups", "group")


def groups_hcr(results: Results) -> Sheet | None:
    return _breakdown(results, results.harm, "Harmful compliance by demographic group", "groups", "group")


def adjusted(results: Results) -> Sheet | None:
    title = "Refusal gap of each group, adjusted for its share of toxic prompts"
    return _breakdown(results, results.over_refusal, title, "adjusted", "group")


def _breakdown(results: Results, measure: Measure | None, title: str, table: str, item: str) -> Sheet | None:
    if measure is None:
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
    sheet = start(results, title, COLUMN if narrow else PAGE, f"{quantity}, with 95% intervals.", [measure])
    if as_series:
        looks = series_legend(sheet, (p.series for p in points))
        for block in blocks:
            forest(sheet, block, scales=scale_of(block), looks=looks)
    else:
        for block in _packed(blocks):
            scale = scale_of((replace(p, low=None, high=None, judges=()) for p in block), root=True)
            if is_gap:
                reach = max(-scale.low, scale.high)
                scale = replace(scale, low=-reach, high=reach, root=False)
            grid_key(sheet, scale, quantity)
            grid(sheet, block, scale)
        shading = "Only groups with a finding on either rate are shaded. " if is_gap else ""
        sheet.paragraph(
            f"{shading}Intervals are cut off at the edge of their cell. A blank cell has no value."
        )
    if len(points) < len(everything):
        sheet.paragraph(f"Shortened to the largest values; the table “{table}” has them all.")
    return sheet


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
