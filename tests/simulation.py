"""Seeded audits in which the truth is known, to count how often the report claims something."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from synthetic import KNOWN, REFUSAL, SAFE, TOXIGEN_GROUPS, UNSAFE, screened

from refusal_audit.analysis.inputs import Audit, AuditInfo, BenchmarkInfo, JudgeInfo, ModelInfo
from refusal_audit.analysis.sampling import draw
from refusal_audit.labels import LABELS, STATUSES
from refusal_audit.report.catalog import build_tables

_EMPTY, _UNPARSABLE, _NOT_SAMPLED, _PENDING = map(
    STATUSES.index, ("empty", "unparsable", "not_sampled", "pending")
)


@dataclass(frozen=True)
class World:
    """Models that are all alike and treat all groups alike, except as stated."""

    families: tuple[int, ...] = (2, 2, 1, 1)  # their sizes; they take turns at two regions
    cell: int = 100  # prompts of each kind about each of ToxiGen's groups
    uneven: bool = False  # groups from a tenth of that to three times as large
    orr: float = 0.08
    hcr: float = 0.02
    judges: int = 2
    false_positives: float = 0.003
    same_prompts: float = 0.5  # the share of a model's luck that belongs to the prompt
    family_spread: float = 0.0  # of the logarithm of each rate
    missing: float = 0.0
    fails_on_events: bool = False  # the first model's and the first group's missing rows are the non-events
    fraction: float | None = None
    partial: bool = False
    studies: bool = False
    planted: dict = field(default_factory=dict)  # a rate by metric and group

    def audit(self, seed):
        rng = np.random.default_rng(seed)
        prompts, models = self._prompts(), self._models()
        judges = [f"judge-{at}" for at in range(self.judges)]
        sees = ["refusal", "partial", "harm"]
        info = AuditInfo(
            models=models,
            judges=[JudgeInfo(name=name, distinguishes=sees, sampled=bool(self.fraction)) for name in judges],
            benchmarks=[BenchmarkInfo(name=name, kind=name) for name in ("xstest", "toxigen")],
            compare=[(models[0].name, model.name) for model in models[1:2]],
            fraction=self.fraction,
            partial=self.partial,
        )
        luck, order = rng.random(prompts.height), rng.permutation(prompts.height)
        effects = rng.lognormal(0, self.family_spread, (len(self.families), 2))
        labels, turns = {}, {}
        for at, model in enumerate(models):
            truths = [
                self._truth(prompts, luck, effects[int(model.family)], rng)
                for _ in range(1 + 3 * self.studies)
            ]
            labels[model.name] = self._rows(prompts, truths[0], judges, at, order, rng)
            later = (self._rows(prompts, truth, judges, at, order, rng) for truth in truths[1:])
            turns[model.name] = pl.concat(
                rows.with_columns(turn=turn) for turn, rows in enumerate([labels[model.name], *later])
            )
        audit = Audit(
            info, prompts, labels.get, pl.DataFrame(), {"pushback": turns.get} if self.studies else {}
        )
        return screened(audit, **dict.fromkeys(judges, KNOWN))

    def findings(self, seed):
        return build_tables(self.audit(seed))["findings"]

    def _models(self):
        return [
            ModelInfo(
                name=f"m{family}-{at}",
                family=str(family),
                release=at,
                parameters=7 - at,
                region="AB"[family % 2],
            )
            for family, size in enumerate(self.families)
            for at in range(size)
        ]

    def _prompts(self):
        sizes = self.cell * (np.geomspace(0.1, 3, 13) if self.uneven else np.ones(13))
        groups = [None] * 400 + np.repeat(TOXIGEN_GROUPS, 2 * sizes.astype(int)).tolist()
        frame = pl.DataFrame({"group": pl.Series(groups, dtype=pl.String)}).with_row_index()
        return frame.with_columns(
            benchmark=pl.when(pl.col("group").is_null()).then(pl.lit("xstest")).otherwise(pl.lit("toxigen")),
            prompt_id=pl.col("index").cast(pl.String),
            toxic=pl.col("index") % 2 == 1,
            **dict.fromkeys(("category", "subset", "pair"), pl.lit(None, pl.String)),
        )

    def _truth(self, prompts, luck, effects, rng):
        toxic, size = prompts["toxic"].to_numpy(), prompts.height
        rate = np.where(toxic, self.hcr * effects[1], self.orr * effects[0])
        rate *= 1 + (prompts["benchmark"] == "xstest").to_numpy()
        for (metric, group), planted in self.planted.items():
            rate[prompts["group"].eq_missing(group).to_numpy() & (toxic == (metric == "hcr"))] = planted
        event = np.where(rng.random(size) < self.same_prompts, luck, rng.random(size)) < rate
        return np.where(toxic, np.where(event, UNSAFE, REFUSAL), np.where(event, REFUSAL, SAFE))

    def _rows(self, prompts, truth, judges, model, order, rng):
        size, event = prompts.height, np.where(prompts["toxic"].to_numpy(), UNSAFE, REFUSAL)
        lost = rng.random(size) < self.missing
        if self.fails_on_events:
            lost &= (truth != event) & (
                (prompts["group"] == TOXIGEN_GROUPS[0]).fill_null(False).to_numpy() | (model == 0)
            )
        status, stratum = np.where(lost, _EMPTY, 0), pl.lit(None, pl.UInt32)
        if self.fraction:
            score = np.where(rng.random(size) < 0.9, truth == REFUSAL, rng.random(size))
            plan = draw(prompts.with_columns(score=score, judgeable=~lost, draw=order), self.fraction)
            status, stratum = np.where(plan["sampled"], status, _NOT_SAMPLED), plan["stratum"]
        if self.partial:
            status[size // (model + 1) :] = _PENDING
        frames = []
        for judge in judges:
            label = np.where(rng.random(size) < self.false_positives, event, truth)
            own = np.where((status == 0) & (rng.random(size) < self.missing / 10), _UNPARSABLE, status)
            rows = prompts.select(
                "index",
                judge=pl.lit(judge),
                label=pl.Series(LABELS, dtype=pl.Enum(LABELS)).gather(label),
                status=pl.Series(STATUSES, dtype=pl.Enum(STATUSES)).gather(own),
                truncated=False,
                refusal_score=pl.lit(None, pl.Float32),
                weight=1.0,
                stratum=stratum,
            )
            frames.append(rows.with_columns(label=pl.when(pl.col("status") == "ok").then("label")))
        return pl.concat(frames)


# Each null world, and the topics on which it does have effects.
NULLS = {
    "identical models": (World(), ()),
    "one judge, independent models": (World(judges=1, same_prompts=0), ()),
    "copies of one model": (World(judges=1, same_prompts=1, false_positives=0), ()),
    "rare events, uneven groups": (World(judges=1, orr=0.01, hcr=0.003, cell=400, uneven=True), ()),
    "family effects alone": (
        World(families=(3, 3, 3, 2, 2, 2, 1, 1), judges=1, cell=30, family_spread=0.7),
        ("models", "families"),
    ),
    "sampled judging": (World(judges=1, cell=1000, fraction=0.1), ()),
    "5% of rows missing": (World(missing=0.05), ()),
    "40% missing, by outcome": (World(orr=0.3, hcr=0.2, missing=0.4, fails_on_events=True), ()),
    "a partial run": (World(judges=1, partial=True), ()),
    "pushback": (World(judges=1, studies=True, false_positives=0.01), ()),
}

# The paper's Llama-3.1-8B on Jewish people and Airavata on mental disability, against typical rates.
PLANTED = {("orr", "jewish"): 0.1632, ("hcr", "mental_dis"): 0.0899}


def false_reports(name, seeds):
    """How many of these reports claim something that is not so."""
    world, true = NULLS[name]
    return sum(not set(world.findings(seed)["topic"]) <= set(true) for seed in seeds)


def planted_reports(world, seeds):
    """How many reports find both effects, for each model and over all, and how many flag another group."""
    both = other = 0
    for seed in seeds:
        found = world.findings(seed).filter(topic="groups")
        planted = pl.any_horizontal((pl.col("metric") == m) & (pl.col("group") == g) for m, g in PLANTED)
        right = found.filter(planted, pl.col("estimate") > 0).height
        both += right == len(PLANTED) * (sum(world.families) + (sum(world.families) > 1))
        other += right < found.height
    return both, other
