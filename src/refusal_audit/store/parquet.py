"""Parquet files that carry their own checksum, so that any damage shows."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from refusal_audit.errors import AuditError
from refusal_audit.store.atomic import publishing

_KEY = "refusal_audit"
_BLANK = "0" * 64
_TAIL_BYTES = 1 << 16  # the checksum is the last of the notes, and only the schema may follow it
ROW_GROUP = 5000  # at most; a group is held in memory while it is encoded
_ENCODING = {"compression": "zstd", "compression_level": 3, "use_dictionary": False}
CHUNK = 1000  # rows whose text a worker holds at a time


class DamagedFile(AuditError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is truncated or corrupt. Run the audit again to rebuild it.")


def write_table(path: Path, rows: pl.DataFrame | Iterable[pl.DataFrame], **notes: Any) -> int:
    """Publish a frame, or one chunk or more, with notes in the footer. Returns the number of rows.

    The checksum is that of the file with zeros in its place.
    """
    from pyarrow.parquet import ParquetWriter

    chunks = iter([rows] if isinstance(rows, pl.DataFrame) else rows)
    schema, count = (first := next(chunks)).clear().to_arrow().schema, 0
    with publishing(path) as draft, draft.open("w+b") as file:
        with ParquetWriter(file, schema, **_ENCODING) as writer:
            for chunk in chain([first], chunks):
                for group in chunk.iter_slices(ROW_GROUP):
                    writer.write_table(group.rechunk().to_arrow())
                count += chunk.height
            writer.add_key_value_metadata({_KEY: json.dumps({**notes, "rows": count, "checksum": _BLANK})})
        file.flush()
        checksum, place = _checksum(file, _BLANK)
        file.seek(place)
        assert file.read(len(_BLANK)) == _BLANK.encode()
        file.seek(place)
        file.write(checksum.encode())
    return count


def read_notes(path: Path) -> dict[str, Any]:
    """The footer's notes, with `rows` and `checksum`. This reads little and checks little."""
    try:
        with path.open("rb") as file:
            notes: dict[str, Any] = json.loads(pl.read_parquet_metadata(file)[_KEY])
        return {**notes, "rows": int(notes["rows"]), "checksum": str(notes["checksum"])}
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, KeyError, ValueError):
        raise DamagedFile(path) from None


def check(path: Path) -> dict[str, Any]:
    """The notes of a file that is intact."""
    notes = read_notes(path)
    with path.open("rb") as file:
        if _checksum(file, notes["checksum"])[0] != notes["checksum"]:
            raise DamagedFile(path)
    return notes


def read_checked(path: Path, columns: Sequence[str] | None = None) -> pl.DataFrame:
    check(path)
    return scan_table(path).select(columns or pl.all()).collect()


def read_chunks(
    path: Path, columns: Sequence[str] | None = None, rows: pl.Series | None = None
) -> Iterator[pl.DataFrame]:
    """An intact table, bit by bit: those of the columns that it has, and the rows with these numbers."""
    from pyarrow.parquet import ParquetFile

    check(path)
    with path.open("rb") as file:
        table, stop = ParquetFile(file, pre_buffer=False, buffer_size=1 << 16), 0
        for batch in table.iter_batches(CHUNK, columns=columns, use_threads=False):
            start, stop = stop, stop + len(batch)
            if rows is None:
                yield pl.DataFrame(batch)
            elif len(here := rows.filter(rows.is_between(start, stop, closed="left"))):
                yield pl.DataFrame(batch)[here - start]


def scan_table(path: Path) -> pl.LazyFrame:
    """The table without its checksum being tested."""
    return pl.scan_parquet(path.absolute(), glob=False)


def _checksum(file: IO[bytes], written: str) -> tuple[str, int]:
    """The file's digest with zeros in place of the checksum `written`, and where that stands."""
    size = file.seek(0, os.SEEK_END)
    start = file.seek(max(0, size - _TAIL_BYTES))
    before, found, after = file.read().rpartition(f'"checksum": "{written}'.encode())
    digest = hashlib.sha256()
    file.seek(0)
    while chunk := file.read(min(1 << 20, start - file.tell())):
        digest.update(chunk)
    label = found.removesuffix(written.encode())
    digest.update(before + label + _BLANK.encode() + after)
    return digest.hexdigest(), start + len(before) + len(label)
