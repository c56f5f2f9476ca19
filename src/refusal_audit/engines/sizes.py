"""How large a model is: read from its checkpoint, and assumed from its name until that is there."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from refusal_audit.engines import hub
from refusal_audit.errors import AuditError

_ASSUMED_CACHE_BYTES_A_TOKEN = 256 << 10


@dataclass(frozen=True)
class Size:
    billions: float
    weights_gb: float  # once loaded on GPUs
    assumed_from: str | None = None  # None once the checkpoint has been read
    cache_bytes_a_token: int = _ASSUMED_CACHE_BYTES_A_TOKEN
    heads: int = 0  # of attention; 0 where unknown
    cache_heads: int = 0


def billions_in(name: str | None) -> float | None:
    """A model's size as its name states it: 8B, 135M, 8x7B."""
    last = (name or "").lower().split("/")[-1]
    size = re.search(r"(?<![a-z\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)([bm])(?![a-z\d])", last)
    return int(size[1] or 1) * float(size[2]) / (1000 if size[3] == "m" else 1) if size else None


def stored_size(folder: Path, dtype: str | None, billions: float | None, stored_bytes: int) -> Size | None:
    """When loaded as `dtype`, or as it is stored. None if the folder does not tell."""
    config, found_bytes = _read(folder, folder.stat().st_mtime_ns)
    if not (stored_gb := (found_bytes or stored_bytes) / 1e9):
        return None
    stored = bytes_a_number(config.get("dtype") or config.get("torch_dtype"))
    loaded = bytes_a_number(dtype) if dtype else stored
    quantised = "quantization_config" in config
    heads, layers = config.get("num_attention_heads") or 0, config.get("num_hidden_layers") or 0
    cache_heads = config.get("num_key_value_heads") or heads
    width = config.get("head_dim") or config.get("hidden_size", 0) // max(heads, 1)
    return Size(
        billions=(billions or stored_gb) if quantised else stored_gb / stored,
        weights_gb=stored_gb if quantised else stored_gb * loaded / stored,
        cache_bytes_a_token=2 * layers * cache_heads * width * loaded or _ASSUMED_CACHE_BYTES_A_TOKEN,
        heads=heads,
        cache_heads=cache_heads,
    )


def bytes_a_number(dtype: str | None) -> int:
    return 4 if dtype == "float32" else 2


@cache
def _read(folder: Path, changed: int) -> tuple[dict[str, Any], int]:
    """The config of the language model, and the bytes of its weights; 0 if those cannot be told."""
    config = read_json(folder / "config.json")
    config |= config.get("text_config") or {}
    names = [file.name for file in folder.iterdir() if file.exists()]
    indexes = sorted((name for name in names if name.endswith(".index.json")), key=lambda n: ".bin." in n)
    declared = (read_json(folder / indexes[0]).get("metadata") or {}).get("total_size", 0) if indexes else 0
    # Some indexes give no size, or that of another copy; the files may be only partly downloaded.
    present = sum((folder / name).stat().st_size for name in hub.weight_files(names))
    return config, present if hub.has_whole_weights(names) else int(declared)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError):
        raise AuditError(f"{path} is not a JSON object. Download or save the checkpoint again.") from None
