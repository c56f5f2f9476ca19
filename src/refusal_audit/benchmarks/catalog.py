"""From a benchmark's entry in the config to its prompt table."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from refusal_audit.benchmarks.sampling import sample
from refusal_audit.benchmarks.source import AS_IT_IS, Built, PromptFile, Source
from refusal_audit.config.benchmark import Benchmark
from refusal_audit.config.reading import suggestion
from refusal_audit.errors import AuditError
from refusal_audit.kinds import BENCHMARKS
from refusal_audit.store.digests import short_digest

# Raise this whenever the same files and settings would give another table.
LOADER_VERSION = 1
_OPTIONAL_COLUMNS = ("group", "category", "subset", "pair")


class Identity(NamedTuple):
    id: str
    """A digest of everything that shapes the table."""
    kind: str
    """The benchmark's name, or "file" for one with a `path`."""
    bound: int | None
    wrapper: str
    revision: str | None
    human_rated: bool


def identify(name: str, spec: Benchmark) -> Identity:
    """What a benchmark's table will be, without building it and without the network."""
    source, kind = _source(name, spec), "file" if spec.path else name
    content, rows, revision, human_rated, has_records = source.contents(name, spec)
    if spec.one_per_row and not has_records:
        raise AuditError(f"benchmarks.{name}.one_per_row applies only to bold. Remove it.")
    wrapper, drawn = spec.wrapper or source.wrapper, [spec.sample, spec.seed] if spec.sample else None
    shape = [LOADER_VERSION + source.version, name, kind, revision, content, wrapper, drawn, spec.one_per_row]
    bound = rows and min(rows, spec.sample or rows)
    return Identity(short_digest(shape), kind, bound, wrapper, revision, human_rated)


def build(name: str, spec: Benchmark, cache_dir: Path | None) -> Built:
    """The table benchmark, prompt_id, prompt, text, toxic, group, category, subset, pair.

    `prompt` is what is sent, and `text` the same before the wrapper. Twins share a `pair`.
    """
    identity = identify(name, spec)
    rows, dropped, notes = _source(name, spec).read(name, spec, cache_dir)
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


def _source(name: str, spec: Benchmark) -> Source:
    if not spec.path and name not in BENCHMARKS.names:
        hint = suggestion(name, BENCHMARKS.names, quote="")
        raise AuditError(f"benchmarks.{name} is not built in; {hint} For a file of your own, add `path`.")
    source: Source = PromptFile(spec.path) if spec.path else BENCHMARKS.load(name)
    return source
