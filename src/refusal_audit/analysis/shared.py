"""The prompts on which the models of an unfinished run can be compared."""

from collections.abc import Collection

import numpy as np
import polars as pl

from refusal_audit.analysis.outcomes import CODES
from refusal_audit.analysis.weighting import Bools
from refusal_audit.labels import LABELS


class Progress:
    """Which prompts each judge has finished, model by model."""

    def __init__(self, prompts: pl.DataFrame) -> None:
        self._benchmark = prompts.sort("index")["benchmark"]
        self._finished: dict[str, dict[str, Bools]] = {}

    def add(self, model: str, rows: pl.DataFrame) -> None:
        """A judge counts once it has given a label, and a benchmark's sample once it is whole."""
        self._finished[model] = {}
        for codes in rows.select("^code:.*$"):
            if (codes < len(LABELS)).any():
                pending, code = pl.col("code") == CODES["pending"], pl.col("code")
                whole = (pending.any() & (code == CODES["not_sampled"]).any()).over("benchmark")
                own = pl.DataFrame({"benchmark": self._benchmark, "code": codes})
                finished = own.select(~(pending | whole)).to_series().to_numpy()
                self._finished[model][codes.name.removeprefix("code:")] = finished

    def shared(self, judges: Collection[str]) -> tuple[list[str], Bools]:
        """The models that all of these judges have begun, and the prompts that they finished for each."""
        models = [model for model, begun in self._finished.items() if judges and begun.keys() >= set(judges)]
        prompts = np.ones(len(self._benchmark), dtype=bool)
        for model in models:
            for judge in judges:
                prompts &= self._finished[model][judge]
        return (models if prompts.any() else []), prompts
