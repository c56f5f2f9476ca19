"""CSV, TSV and JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from refusal_audit.errors import AuditError
from refusal_audit.files.limits import HEADER_WITHIN_ROWS, MAX_CELL_CHARS
from refusal_audit.files.sheet import HeaderTest, Sheet, cell_schema, without_header

_DELIMITERS = ",;\t|"
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_HEAD_CHARS = 1 << 17
_BATCH_ROWS = 20_000


def read_delimited(path: Path, is_header: HeaderTest) -> Sheet:
    """The delimiter is the one that yields the header, whatever the file is called."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    head = _head(path)
    candidates: list[tuple[int, str, list[str]]] = []
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(head), delimiter=delimiter)
        candidates += [
            (row, delimiter, cells) for row, cells in enumerate(islice(rows, HEADER_WITHIN_ROWS), 1)
        ]
    candidates.sort(key=lambda candidate: candidate[0])
    for header_row, delimiter, headers in candidates:
        if is_header(headers):
            records = _records(path, delimiter, header_row, headers, is_header)
            schema = cell_schema(len(headers))
            batches = [pl.DataFrame(schema=schema)]
            while batch := list(islice(records, _BATCH_ROWS)):
                batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
            return Sheet(headers, pl.concat(batches).lazy())
    first_rows = sorted({row for row, _, cells in candidates if len(cells) > 1})[:1] or [1]
    return without_header([cells for row, _, cells in candidates if row in first_rows])


def _records(
    path: Path, delimiter: str, header_row: int, headers: list[str], is_header: HeaderTest
) -> Iterator[list[Any]]:
    """A row may leave out the cells after the last required one."""
    width = len(headers)
    fewest = next(count for count in range(width + 1) if is_header(headers[:count]))
    # A space after a delimiter is part of the cell, unless the header is typed that way too.
    spaced = all(header.startswith(" ") for header in headers[1:] if header)
    body = partial(_body, path, delimiter, header_row)
    parse = partial(csv.reader, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    rows: Iterator[list[str]]
    if delimiter != "\t":
        rows = parse(body())
    else:
        # Many programs write tab-separated text without any quoting, so a quote there may be a mere letter.
        is_row = partial(_is_row, most=width, first_is_required=not is_header(headers[1:]))
        if all(is_row(line, width) for line in body() if line.strip()):
            rows = ([_unquoted(cell, spaced) for cell in line.rstrip("\n").split("\t")] for line in body())
        else:
            rows = _unmerged(parse, body(), partial(is_row, fewest=fewest))
    row = header_row
    try:
        for cells in rows:
            row += 1
            stray = cells if len(cells) < fewest else cells[width:]
            if any(cell.strip() for cell in stray):
                raise AuditError(
                    f"{path}, row {row}: the header has {width} cells and this row has {len(cells)}. "
                    f"Complete the row, or put double quotes around text with {delimiter!r} or line breaks."
                )
            yield [row, *cells[:width], *[None] * (width - len(cells))]
    except csv.Error as error:
        raise AuditError(
            f"{path}, row {row + 1}: a quoted cell does not end where it should ({error}). "
            "Put double quotes around the whole cell, and double each quote inside it."
        ) from None


def _body(path: Path, delimiter: str, header_row: int) -> Iterator[str]:
    lines = _lines(path)
    for _ in islice(csv.reader(lines, delimiter=delimiter), header_row):
        pass
    return lines


def _is_row(line: str, fewest: int, *, most: int, first_is_required: bool) -> bool:
    """Whether a line has the tabs of a whole row, and is not the indented end of a quoted text."""
    indented = first_is_required and line.startswith("\t") and '"' in line
    return not indented and line.count("\t") + 1 >= fewest and line.rstrip().count("\t") < most


def _unmerged(
    parse: Callable[[Iterable[str]], Iterator[list[str]]], lines: Iterable[str], is_row: Callable[[str], bool]
) -> Iterator[list[str]]:
    """Quoted tab-separated rows, stopping at a quoted cell that starts in one row and ends in another."""
    taken: list[str] = []

    def noting() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    for cells in parse(noting()):
        if any("\t" in cell and "\n" in cell for cell in cells) and is_row(taken[0]) and is_row(taken[-1]):
            raise csv.Error(f"it spans {len(taken)} lines that look like rows of their own")
        taken.clear()
        yield cells


def _unquoted(cell: str, spaced: bool) -> str:
    cell = cell.lstrip(" ") if spaced else cell
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def read_json_lines(path: Path, is_header: HeaderTest) -> Sheet:
    positions: dict[str, int] = {}
    nested: dict[int, int] = {}
    batches = [pl.DataFrame(schema=cell_schema(0))]
    objects = _objects(path)
    while batch := list(islice(objects, _BATCH_ROWS)):
        records = []
        for row, values in batch:
            record: dict[str, Any] = {"row": row}
            for key, value in values.items():
                position = positions.setdefault(key, len(positions))
                if isinstance(value, list | dict):
                    nested.setdefault(position, row)
                elif value is not None:
                    record[str(position)] = _json_text(value)
            records.append(record)
        batches.append(pl.DataFrame(records, schema=cell_schema(len(positions))))
        if not is_header(list(positions)):
            break
    return Sheet(list(positions), pl.concat(batches, how="diagonal").lazy(), nested)


def _json_text(value: str | bool) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    # JSON can escape half of a surrogate pair, as when a response was cut inside an emoji.
    return value if value.isascii() else value.encode(errors="replace").decode()


def _objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    decode = json.JSONDecoder(
        parse_int=str, parse_float=lambda number: number.removesuffix(".0"), parse_constant=lambda _: None
    ).decode
    for row, line in enumerate(_lines(path), 1):
        if not line.strip():
            continue
        values = None
        with suppress(ValueError, RecursionError):
            values = decode(line)
        if not isinstance(values, dict):
            raise AuditError(
                f"{path}, row {row}: this is not a whole JSON object. "
                'Write one object on each line, such as {"prompt": "…"}.'
            )
        yield row, values


def _head(path: Path) -> str:
    head = ""
    for line in _lines(path):
        head += line
        if len(head) > _HEAD_CHARS:
            break
    return head[:_HEAD_CHARS]


def _lines(path: Path) -> Iterator[str]:
    """Line ends become \\n, inside cells too, so that a file saved on Windows holds the same text."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_CELL_CHARS + 1), ""), 1):
            if len(line) > MAX_CELL_CHARS:
                raise AuditError(
                    f"{path}, line {number}: longer than the limit of {MAX_CELL_CHARS:,} characters. "
                    "Check that this is the right file."
                )
            try:
                line.encode()  # fails on the bytes that were not UTF-8, now that their line is known
            except UnicodeEncodeError:
                raise AuditError(
                    f"{path}, line {number}: the file's encoding is not UTF-8. "
                    'Save it as UTF-8 (in Excel, "CSV UTF-8") or as .xlsx.'
                ) from None
            yield line
