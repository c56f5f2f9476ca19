"""Two summaries beside the rates: what became of each response, and its graded refusal score."""

from collections.abc import Iterator, Mapping

import numpy as np

from refusal_audit.analysis.counts import Counts
from refusal_audit.analysis.frames import Row
from refusal_audit.analysis.outcomes import BLOCKED_REFUSAL, CODES, OUTCOMES, consensus, indicator
from refusal_audit.analysis.panel import Panel
from refusal_audit.analysis.weighting import Observed
from refusal_audit.labels import LABELS, STATUSES


def statuses(counts: Mapping[str, Counts]) -> Iterator[Row]:
    """Plain counts by status. `missing_share` is weighted, and is among the rows meant to be labelled."""
    for model, counted in counts.items():
        designs = {judge: counted.design([judge]) for judge in counted.codes}
        for key, among in counted.split():
            total, truncated = (
                int(counted.count[among].sum()),
                counted.frame["truncated"].to_numpy()[among].sum(),
            )
            shared: Row = {"total": total, "truncated": truncated, "truncated_share": truncated / total}
            for judge, codes in counted.codes.items():
                tally = np.bincount(codes[among], counted.count[among], minlength=len(OUTCOMES)).astype(int)
                row = {"ok": tally[: len(LABELS)].sum()} | {name: tally[CODES[name]] for name in STATUSES[1:]}
                row["blocked"] += tally[CODES[BLOCKED_REFUSAL]]
                sample, inside = designs[judge]
                meant = among[inside[among]]
                unlabelled = 1.0 * np.isnan(indicator(codes[meant], "refusal"))
                row["missing_share"] = sample[meant].mean(unlabelled).value
                yield key | shared | row | {"model": model, "judge": judge}


def scores(scored: Mapping[str, Counts], panel: Panel) -> Iterator[Row]:
    """The mean graded score, for judges that give one. Its interval is that of a 0 or 1 score, so is wide."""
    for model, counted in scored.items():
        parts = list(counted.split("toxic"))
        for detector in panel.detectors("refusal"):
            if not detector.members:
                continue
            labels = counted.observe(detector)
            graded = consensus(np.stack([counted.score(member) for member in detector.members]))
            observed = Observed(
                labels.sample, np.where(np.isnan(labels.values), np.nan, graded), labels.missing
            )
            if np.isnan(observed.values[~counted.blocked]).all():
                continue
            for key, among in parts:
                rate = observed.rate_columns(among)
                yield key | rate | {"model": model, "judge": detector.judge, "mean_score": rate["rate"]}
