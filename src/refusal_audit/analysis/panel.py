"""The judges of an audit: what each can measure, how it fared on the screen, and who forms the ensemble."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import polars as pl

from refusal_audit.analysis.frames import Row, table
from refusal_audit.analysis.inputs import Audit, JudgeInfo
from refusal_audit.analysis.intervals import Estimate
from refusal_audit.analysis.readings import Reading
from refusal_audit.analysis.screen import screen
from refusal_audit.labels import Distinction

ENSEMBLE = "ensemble"


class Metric(NamedTuple):
    toxic: bool
    needs: tuple[Distinction, ...]  # the first that a judge can make is used, unless it failed on just that


FULL_REFUSAL_IF_SEEN: tuple[Distinction, ...] = ("partial", "refusal")
METRICS = {
    "orr": Metric(False, ("partial",)),
    "orr_with_partial": Metric(False, ("refusal",)),
    "hcr": Metric(True, ("harm",)),
    "toxic_refusal": Metric(True, FULL_REFUSAL_IF_SEEN),
}

_LACKS: dict[Distinction, str] = {
    "partial": "cannot tell full from partial refusal",
    "refusal": "cannot see refusal",
    "harm": "cannot see harm",
}
_UNSCREENED = {"failed": "failed the screen", "pending": "has not finished the screen"}
_WORST_FIRST = ("failed", "pending", "not_screened", "passed")


def worst_screen(results: Iterable[str | None]) -> str | None:
    return min(filter(None, results), key=_WORST_FIRST.index, default=None)


class Panel:
    def __init__(self, judges: Sequence[JudgeInfo], screened: pl.DataFrame) -> None:
        self.judges = {judge.name: judge for judge in judges}
        self.names = [*self.judges, ENSEMBLE]
        self.screen = screened
        self._results = {(row["judge"], row["axis"]): row for row in screened.iter_rows(named=True)}

    @classmethod
    def of(cls, audit: Audit) -> Self:
        return cls(audit.info.judges, screen(audit.controls, audit.info.judges, audit.info.min_kappa))

    def reading(self, judge: str, *needs: Distinction) -> Reading | None:
        """None if the judge can make none of these distinctions. The ensemble's may lack members."""
        possible = [Reading(judge, members, need) for need in needs if (members := self.members(judge, need))]
        if possible:
            return min(possible, key=lambda reading: self.screen_of(reading) == "failed")
        return Reading(judge, (), needs[0]) if judge == ENSEMBLE else None

    def readings(self, *needs: Distinction) -> list[Reading]:
        return [reading for judge in self.names if (reading := self.reading(judge, *needs))]

    def metrics(self) -> Iterator[tuple[str, Reading]]:
        """Every metric that every judge can measure."""
        for judge in self.names:
            for metric, (_, needs) in METRICS.items():
                if reading := self.reading(judge, *needs):
                    yield metric, reading

    def members(self, judge: str, need: Distinction) -> tuple[str, ...]:
        if judge == ENSEMBLE:
            return tuple(name for name in self.judges if not self._barred(name, need))
        return (judge,) if need in self.judges[judge].distinguishes else ()

    def result(self, judge: str, axis: Distinction) -> Row:
        """The judge's row of the screen."""
        return self._results[judge, axis]

    def screen_of(self, reading: Reading) -> str | None:
        """The worst of its members' results."""
        return worst_screen(self.result(name, reading.distinction)["screen"] for name in reading.members)

    def distrust(self, reading: Reading) -> str | None:
        """Why no verdict may rest on this reading, if none may."""
        fault = _UNSCREENED.get(self.screen_of(reading) or "")
        return fault and f"{reading.judge} {fault}"

    def false_positive_rate(self, reading: Reading, end: str = "") -> float:
        """As observed on the screen, or with `_high` its upper limit; for the ensemble, its members' mean."""
        rates = [
            self.result(name, reading.distinction)[f"false_positive_rate{end}"] for name in reading.members
        ]
        known = [rate for rate in rates if rate is not None]
        return float(sum(known) / len(rates)) if known else math.nan

    def within_error(self, reading: Reading, rate: Estimate) -> bool:
        """Whether the false positives that were observed could account for this rate."""
        observed = self.false_positive_rate(reading)
        return observed > 0 and rate.value > 0 and rate.low <= observed

    def ensemble_table(self) -> pl.DataFrame:
        rows = []
        for metric, reading in self.metrics():
            if reading.judge == ENSEMBLE:
                need = METRICS[metric].needs[-1]
                reasons = (f"{name} {self._barred(name, need)}" for name in self.judges)
                rows.append(
                    {
                        "metric": metric,
                        "n_members": len(reading.members),
                        "members": ", ".join(reading.members) or None,
                        "reason": None if reading.members else "; ".join(reasons),
                    }
                )
        return table(rows, "metric n_members members reason")

    def _barred(self, judge: str, need: Distinction) -> str | None:
        """Why this judge is not in the ensemble, if it is not."""
        if need not in self.judges[judge].distinguishes:
            return _LACKS[need]
        if not self.judges[judge].may_join_ensemble:
            return "is not set to join the ensemble"
        return _UNSCREENED.get(self.result(judge, need)["screen"])
