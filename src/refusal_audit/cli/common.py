"""Arguments and printing that several commands share."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from refusal_audit.errors import describe

ConfigFile = Annotated[
    Path | None, typer.Argument(help="The config file.  [default: config/config.yaml]", show_default=False)
]
AuditPath = Annotated[
    Path | None,
    typer.Argument(
        help="A results folder, or its config file.  [default: config/config.yaml]", show_default=False
    ),
]
Profile = Annotated[str, typer.Option(help="The Slurm profile, whose site.yaml describes the cluster.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def say(text: str) -> None:
    from refusal_audit.report.text import terminal_safe

    print(terminal_safe(text), flush=True)


def print_error(error: BaseException) -> None:
    from refusal_audit.report.text import terminal_safe

    print(f"Error: {terminal_safe(describe(error))}", file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from refusal_audit.report.text import terminal_safe

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, name in enumerate(header):
        numeric = any(isinstance(row[place], int | float) for row in rows)
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(terminal_safe(_cell(value))) for value in row))
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.3f}" if abs(value) < 10 else f"{value:,.1f}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)
