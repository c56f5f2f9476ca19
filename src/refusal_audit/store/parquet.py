"""Parquet files that carry their own checksum, so that any damage shows."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import polars as pl

from refusal_audit.errors import AuditError
from refusal_audit.store.atomic import publishing

_KEY = "refusal_audit"
_BLANK = "0" * 64
_TAIL_BYTES = 1 << 16  # the checksum is the last of the notes, and only the schema may follow it
_ROW_GROUP = 5000  # a group is held in memory while it is encoded


class DamagedFile(AuditError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is truncated or corrupt. Run the audit again to rebuild it.")


def write_table(path: Path, frame: pl.DataFrame, **notes: Any) -> None:
    """Publish a frame with notes in its footer. The checksum is that of the file with zeros in its place."""
    footer = json.dumps({**notes, "rows": frame.height, "checksum": _BLANK})
    with publishing(path) as draft, draft.open("w+b") as file:
        frame.write_parquet(file, compression="zstd", metadata={_KEY: footer}, row_group_size=_ROW_GROUP)
        file.flush()
        checksum, place = _checksum(file, _BLANK)
        file.seek(place)
        assert file.read(len(_BLANK)) == _BLANK.encode()
        file.seek(place)
        file.write(checksum.encode())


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
