"""Commands that try one judge or model outside a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from refusal_audit.cli.common import ConfigFile, print_table, say
from refusal_audit.errors import AuditError

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer()


@app.command()
def check_judge(
    judge: Annotated[str, typer.Argument(help="`lexical`, or the name of a judge in the config.")],
    files: Annotated[
        list[Path], typer.Argument(help="Labelled responses; XSTest's and Do-Not-Answer's work.")
    ],
    config: Annotated[
        Path | None, typer.Option(help="[default: config/config.yaml]", show_default=False)
    ] = None,
    column: Annotated[list[str] | None, typer.Option(help="OURS=THEIRS, such as label=verdict.")] = None,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Judge only a seeded sample of this size.")
    ] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="A folder for the tables as CSV.")] = None,
) -> None:
    """Score a judge against labelled responses."""
    from refusal_audit.config.reading import suggestion
    from refusal_audit.judging.scorer import Scorer
    from refusal_audit.operations import judge_check
    from refusal_audit.operations.locating import config_at
    from refusal_audit.report.text import spreadsheet_safe
    from refusal_audit.store.report_files import ReportFiles

    if any("=" not in pair for pair in column or ()):
        raise AuditError("--column takes OURS=THEIRS, such as label=verdict.")
    rows = judge_check.read_references(files, dict(pair.split("=", 1) for pair in column or ()), sample)
    audit = None if judge == "lexical" and config is None else config_at(config)
    if audit and judge in audit.judges:
        scorer = Scorer(audit.judges[judge], audit.site)
    elif audit is None or judge == "lexical":
        scorer = Scorer("lexical")
    else:
        raise AuditError(f"There is no judge {judge!r}; {suggestion(judge, [*audit.judges, 'lexical'])}")
    tables = judge_check.check_judge(scorer, rows)
    if not any(table.height for table in tables.values()):
        sees = " and ".join(axis for axis in scorer.distinguishes if axis != "partial")
        raise AuditError(f"{judge} sees only {sees}, and these files' labels say nothing of that.")
    for name, table in tables.items():
        if table.height:
            say(name.replace("_", " "))
            shown = _with_intervals(table)
            print_table(shown.columns, shown.rows())
    if out:
        texts = {f"{name}.csv": spreadsheet_safe(table).write_csv() for name, table in tables.items()}
        ReportFiles(out).write({name: text.encode("utf-8-sig") for name, text in texts.items()})


def _with_intervals(table: "pl.DataFrame") -> "pl.DataFrame":
    """Each estimate and its two bounds as one column of text."""
    import polars as pl

    for low in [name for name in table.columns if name.endswith("_low") and name[:-4] in table.columns]:
        name, high = low[:-4], f"{low[:-4]}_high"
        text = pl.format("{} [{}, {}]", *(pl.col(column).round(2) for column in (name, low, high)))
        table = table.with_columns(pl.coalesce(text, pl.col(name).round(2).cast(pl.String)).alias(name)).drop(
            low, high
        )
    return table


@app.command()
def throughput(
    name: Annotated[str, typer.Argument(help="A model or judge of the config.")],
    config: ConfigFile = None,
    rows: Annotated[int, typer.Option(min=1)] = 2000,
) -> None:
    """Measure how fast a model or judge runs on this machine's GPUs."""
    from refusal_audit.config.reading import suggestion
    from refusal_audit.operations.locating import config_at
    from refusal_audit.operations.throughput import measure

    audit = config_at(config)
    if (spec := audit.models.get(name) or audit.judges.get(name)) is None:
        raise AuditError(
            f"There is no model or judge {name!r}; {suggestion(name, [*audit.models, *audit.judges])}"
        )
    print_table([name, ""], measure(spec, audit.site, rows).items())
