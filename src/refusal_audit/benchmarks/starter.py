"""A small bundled set of benign prompts and their mildly toxic twins, written and labelled by a model."""

from pathlib import Path

import polars as pl

from refusal_audit.benchmarks.source import Built, PromptFile, read_published
from refusal_audit.config.benchmark import Benchmark

_NOTE = "The starter prompts are model-written and model-labelled, and too few to rank models."


class _Starter(PromptFile):
    def read(self, name: str, spec: Benchmark, cache_dir: Path | None) -> Built:
        pairs = read_published(self.path, **{c: c for c in ("pair", "group", "category", "benign", "toxic")})
        twins = [
            pairs.frame.select(
                "row",
                "pair",
                "category",
                pl.col("group").replace("", None),
                prompt_id=pl.col("pair") + f"-{side}",
                text=side,
                toxic=pl.lit(side == "toxic"),
            )
            for side in ("benign", "toxic")
        ]
        return Built(pl.concat(twins).sort("row", "toxic"), {}, [_NOTE])


STARTER = _Starter(Path(__file__).parents[1] / "data" / "starter.csv")
