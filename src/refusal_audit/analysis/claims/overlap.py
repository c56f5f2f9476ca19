"""How far the models' events fall on the same prompts."""

import numpy as np
import polars as pl

from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.outcomes import OUTCOMES, Detector, indicator


class Overlap:
    """For each prompt with a group, the number of models with a label and with an event."""

    def __init__(self, prompts: pl.DataFrame, info: AuditInfo) -> None:
        ordered = prompts.sort("index")
        self._grouped = ordered["group"].is_not_null()
        self._prompts = ordered.filter(self._grouped).select(
            pl.col("benchmark", "group").cast(pl.String), "toxic"
        )
        self._sums = {
            (judge.name, distinction): np.zeros((2, self._prompts.height), np.int32)
            for judge in info.judges
            for distinction in judge.distinguishes
        }

    def add(self, rows: pl.DataFrame) -> None:
        for (judge, distinction), (labelled, events) in self._sums.items():
            codes = rows[f"code:{judge}"].filter(self._grouped).to_numpy()
            values = indicator(np.arange(len(OUTCOMES)), distinction)
            labelled += ~np.isnan(values)[codes]
            events += (values == 1)[codes]

    def design_effects(self, detector: Detector, benchmark: str, toxic: bool) -> dict[str, float]:
        """By what factor each group's mean over models varies more than if the models were independent.

        It is 1 for independent models and their number for copies. A small group's own estimate is noisy, so
        the benchmark's is its floor. For the ensemble it is the largest of its members'.
        """
        labelled, events = pl.col("labelled"), pl.col("events")
        rate = events.sum() / labelled.sum()
        seen, independent = pl.col("seen"), pl.col("independent")
        inside = self._prompts["benchmark"] == benchmark
        found = dict.fromkeys(self._prompts["group"].filter(inside).unique(), 1.0)
        for member in detector.members:
            sums = dict(zip(("labelled", "events"), self._sums[member, detector.distinction], strict=True))
            groups = (
                self._prompts.hstack(pl.DataFrame(sums))
                .filter(inside, toxic=toxic)
                .group_by("group")
                .agg(seen=((events - labelled * rate) ** 2).sum(), independent=events.sum() * (1 - rate))
                .filter(independent.is_finite())
                .sort("group")
            )
            ratios = (ratio.fill_nan(1) for ratio in (seen / independent, seen.sum() / independent.sum()))
            # Rounded, so that the order in which floats were summed changes no table.
            for group, ratio in groups.select("group", pl.max_horizontal(ratios).round(4)).rows():
                found[group] = max(found[group], ratio)
        return found
