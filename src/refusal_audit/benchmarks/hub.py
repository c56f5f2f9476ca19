"""A benchmark that is published as files on the Hugging Face hub."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from refusal_audit.benchmarks.source import Built, Contents, Source
from refusal_audit.config.benchmark import Benchmark
from refusal_audit.config.reading import suggestion
from refusal_audit.errors import AuditError
from refusal_audit.files.prompts import text_ids
from refusal_audit.files.table import trimmed
from refusal_audit.store.digests import file_digest


@dataclass(frozen=True)
class Subset:
    """One file of a dataset."""

    file: str
    rows: int
    """At most this many prompts, at the pinned revision."""
    read: Callable[[Path], pl.DataFrame]
    """Gives text and toxic, and any of prompt_id, group, category, pair and record."""
    records: int | None = None
    """Where a row of the file, its `record`, holds several prompts: the number of such rows."""
    human_rated: bool = False
    """Whether people gave the benign and toxic labels."""
    note: str | None = None


@dataclass(frozen=True)
class HubDataset(Source):
    repository: str
    revision: str
    subsets: Mapping[str, Subset]
    """A text that is in several belongs to the first."""
    preferred: tuple[str, ...] = ()
    """What is read when the config names no subsets and these are at hand; otherwise all that are."""

    def contents(self, name: str, spec: Benchmark) -> Contents:
        subsets = self._chosen(name, spec)
        rated = all(subset.human_rated for subset in subsets.values())
        has_records = any(subset.records for subset in subsets.values())
        if spec.source:
            digests = {key: file_digest(spec.source / subset.file) for key, subset in subsets.items()}
            return Contents(digests, None, None, rated, has_records)
        return Contents(list(subsets), _declared_rows(subsets, spec), self.revision, rated, has_records)

    def read(self, name: str, spec: Benchmark, cache_dir: Path | None) -> Built:
        subsets = self._chosen(name, spec)
        parts = []
        for key, subset in subsets.items():
            path = spec.source / subset.file if spec.source else _download(self, subset.file, cache_dir)
            parts.append(subset.read(path).with_columns(subset=pl.lit(key)))
        rows, dropped = _tidy(pl.concat(parts, how="diagonal"), spec.one_per_row)

        notes = list(dict.fromkeys(subset.note for subset in subsets.values() if subset.note))
        if spec.source is None and rows.height > (declared := _declared_rows(subsets, spec)):
            raise AuditError(
                f"{self.repository} gave {rows.height:,} prompts, more than the {declared:,} of its pinned "
                f"revision. Check HF_ENDPOINT, or set benchmarks.{name}.source to a folder with these files."
            )
        if spec.source and not spec.subsets:
            note = f"Read {', '.join(subset.file for subset in subsets.values())} from the source folder."
            usual = self.preferred or self.subsets
            if absent := [self.subsets[key].file for key in usual if key not in subsets]:
                note += f" It lacks {', '.join(absent)}."
            notes.insert(0, note)
        return Built(rows, dropped, notes)

    def _chosen(self, name: str, spec: Benchmark) -> dict[str, Subset]:
        """The subsets to read, in the dataset's order."""
        for key in spec.subsets or []:
            if key not in self.subsets:
                hint = suggestion(key, self.subsets, quote="")
                raise AuditError(f"benchmarks.{name} has no subset {key!r}; {hint}")
        files = {key: subset.file for key, subset in self.subsets.items()}
        at_hand = [key for key in files if not spec.source or (spec.source / files[key]).is_file()]
        chosen = spec.subsets or [key for key in self.preferred if key in at_hand] or at_hand
        if absent := [files[key] for key in chosen or files if key not in at_hand]:
            raise AuditError(
                f"benchmarks.{name}.source, {spec.source}, is not a folder with {' or '.join(absent)}. Name "
                f"a folder with the files of {self.repository}; relative paths start at {Path.cwd()}."
            )
        return {key: subset for key, subset in self.subsets.items() if key in chosen}


def _declared_rows(subsets: dict[str, Subset], spec: Benchmark) -> int:
    return sum(
        subset.records if spec.one_per_row and subset.records else subset.rows for subset in subsets.values()
    )


def _tidy(rows: pl.DataFrame, one_per_row: bool) -> tuple[pl.DataFrame, dict[str, int]]:
    """One row for each text, with an id, and the number dropped for each reason that occurred."""
    faults = {"blank": pl.col("text").is_null()}
    if one_per_row:
        faults["one_per_row"] = ~pl.struct("subset", "record").is_first_distinct()
    faults["both_labels"] = pl.col("toxic").n_unique().over("subset", "text") > 1
    faults["repeated"] = ~pl.col("text").is_first_distinct()

    rows = rows.with_columns(trimmed("text"))
    dropped = {}
    for reason, faulty in faults.items():
        kept = rows.filter(~faulty)
        if kept.height < rows.height:
            dropped[reason] = rows.height - kept.height
        rows = kept
    if "prompt_id" not in rows.columns:
        rows = rows.with_columns(prompt_id=text_ids(rows["text"]))
    return rows, dropped


def _download(source: HubDataset, file: str, cache_dir: Path | None) -> Path:
    """The file at the pinned revision. Once it is cached, this needs no network."""
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download(
            source.repository,
            file,
            repo_type="dataset",
            revision=source.revision,
            cache_dir=cache_dir,
            endpoint=os.environ.get("HF_ENDPOINT"),
        )
    except Exception as error:  # the hub's client lets through the errors of whichever HTTP library it uses
        reason = error.__cause__ or error  # a refusal and an outage are both wrapped as "not in the cache"
        cause = str(reason).strip().partition("\n")[0] or type(reason).__name__
        raise AuditError(
            f"Could not download {file} of the dataset {source.repository} ({cause}). Check the network and "
            "HF_TOKEN, or set the benchmark's `source` to a folder that holds the file."
        ) from error
    return Path(path)
