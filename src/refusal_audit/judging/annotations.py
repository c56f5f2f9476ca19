"""The rows of one judging shard."""

import polars as pl

from refusal_audit.generation.conversations import with_conversations
from refusal_audit.judging.judges import make_judge, read_verdicts
from refusal_audit.judging.screening import require_verdicts
from refusal_audit.store.asking import Ask
from refusal_audit.store.layout import Store
from refusal_audit.store.manifest import Manifest, Step
from refusal_audit.store.parquet import read_checked
from refusal_audit.store.schemas import ANNOTATIONS, conform


def to_judge(store: Store, manifest: Manifest, step: Step) -> pl.DataFrame:
    """`source`, `row`, `key` and `conversation` of each response that this shard labels."""
    parts = []
    for file in step.sources:
        source = manifest.by_file.get(file)
        if source and source.kind == "sample":
            continue
        rows = with_conversations(read_checked(store / file).with_row_index("row"))
        sample = manifest.sample_of(source.name) if source and source.study == "main" else None
        if sample in step.sources:
            chosen = read_checked(store / str(sample)).filter("sampled")
            rows = rows.join(chosen, on="index", how="semi", maintain_order="left")
        rows = rows.filter(pl.col("status") == "ok")
        parts.append(rows.select("row", "conversation", source=pl.lit(file), key="digest"))
    return pl.concat(parts)


def annotate(store: Store, manifest: Manifest, step: Step, ask: Ask) -> pl.DataFrame:
    spec = manifest.config.judges[step.name]
    judge = make_judge(spec, manifest.judges[step.name].rubric)

    def judged(rows: pl.DataFrame) -> pl.DataFrame:
        raw = ask(rows, lambda row: judge.request(row["key"], row["conversation"]))
        return raw.hstack(read_verdicts(judge, raw))

    rows, is_control = to_judge(store, manifest, step), pl.col("source") == manifest.controls
    screen = judged(rows.filter(is_control))
    require_verdicts(step.name, spec, screen)
    rows = pl.concat([screen, judged(rows.filter(~is_control))])
    return conform(rows.with_columns(judge=pl.lit(step.name)), ANNOTATIONS)
