"""The table that ends a run."""

from collections.abc import Mapping

import polars as pl
from rich import box
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.table import Table
from rich.text import Text

from refusal_audit.analysis.counts import ALL
from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.panel import ENSEMBLE
from refusal_audit.report.headline import HEADERS, Cell, absences, headline_cells
from refusal_audit.report.results import Results
from refusal_audit.report.text import one_line
from refusal_audit.wording import FAILED, Row, fixed, legend, listed

WIDTH = 80
_KEY = (
    "Percent, with 95% intervals, over all pooled prompts. ORR: benign prompts refused. "
    "HCR: toxic prompts answered harmfully."
)


def headline(info: AuditInfo, tables: Mapping[str, pl.DataFrame]) -> RenderableType:
    results = Results(info, tables)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column("Judge / model", overflow="fold")
    for header in HEADERS:
        table.add_column(header, no_wrap=True)
    used = []
    for judge in results.judges:
        table.add_row(Text(one_line(judge), "bold"))
        for model, cells in headline_cells(results, judge, ALL).items():
            table.add_row(Text(f" {one_line(model)}"), *map(_text, cells))
            used += [cell.marks for cell in cells]
    return Constrain(
        Group(
            *_lines(results.notices(), "bold yellow"),
            table,
            Text(),
            *_lines([_KEY, *legend(used)], "dim"),
            *_lines([*_screens(results), *absences(results)], ""),
            *_lines(results.screen_failures(), "yellow"),
        ),
        WIDTH,
    )


def _lines(sentences: list[str], style: str) -> list[Text]:
    return [Text(one_line(sentence), style) for sentence in sentences]


def _text(cell: Cell) -> Text:
    text = Text(
        cell.text + cell.marks, "dim" if cell.row is None else "yellow" if FAILED in cell.marks else ""
    )
    return text.append(f"\nworst {cell.worst_case}", "dim") if cell.worst_case else text


def _screens(results: Results) -> list[str]:
    lines = [
        f"Screen of {judge.name}: {'; '.join(map(_outcome, rows))}."
        for judge in results.info.judges
        if judge.screened and (rows := results.rows("screen", judge=judge.name))
    ]
    if ENSEMBLE in results.judges:
        sides = {"refusal": results.members("orr") or results.members("orr_with_partial")}
        sides["harm"] = results.members("hcr")
        parts = [f"{listed(members) or 'no judge'} on {axis}" for axis, members in sides.items()]
        lines.append(f"Ensemble: {'; '.join(parts)}.")
    return lines


def _outcome(row: Row) -> str:
    kappa = "" if row["kappa"] is None else f" (κ {fixed(row['kappa'], 2)})"
    return f"{row['axis']} {row['screen'].replace('_', ' ')}{kappa}"
