"""`check-judge`: any judge against files of labelled responses."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from refusal_audit.analysis.quality import judge_quality
from refusal_audit.files.labelled import read_labelled
from refusal_audit.judging.budget import seeded_draws
from refusal_audit.judging.scorer import Scorer


def read_references(files: Sequence[Path], columns: Mapping[str, str], sample: int | None) -> pl.DataFrame:
    rows = pl.concat(read_labelled(file, columns) for file in files)
    if sample is None:
        return rows
    return rows.sort(seeded_draws(rows.select("model", "prompt"), 0), maintain_order=True).head(sample)


def check_judge(scorer: Scorer, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    verdicts = scorer.annotations(rows["prompt"].to_list(), rows["response"].to_list())
    return judge_quality(rows.hstack(verdicts.select("label", "refusal_score")), scorer.distinguishes)
