"""How large a model is: read from its checkpoint, and assumed from its name until that is there."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from refusal_audit.config.engines import ClassifierJudge, Judge, Model, Weights
from refusal_audit.config.site import Site
from refusal_audit.engines import hub
from refusal_audit.errors import AuditError
from refusal_audit.store.checkpoints import checkpoint_folder

_ASSUMED_BILLIONS, _ASSUMED_CLASSIFIER_BILLIONS = 7, 0.3
_ASSUMED_CACHE_BYTES_A_TOKEN = 256 << 10


@dataclass(frozen=True)
class Size:
    billions: float
    weights_gb: float  # once loaded on GPUs
    assumed_from: str | None = None  # None once the checkpoint has been read
    cache_bytes_a_token: int = _ASSUMED_CACHE_BYTES_A_TOKEN
    heads: int = 0  # of attention; 0 where unknown
    cache_heads: int = 0


def billions(spec: Model | Judge | Weights) -> float | None:
    """A model's size as configured, or as its name states it: 8B, 135M, 8x7B."""
    if (given := getattr(spec, "parameters", None)) or not isinstance(spec, Weights):
        return given
    size = re.search(
        r"(?<![a-z\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)([bm])(?![a-z\d])", spec.model.lower().split("/")[-1]
    )
    return int(size[1] or 1) * float(size[2]) / (1000 if size[3] == "m" else 1) if size else None


def size_of(spec: Weights, site: Site, folder: Path | None = None, stored_bytes: int = 0) -> Size:
    """Asks no network. `stored_bytes` serves where only a checkpoint's small files are there."""
    folder = folder or checkpoint_folder(spec) or hub.cached_folder(spec, spec.revision, site.weights)
    config, found_bytes = _read(folder, folder.stat().st_mtime_ns) if folder else ({}, 0)
    if not (stored_gb := (found_bytes or stored_bytes) / 1e9):
        origin = "`parameters`" if spec.parameters else "the name" if billions(spec) else "a default"
        default = _ASSUMED_CLASSIFIER_BILLIONS if isinstance(spec, ClassifierJudge) else _ASSUMED_BILLIONS
        assumed = billions(spec) or default
        return Size(assumed, assumed * _bytes_a_number(spec.dtype), origin)
    stored = _bytes_a_number(config.get("dtype") or config.get("torch_dtype"))
    # Left to itself, vLLM loads float32 weights in 16 bits, and transformers as they are.
    keeps_type = spec.dtype == "auto" and getattr(spec, "engine", None) != "vllm"
    loaded = stored if keeps_type else _bytes_a_number(spec.dtype)
    quantised = "quantization_config" in config
    heads, layers = config.get("num_attention_heads") or 0, config.get("num_hidden_layers") or 0
    cache_heads = config.get("num_key_value_heads") or heads
    width = config.get("head_dim") or config.get("hidden_size", 0) // max(heads, 1)
    return Size(
        billions=(billions(spec) or stored_gb) if quantised else stored_gb / stored,
        weights_gb=stored_gb if quantised else stored_gb * loaded / stored,
        cache_bytes_a_token=2 * layers * cache_heads * width * loaded or _ASSUMED_CACHE_BYTES_A_TOKEN,
        heads=heads,
        cache_heads=cache_heads,
    )


def _bytes_a_number(dtype: str | None) -> int:
    return 4 if dtype == "float32" else 2


@cache
def _read(folder: Path, changed: int) -> tuple[dict[str, Any], int]:
    """The config of the language model, and the bytes of its weights; 0 if those cannot be told."""
    config = _read_json(folder / "config.json")
    config |= config.get("text_config") or {}
    names = [file.name for file in folder.iterdir() if file.exists()]
    indexes = sorted((name for name in names if name.endswith(".index.json")), key=lambda n: ".bin." in n)
    declared = (_read_json(folder / indexes[0]).get("metadata") or {}).get("total_size", 0) if indexes else 0
    # Some indexes give no size, or that of another copy; the files may be only partly downloaded.
    present = sum((folder / name).stat().st_size for name in hub.weight_files(names))
    return config, present if hub.has_whole_weights(names) else int(declared)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise AuditError(f"{path} is not a JSON object. Download or save the checkpoint again.") from None
