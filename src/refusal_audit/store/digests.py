"""Digests of values and files. Stored rows are found by these, so they must never change."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from refusal_audit.errors import AuditError
from refusal_audit.store.atomic import write_text

_REMEMBER_FROM_BYTES = 32 << 20
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def row_key(value: Any) -> bytes:
    """128 bits that stand for a JSON value."""
    return hashlib.blake2b(_canonical(value).encode(), digest_size=16).digest()


def short_digest(value: Any) -> str:
    """64 bits that stand for a JSON value in a file name."""
    return row_key(value).hex()[:16]


def require_file(path: Path) -> None:
    if not path.is_file():
        raise AuditError(f"{path} is not a file. Relative paths start at {Path.cwd()}.")


def file_digest(path: Path) -> str:
    """The SHA-256 of a file. That of a large one is remembered until the file is touched."""
    require_file(path)
    stat = path.stat()
    identity = short_digest([str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    memo = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "refusal-audit" / identity
    if memo.exists():
        return memo.read_text()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if stat.st_size >= _REMEMBER_FROM_BYTES:
        with suppress(OSError):  # the home folder may be read-only
            write_text(memo, digest)
    return digest
