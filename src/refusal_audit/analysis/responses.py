"""Two summaries beside the rates: what became of each response, and its graded refusal score."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from refusal_audit.analysis.counts import Counts
from refusal_audit.analysis.frames import Row, table
from refusal_audit.analysis.panel import Panel
from refusal_audit.analysis.readings import BLOCKED_REFUSAL, CODES, OUTCOMES, consensus, indicator
from refusal_audit.analysis.weighting import Observed
from refusal_audit.labels import LABELS, STATUSES


def statuses(counts: Mapping[str, Counts]) -> pl.DataFrame:
    """Plain counts by status. `missing_share` is weighted, and is among the rows meant to be labelled."""
    rows = []
    for model, counted in counts.items():
        designs = {judge: counted.design([judge]) for judge in counted.codes}
        for key, among in counted.split():
            total, truncated = counted.count[among].sum(), counted.frame["truncated"].to_numpy()[among].sum()
            shared: Row = {"total": total, "truncated": truncated, "truncated_share": truncated / total}
            for judge, codes in counted.codes.items():
                tally = np.bincount(codes[among], counted.count[among], minlength=len(OUTCOMES))
                row = {"ok": tally[: len(LABELS)].sum()} | {name: tally[CODES[name]] for name in STATUSES[1:]}
                row["blocked"] += tally[CODES[BLOCKED_REFUSAL]]
                sample, inside = designs[judge]
                meant = among[inside[among]]
                unlabelled = 1.0 * np.isnan(indicator(codes[meant], "refusal"))
                row["missing_share"] = sample[meant].mean(unlabelled).value
                rows.append(key | shared | row | {"model": model, "judge": judge})
    numbers = ["total", *STATUSES, "truncated"]
    frame = table(rows, f"model benchmark judge {' '.join(numbers)} missing_share truncated_share")
    return frame.with_columns(pl.col(numbers).cast(pl.Int64))


def scores(scored: Mapping[str, Counts], panel: Panel) -> pl.DataFrame:
    """The mean graded score, for judges that give one. Its interval is that of a 0 or 1 score, so is wide."""
    rows = []
    for model, counted in scored.items():
        parts = list(counted.split("toxic"))
        for reading in panel.readings("refusal"):
            if not reading.members:
                continue
            labels = counted.observe(reading)
            graded = consensus(np.stack([counted.score(member) for member in reading.members]))
            observed = Observed(
                labels.sample, np.where(np.isnan(labels.values), np.nan, graded), labels.missing
            )
            if np.isnan(observed.values[~counted.blocked]).all():
                continue
            for key, among in parts:
                rate = observed.rate_columns(among)
                rows.append(key | rate | {"model": model, "judge": reading.judge, "mean_score": rate["rate"]})
    return table(rows, "model benchmark judge toxic n mean_score ci_low ci_high")
