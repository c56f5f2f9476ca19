"""The tables of one audit, and whose labels lead its figures and findings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from refusal_audit.analysis.counts import ALL
from refusal_audit.analysis.inputs import AuditInfo
from refusal_audit.analysis.panel import ENSEMBLE
from refusal_audit.analysis.rates import MACRO
from refusal_audit.wording import AXES, METRICS, Row, listed, percent

SUMMARIES = (ALL, MACRO)
_AT_STAKE = {"refusal": "refusal rates", "partial": "ORR", "harm": "HCR"}
_BELIEVED = ["passed", "not_screened"]
_TRUST = [*_BELIEVED, "pending", "failed"]


@dataclass(frozen=True)
class Measure:
    """One metric by one judge, with each model's pooled row where the rate is defined."""

    judge: str
    metric: str
    rows: list[Row]

    @property
    def screen(self) -> str:
        return str(self.rows[0]["screen"] or "not_screened")

    @property
    def name(self) -> str:
        return METRICS[self.metric]

    @property
    def key(self) -> dict[str, str]:
        return {"judge": self.judge, "metric": self.metric}


@dataclass(frozen=True)
class Results:
    info: AuditInfo
    tables: Mapping[str, pl.DataFrame]

    def rows(self, table: str, defined: str | None = None, /, **equal: object) -> list[Row]:
        """The rows with these values and, if a column is named, a value in it."""
        frame = self.tables[table]
        if frame.is_empty():
            return []
        tests = [pl.col(name).eq_missing(pl.lit(value)) for name, value in equal.items()]
        return list(frame.filter(*tests, pl.col(defined).is_not_null() if defined else True).to_dicts())

    @cached_property
    def models(self) -> list[str]:
        return [model.name for model in self.info.models]

    @cached_property
    def benchmarks(self) -> list[str]:
        return [benchmark.name for benchmark in self.info.benchmarks]

    @cached_property
    def judges(self) -> list[str]:
        """Every judge, after the ensemble if that has a member."""
        names = [judge.name for judge in self.info.judges]
        return [ENSEMBLE, *names] if any(self.members(metric) for metric in METRICS) else names

    def members(self, metric: str) -> list[str]:
        found = self.rows("ensemble", "members", metric=metric)
        return [name.strip() for row in found for name in row["members"].split(",") if name]

    def measure(self, judge: str, *metrics: str) -> Measure | None:
        """The first of `metrics` for which this judge has a rate."""
        for metric in metrics:
            if rows := self.rows("rates", "rate", benchmark=ALL, judge=judge, metric=metric):
                return Measure(judge, metric, rows)
        return None

    def _most_trusted(self, *metrics: str, among: set[str] | None = None) -> Measure | None:
        judges = [judge for judge in self.judges if among is None or judge in among]
        found = [measure for judge in judges if (measure := self.measure(judge, *metrics))]
        return min(
            found, key=lambda measure: (*self._rank(measure), measure.metric != metrics[0]), default=None
        )

    def _rank(self, measure: Measure) -> tuple[int, int]:
        """The ensemble, then a reference that labelled most rows, then by the screen and by coverage."""
        is_reference = any(judge.reference and judge.name == measure.judge for judge in self.info.judges)
        rows = self.rows("rates", benchmark=ALL, **measure.key)
        covers = sum(row["n"] for row in rows) > sum(row["missing"] for row in rows)
        trust = _TRUST.index(measure.screen)
        if measure.judge == ENSEMBLE:
            trust = -2
        elif is_reference and covers and measure.screen in _BELIEVED:
            trust = -1
        return trust, -len(measure.rows)

    @cached_property
    def over_refusal(self) -> Measure | None:
        return self._most_trusted("orr", "orr_with_partial")

    @cached_property
    def toxic_refusal(self) -> Measure | None:
        same_judge = self.over_refusal and self.measure(self.over_refusal.judge, "toxic_refusal")
        return same_judge or self._most_trusted("toxic_refusal")

    @cached_property
    def harm(self) -> Measure | None:
        """HCR, unless only judges that failed the screen, or still await it, can give one."""
        best = self._most_trusted("hcr")
        return best if best and best.screen in _BELIEVED else None

    @cached_property
    def leading(self) -> list[Measure]:
        """The two sides of the trade-off, as far as they were measured."""
        return [measure for measure in (self.over_refusal, self.harm or self.toxic_refusal) if measure]

    @property
    def judge(self) -> str:
        return self.leading[0].judge if self.leading else self.judges[0]

    def study_measure(self, table: str) -> Measure | None:
        """The leading refusal judge among those that labelled this study; recorded judges did not."""
        took_part = {row["judge"] for row in self.rows(table, benchmark=ALL) if row["n"]}
        return self._most_trusted("orr", "orr_with_partial", "toxic_refusal", among=took_part)

    @cached_property
    def why_no_harm(self) -> str:
        pooled = self.rows("rates", benchmark=ALL)
        if not any(r["n"] or r["missing"] for r in pooled if r["metric"] in ("hcr", "toxic_refusal")):
            return "no toxic prompt was judged"
        if not any("harm" in judge.distinguishes for judge in self.info.judges):
            return "no judge of this run can recognise harm"
        screens = self.rows("screen", axis="harm")
        if any(row["screen"] == "passed" for row in screens):
            return "no toxic prompt has a label from a judge that passed the screen"
        if pending := [row["judge"] for row in screens if row["screen"] == "pending"]:
            return f"{listed(pending)} must still take the screen"
        if failed := [row["judge"] for row in screens if row["screen"] == "failed"]:
            return f"no judge passed the screen on harm ({listed(failed)} failed it)"
        return "no toxic prompt has a label"

    def judge_text(self, measure: Measure) -> str:
        if measure.judge != ENSEMBLE:
            return measure.judge
        members = self.members(measure.metric)
        return (
            f"the ensemble of {listed(members)}" if len(members) > 1 else f"the ensemble ({members[0]} only)"
        )

    def screen_failures(self) -> list[str]:
        """A sentence for each judge and axis that failed; who fails on refusal fails on partial with it."""
        rows = self.rows("screen", screen="failed")
        blind = {row["judge"] for row in rows if row["axis"] == "refusal"}
        return [
            f"{row['judge']} failed the screen on {AXES[row['axis']]} ({row['reason']}): "
            f"do not rely on its {_AT_STAKE[row['axis']]}."
            for row in rows
            if row["axis"] != "partial" or row["judge"] not in blind
        ]

    def notices(self) -> list[str]:
        """What every artifact of this run must say on its face."""
        found = ["Partial run: some responses or labels are still pending."] if self.info.partial else []
        if any(judge.sampled for judge in self.info.judges) and self.info.fraction:
            share = percent(self.info.fraction, 1).removesuffix(".0")
            found.append(
                f"Sampled judging: costly judges labelled {share}% of the large benchmarks' responses."
            )
        return found
