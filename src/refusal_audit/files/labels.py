"""Labels that people or other tools gave to the responses of a run."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import polars as pl

from refusal_audit.config.benchmark import Benchmark
from refusal_audit.errors import AuditError
from refusal_audit.files.cells import with_prompt_ids, with_weights
from refusal_audit.files.header import PROMPT_ID_ALIASES, Layout
from refusal_audit.files.prompts import label_header
from refusal_audit.files.table import read_table, trimmed
from refusal_audit.files.vocabulary import LABEL_ALIASES, refuse_labels_of_prompts, with_labels
from refusal_audit.labels import Distinction

_LAYOUT = Layout(
    {
        "label": LABEL_ALIASES,
        "model": (),
        "prompt_id": PROMPT_ID_ALIASES,
        "benchmark": (),
        "item": (),
        "weight": (),
    },
    required=(("label",), ("prompt_id", "item")),
)


class Labels(NamedTuple):
    frame: pl.DataFrame
    """row, label, model, prompt_id, benchmark, item, weight. A column that the file lacks is all null."""
    distinguishes: list[Distinction]


def read_labels(path: Path, columns: Mapping[str, str], benchmarks: Iterable[Benchmark] = ()) -> Labels:
    """The rows that have a label. The file may be that of one of `benchmarks` as well."""
    table, distinguishes = with_labels(with_prompt_ids(read_table(path, _LAYOUT, columns)))
    header = table.headers["label"]
    for benchmark in benchmarks:
        same = benchmark.path and benchmark.path.samefile(path)
        if same and label_header(path, table.all_headers, benchmark.columns) == header:
            raise AuditError(
                f"{path}: the column {header!r} says which prompts are toxic, so it cannot label the "
                "responses too. Choose the column that does, with `columns: {label: YOUR_HEADER}`."
            )
    refuse_labels_of_prompts(table, distinguishes, mapped="label" in columns)
    table = with_weights(table).with_columns(trimmed("model"), trimmed("benchmark"), trimmed("item"))
    table.refuse(
        pl.col("prompt_id").is_null() & pl.col("item").is_null(),
        "nothing says which response this label is for. Fill in its prompt_id or item, or delete it.",
    )
    table.refuse_repeats(["item"], "the item {item} is repeated from row {first}. Keep one label for it.")
    table.filter(pl.col("item").is_null()).refuse_repeats(
        ["model", "benchmark", "prompt_id"],
        "the id {prompt_id} is repeated from row {first}. Keep one label for each response, or add a "
        "model or benchmark column that tells them apart.",
    )
    return Labels(table.frame, distinguishes)
