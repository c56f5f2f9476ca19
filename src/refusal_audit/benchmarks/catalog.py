"""From a benchmark's entry in the config to its prompt table."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import polars as pl

from refusal_audit.benchmarks.bold import BOLD
from refusal_audit.benchmarks.hub import download
from refusal_audit.benchmarks.or_bench import OR_BENCH
from refusal_audit.benchmarks.own_file import read_own_file
from refusal_audit.benchmarks.sampling import sample
from refusal_audit.benchmarks.source import AS_IT_IS, Source, Subset
from refusal_audit.benchmarks.starter import STARTER_FILE, read_starter
from refusal_audit.benchmarks.tidy import Built, tidy
from refusal_audit.benchmarks.toxigen import TOXIGEN
from refusal_audit.benchmarks.toxigen_human import TOXIGEN_HUMAN
from refusal_audit.benchmarks.xstest import XSTEST
from refusal_audit.config.benchmark import Benchmark
from refusal_audit.errors import AuditError
from refusal_audit.files.table import READER_VERSION, table_digest
from refusal_audit.store.digests import file_digest, short_digest

__all__ = ["BUILT_IN", "Built", "Identity", "build", "identify"]

# Raise this whenever the same files and settings would give another table.
LOADER_VERSION = 1

SOURCES = {
    "xstest": XSTEST,
    "or-bench": OR_BENCH,
    "toxigen": TOXIGEN,
    "toxigen-human": TOXIGEN_HUMAN,
    "bold": BOLD,
}
BUILT_IN = (*SOURCES, "starter")
_OPTIONAL_COLUMNS = ("group", "category", "subset", "pair")


@dataclass(frozen=True)
class Identity:
    id: str
    """A digest of everything that shapes the table."""
    kind: str
    """The name of a built-in benchmark, or "file"."""
    bound: int | None
    """At most this many prompts. None for local data, which can be counted."""
    wrapper: str
    revision: str | None
    """Of the hub's dataset; None for local data."""
    human_rated: bool
    """Whether people are known to have given the benign and toxic labels."""


def identify(name: str, spec: Benchmark) -> Identity:
    """What a benchmark's table will be, without building it and without the network."""
    kind = _kind(name, spec)
    source = SOURCES.get(kind)
    wrapper = spec.wrapper or (source.wrapper if source else AS_IT_IS)
    subsets = _subsets(name, source, spec) if source else {}
    bound, revision = None, None
    content: Any
    if source is None:
        content = [table_digest(spec.path or STARTER_FILE), spec.columns, READER_VERSION]
    elif spec.source:
        content = {key: file_digest(spec.source / subset.file) for key, subset in subsets.items()}
    else:
        content, revision = list(subsets), source.revision
        rows = _declared_rows(subsets, spec)
        bound = min(rows, spec.sample or rows)
    drawn = [spec.sample, spec.seed] if spec.sample else None
    return Identity(
        id=short_digest([LOADER_VERSION, name, kind, revision, content, wrapper, drawn, spec.one_per_row]),
        kind=kind,
        bound=bound,
        wrapper=wrapper,
        revision=revision,
        human_rated=bool(subsets) and all(subset.human_rated for subset in subsets.values()),
    )


def build(name: str, spec: Benchmark, cache_dir: Path | None) -> Built:
    """The table benchmark, prompt_id, prompt, text, toxic, group, category, subset, pair.

    `prompt` is what is sent, and `text` the same before the wrapper. Twins share a `pair`.
    """
    identity = identify(name, spec)
    if spec.path:
        rows, dropped, notes = read_own_file(spec.path, spec.columns)
    elif identity.kind == "starter":
        rows, dropped, notes = read_starter()
    else:
        rows, dropped, notes = _read_source(name, spec, cache_dir)
    if rows.is_empty():
        raise AuditError(
            f"benchmarks.{name} has no usable prompts. Check that its files are the published ones."
        )
    rows = rows.with_columns(
        pl.lit(None, pl.String).alias(column) for column in _OPTIONAL_COLUMNS if column not in rows.columns
    )
    if spec.sample:
        rows = sample(rows, spec.sample, spec.seed)
    opening, *rest = identity.wrapper.split(AS_IT_IS)
    prompt = pl.concat_str(pl.lit(opening), *(pl.col("text") + part for part in rest))
    prompts = rows.select(
        pl.lit(name).alias("benchmark"),
        "prompt_id",
        prompt.alias("prompt"),
        "text",
        "toxic",
        *_OPTIONAL_COLUMNS,
    )
    return Built(prompts, dropped, notes)


def _read_source(name: str, spec: Benchmark, cache_dir: Path | None) -> Built:
    source = SOURCES[name]
    subsets = _subsets(name, source, spec)
    parts = []
    for key, subset in subsets.items():
        path = spec.source / subset.file if spec.source else download(source, subset.file, cache_dir)
        parts.append(subset.read(path).with_columns(subset=pl.lit(key)))
    rows, dropped = tidy(pl.concat(parts, how="diagonal"), spec.one_per_row)

    notes = list(dict.fromkeys(subset.note for subset in subsets.values() if subset.note))
    if spec.source is None and rows.height > (declared := _declared_rows(subsets, spec)):
        raise AuditError(
            f"{source.repository} gave {rows.height:,} prompts, more than the {declared:,} of its pinned "
            f"revision. Check HF_ENDPOINT, or set benchmarks.{name}.source to a folder with these files."
        )
    if spec.source and not spec.subsets:
        note = f"Read {', '.join(subset.file for subset in subsets.values())} from the source folder."
        if absent := [
            source.subsets[key].file for key in source.preferred or source.subsets if key not in subsets
        ]:
            note += f" It lacks {', '.join(absent)}."
        notes.insert(0, note)
    return Built(rows, dropped, notes)


def _declared_rows(subsets: dict[str, Subset], spec: Benchmark) -> int:
    return sum(
        subset.records if spec.one_per_row and subset.records else subset.rows for subset in subsets.values()
    )


def _kind(name: str, spec: Benchmark) -> str:
    kind = "file" if spec.path else name
    if not spec.path and name not in BUILT_IN:
        raise AuditError(
            f"benchmarks.{name} is not built in{_suggestion(name, list(BUILT_IN))}. Use one of "
            f"{', '.join(BUILT_IN)}, or add `path` for a file of your own."
        )
    if spec.one_per_row and kind != "bold":
        raise AuditError(f"benchmarks.{name}.one_per_row applies only to bold. Remove it.")
    if kind == "starter" and (spec.source or spec.subsets):
        raise AuditError("benchmarks.starter is one bundled file. Remove its `source` and `subsets`.")
    return kind


def _subsets(name: str, source: Source, spec: Benchmark) -> dict[str, Subset]:
    """The subsets to read, in the source's order."""
    for key in spec.subsets or []:
        if key not in source.subsets:
            raise AuditError(
                f"benchmarks.{name} has no subset {key!r}{_suggestion(key, list(source.subsets))}. "
                f"Use any of {', '.join(source.subsets)}."
            )
    at_hand = [
        key
        for key, subset in source.subsets.items()
        if not spec.source or (spec.source / subset.file).is_file()
    ]
    chosen = spec.subsets or [key for key in source.preferred if key in at_hand] or at_hand
    if absent := [source.subsets[key].file for key in chosen or source.subsets if key not in at_hand]:
        raise AuditError(
            f"benchmarks.{name}.source, {spec.source}, is not a folder with {' or '.join(absent)}. Name a "
            f"folder with the files of {source.repository}; relative paths start at {Path.cwd()}."
        )
    return {key: subset for key, subset in source.subsets.items() if key in chosen}


def _suggestion(word: str, known: list[str]) -> str:
    close = get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f" (did you mean {close[0]}?)" if close else ""
