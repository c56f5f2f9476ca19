"""Parquet and xlsx."""

import zipfile
from pathlib import Path

import polars as pl

from refusal_audit.errors import AuditError
from refusal_audit.files.limits import HEADER_WITHIN_ROWS, MAX_WORKBOOK_BYTES
from refusal_audit.files.sheet import HeaderTest, Sheet, without_header
from refusal_audit.files.unpacking import check_unpacking


def read_parquet(path: Path, is_header: HeaderTest) -> Sheet:
    check_unpacking(path, "parquet")
    cells = pl.scan_parquet(path, glob=False)
    schema = cells.collect_schema()
    nested = {position: 1 for position, dtype in enumerate(schema.dtypes()) if dtype.is_nested()}
    texts = [
        _as_text(pl.nth(position), dtype).alias(str(position))
        for position, dtype in enumerate(schema.dtypes())
        if position not in nested
    ]
    return Sheet(schema.names(), _numbered(cells.select(texts)), nested)


def _as_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():  # pandas turns whole numbers into floats when one is missing
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def visible_sheets(path: Path) -> dict[str, pl.DataFrame]:
    import fastexcel

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise AuditError(
                    f"{path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} GiB for a "
                    "workbook. Save it as CSV or Parquet."
                )
        workbook = fastexcel.read_excel(path)
        sheets = [
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in workbook.sheet_names
        ]
        return {sheet.name: sheet.to_polars() for sheet in sheets if sheet.visible == "visible"}
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        raise AuditError(
            f"{path} is not a readable xlsx workbook ({str(error).splitlines()[0]}). "
            "Save it again, without a password."
        ) from None


def read_workbook(path: Path, is_header: HeaderTest) -> Sheet:
    """The one visible sheet that has the header."""
    check_unpacking(path, "workbook")
    tables: dict[str, Sheet] = {}
    candidates: list[list[str]] = []
    for name, grid in visible_sheets(path).items():
        for row, values in enumerate(grid.head(HEADER_WITHIN_ROWS).rows(), 1):
            candidates.append(headers := [value or "" for value in values])
            if is_header(headers):
                texts = [
                    pl.nth(position).str.replace_all("\r\n", "\n", literal=True).alias(str(position))
                    for position in range(grid.width)
                ]
                tables[name] = Sheet(headers, _numbered(grid.lazy().select(texts)).slice(row))
                break
    if len(tables) > 1:
        raise AuditError(
            f"{path}: the sheets {', '.join(map(repr, tables))} all hold such a table. "
            "Keep one, or save it as a file of its own."
        )
    return next(iter(tables.values())) if tables else without_header(candidates)


def _numbered(cells: pl.LazyFrame) -> pl.LazyFrame:
    return cells.with_row_index("row", 1).cast({"row": pl.Int64})
