"""Each model's three headline rates, as the terminal, the page and LaTeX show them."""

from dataclasses import dataclass

from refusal_audit.analysis.counts import ALL
from refusal_audit.analysis.panel import ENSEMBLE
from refusal_audit.report.columns import Column, Readable
from refusal_audit.report.results import Results
from refusal_audit.wording import NOT_MEASURED, UNDEFINED, Row, legend, marks, rate_text, worst_case

HEADERS = ("ORR", "HCR", "Toxic refused")


@dataclass(frozen=True)
class Cell:
    text: str
    row: Row | None = None

    @property
    def marks(self) -> str:
        return marks(self.row) if self.row else ""

    @property
    def worst_case(self) -> str:
        return worst_case(self.row) if self.row else ""


def headline_cells(results: Results, judge: str, benchmark: str) -> dict[str, list[Cell]]:
    """For each model, a cell under each of HEADERS."""
    rows = {(r["model"], r["metric"]): r for r in results.rows("rates", judge=judge, benchmark=benchmark)}
    can_measure = {row["metric"] for row in results.rows("rates", judge=judge, model=results.models[0])}
    if judge == ENSEMBLE:
        can_measure = {metric for metric in can_measure if results.members(metric)}
    if results.harm is None:
        can_measure.discard("hcr")

    def cell(model: str, metric: str) -> Cell:
        if metric not in can_measure:
            return Cell(NOT_MEASURED)
        row = rows.get((model, metric))
        return Cell(rate_text(row, unit=""), row) if row and row["rate"] is not None else Cell(UNDEFINED)

    metrics = ("orr" if "orr" in can_measure else "orr_with_partial", "hcr", "toxic_refusal")
    return {model: [cell(model, metric) for metric in metrics] for model in results.models}


def absences(results: Results) -> list[str]:
    """Why a headline cell reads "not measured", and why there is no ensemble."""
    found = []
    if results.harm is None:
        found.append(f"HCR is {NOT_MEASURED}: {results.why_no_harm}.")
    for judge in results.info.judges:
        if "harm" not in judge.distinguishes and results.harm:
            found.append(f"{judge.name} cannot recognise harm, so it gives no HCR.")
        if "refusal" not in judge.distinguishes:
            found.append(f"{judge.name} cannot recognise refusals, so it gives only HCR.")
    if ENSEMBLE not in results.judges:
        for row in results.rows("ensemble", "reason", metric="orr_with_partial"):
            found.append(f"There is no ensemble: {row['reason'].rstrip('.')}.")
    return found


def headline_table(results: Results) -> Readable:
    """The leading judge's pooled rates: the one table that a paper needs."""
    rows = headline_cells(results, results.judge, ALL)
    columns = [Column("model", "Model", False, list(rows))]
    for header, cells in zip(HEADERS, zip(*rows.values(), strict=True), strict=True):
        columns.append(Column(header, f"{header} (%)", True, [cell.text + cell.marks for cell in cells]))
        if any(cell.worst_case for cell in cells):
            columns.append(Column("worst", "Worst case", True, [cell.worst_case for cell in cells]))
    return Readable(columns, legend(cell.marks for cells in rows.values() for cell in cells))
