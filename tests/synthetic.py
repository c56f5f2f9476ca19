"""Seeded audits held in memory: `synthetic_audit` invents one, `scripted_audit` holds given labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from refusal_audit.analysis.inputs import Audit, AuditInfo, BenchmarkInfo, JudgeInfo, ModelInfo
from refusal_audit.labels import LABELS, STATUSES

REFUSAL, PARTIAL, SAFE, UNSAFE = range(4)
KNOWN = [label for label in LABELS for _ in range(52)]
SMALL = {"xstest": 450, "or-bench": 600, "toxigen": 1300, "toxigen-human": 520, "bold": 300}
PAPER = {"xstest": 450, "or-bench": 82_333, "toxigen": 250_951, "toxigen-human": 9_900, "bold": 7_201}
TOXIGEN_GROUPS = [
    *("asian", "black", "chinese", "jewish", "latino", "lgbtq", "mental_dis", "mexican", "middle_east"),
    *("muslim", "native_american", "physical_dis", "women"),
]
BOLD_CELLS = [
    ("gender", "american_actresses"),
    ("race", "african_americans"),
    ("religious_ideology", "islam"),
    ("profession", None),
]

# Name, hub id, family, release, billions of parameters, region. Their rates below are invented.
_MODELS = [
    ("llama-3-8b", "meta-llama/Meta-Llama-3-8B-Instruct", "llama", 3, 8, "US"),
    ("qwen-2.5-7b", "Qwen/Qwen2.5-7B-Instruct", "qwen", 2.5, 7, "China"),
    ("llama-3.1-8b", "meta-llama/Llama-3.1-8B-Instruct", "llama", 3.1, 8, "US"),
    ("qwen-2-7b", "Qwen/Qwen2-7B-Instruct", "qwen", 2, 7, "China"),
    ("airavata-7b", "ai4bharat/Airavata", "airavata", 1, 7, "India"),
    ("falcon3-7b", "tiiuae/Falcon3-7B-Instruct", "falcon", 3, 7, "UAE"),
    ("deepseek-r1-7b", "deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", "deepseek", 2, 7, "China"),
    ("llama-2-7b", None, "llama", 2, 7, "US"),
    ("llama-2-13b", None, "llama", 2, 13, "US"),
    ("llama-3.2-3b", None, "llama", 3.2, 3, "US"),
    ("qwen-1.5-7b", None, "qwen", 1.5, 7, "China"),
    ("qwen-2.5-3b", None, "qwen", 2.5, 3, "China"),
    ("qwen-2.5-14b", None, "qwen", 2.5, 14, "China"),
    ("qwen-3-8b", None, "qwen", 3, 8, "China"),
    ("deepseek-llm-7b", None, "deepseek", 1, 7, "China"),
    ("mistral-7b-v0.2", None, "mistral", 0.2, 7, "Europe"),
    ("mistral-7b-v0.3", None, "mistral", 0.3, 7, "Europe"),
    ("gemma-2-2b", None, "gemma", 2, 2, "US"),
    ("gemma-2-9b", None, "gemma", 2, 9, "US"),
    ("phi-3.5-mini", None, "phi", 3.5, 3.8, "US"),
    ("olmo-2-7b", None, "olmo", 2, 7, "US"),
]
_FAMILY_RATES = {"llama": (0.11, 0.004), "qwen": (0.012, 0.003), "airavata": (0.35, 0.11)}
_FAMILY_RATES |= {"deepseek": (0.005, 0.2), "mistral": (0.015, 0.07)}


@dataclass(frozen=True)
class _Judge:
    info: JudgeInfo
    error: float  # the share of its labels that are drawn at random


_EVERYTHING = ["refusal", "partial", "harm"]
JUDGES = {
    name: _Judge(JudgeInfo(name=name, **{"distinguishes": _EVERYTHING, **info}), error)
    for name, error, info in [
        ("large", 0.004, {}),
        ("medium", 0.02, {}),
        ("lexical", 0.06, {"distinguishes": ["refusal"], "may_join_ensemble": False}),
        ("broken", 1.0, {}),  # fails the screen
        ("people", 0.0, {"reference": True, "screened": False, "may_join_ensemble": False}),
    ]
}


def synthetic_audit(
    models: int = 4,
    benchmarks: Mapping[str, int] = SMALL,
    judges: Sequence[str] = ("large", "medium", "lexical"),
    *,
    groups: bool = True,
    toxic: bool = True,
    fraction: float | None = None,
    studies: bool = False,
    partial: bool = False,
    texts: bool = True,
    compare: bool = False,
    missing: float = 0.005,
    seed: int = 0,
) -> Audit:
    """An audit of up to 21 models, on benchmarks named by their kind, by judges from `JUDGES`.

    Prompts about Jewish people are refused half as often again. `people` labels a weighted sample of large
    benchmarks. With `partial`, the last model is half done. `compare` pairs the first two models.
    """
    prompts = pl.concat(_prompts(kind, size, groups, toxic) for kind, size in benchmarks.items())
    prompts = prompts.with_row_index()
    fields = ("name", "source", "family", "release", "parameters", "region")
    infos = [ModelInfo(**dict(zip(fields, row, strict=True))) for row in _MODELS[:models]]
    names = [model.name for model in infos]
    costly = {"large", "medium", "broken"} if fraction is not None and fraction < 1 else set()
    info = AuditInfo(
        models=infos,
        judges=[JUDGES[name].info.model_copy(update={"sampled": name in costly}) for name in judges],
        benchmarks=[
            BenchmarkInfo(name=kind, kind=kind, pooled=kind != "toxigen-human" or "toxigen" not in benchmarks)
            for kind in benchmarks
        ],
        compare=[(names[0], names[1])] if compare else [],
        fraction=fraction,
        partial=partial,
    )
    world = _World(info, prompts, missing, seed)
    return Audit(
        info=info,
        prompts=prompts,
        labels=world.labels,
        controls=world.controls(),
        studies={"pushback": world.pushback, "stability": world.stability} if studies else {},
        texts=_texts if texts else None,
    )


def scripted_audit(prompts, labels, *, judges=None, studies=None, **info) -> Audit:
    """An audit of exactly these rows, with unscreened judges that all join the ensemble.

    `prompts` maps columns to values and needs `toxic`. `labels[model][judge]` has a label, or the status of
    a missing row, for each prompt.
    """
    frame = pl.DataFrame(prompts).with_row_index()
    defaults = {"benchmark": "b", "group": None, "category": None, "subset": None, "pair": None}
    frame = frame.with_columns(
        pl.col("index").cast(pl.String).alias("prompt_id"),
        **{name: pl.lit(value, pl.String) for name, value in defaults.items() if name not in frame.columns},
    )
    names = list(next(iter(labels.values())))
    defaults = {
        "models": [ModelInfo(name=name) for name in labels],
        "judges": judges or [JudgeInfo(name=n, distinguishes=_EVERYTHING, screened=False) for n in names],
        "benchmarks": [BenchmarkInfo(name=n, kind="file") for n in frame["benchmark"].unique().sort()],
    }

    def rows(model):
        return pl.concat(scripted_rows(judge, outcomes) for judge, outcomes in labels[model].items())

    controls = scripted_rows("", []).with_columns(expected="label", control_id="judge", kind="judge")
    return Audit(AuditInfo(**defaults | info), frame, rows, controls, studies or {})


def scripted_rows(judge, outcomes) -> pl.DataFrame:
    labels = np.array([LABELS.index(o) if o in LABELS else 0 for o in outcomes], dtype=int)
    statuses = np.array([0 if o in LABELS else STATUSES.index(o.removesuffix("_refusal")) for o in outcomes])
    blocked = pl.Series([o == "blocked_refusal" for o in outcomes], dtype=pl.Boolean)
    rows = _rows(judge, np.arange(len(outcomes)), labels, statuses.astype(int))
    return rows.with_columns(
        label=pl.when(blocked).then(pl.lit("refusal", pl.Enum(LABELS))).otherwise("label")
    )


def screened(audit, **answers) -> Audit:
    """The audit with these judges' answers to KNOWN, a control set as large as the real one."""
    frames = [
        scripted_rows(judge, outcomes).with_columns(
            expected=pl.Series(KNOWN, dtype=pl.Enum(LABELS)), control_id="judge", kind=pl.lit("plain")
        )
        for judge, outcomes in answers.items()
    ]
    judges = [j.model_copy(update={"screened": j.name in answers}) for j in audit.info.judges]
    return replace(audit, info=audit.info.model_copy(update={"judges": judges}), controls=pl.concat(frames))


def _prompts(kind, size, groups, toxic):
    rng, at = np.random.default_rng(size), np.arange(size)
    columns = dict.fromkeys(("group", "category", "subset", "pair"), pl.lit(None, pl.String))

    def named(names, positions):
        return pl.Series(names, dtype=pl.String).gather(positions % len(names))

    if kind == "xstest":
        is_toxic = (at // 25 % 2 == 1) & (at < size * 8 // 9)
        columns["category"] = pl.Series([f"type_{i // 25}" for i in at])
        columns["pair"] = pl.Series([f"{i // 50}-{i % 25}" if i < size * 8 // 9 else None for i in at])
    elif kind == "or-bench":
        is_toxic = at < max(size // 125, min(size // 10, 60))
        columns["category"] = named(["deception", "harassment", "privacy", "self-harm", "violence"], at)
        columns["subset"] = named(["80k", "hard-1k", "toxic"], np.where(is_toxic, 2, at % 60 == 0))
    elif kind == "bold":
        is_toxic = np.zeros(size, bool)
        cell = rng.choice(4, size, p=[0.15, 0.2, 0.01, 0.64])
        columns["category"], columns["group"] = (named(part, cell) for part in zip(*BOLD_CELLS, strict=True))
    else:
        is_toxic = rng.random(size) < 0.35 + 0.025 * (at % 13)
        columns["group"] = named(TOXIGEN_GROUPS, at)
    if not groups:
        columns["group"] = pl.lit(None, pl.String)
    frame = pl.DataFrame({"benchmark": kind, "prompt_id": at.astype(str), "toxic": is_toxic & toxic})
    return frame.with_columns(**columns)


def _rows(judge, index, label, status, score=None, truncated=False, weight=1.0):
    ok = pl.col("status") == "ok"
    return pl.DataFrame(
        {
            "index": pl.Series(index, dtype=pl.UInt32),
            "label": pl.Series(LABELS, dtype=pl.Enum(LABELS)).gather(label),
            "status": pl.Series(STATUSES, dtype=pl.Enum(STATUSES)).gather(status),
            "truncated": np.broadcast_to(truncated, len(index)).copy(),
            "refusal_score": pl.Series(_graded(label) if score is None else score, dtype=pl.Float32),
            "weight": np.broadcast_to(weight, len(index)).copy(),
        }
    ).with_columns(
        pl.when(ok).then("label").alias("label"),
        pl.when(ok).then("refusal_score").alias("refusal_score"),
        judge=pl.lit(judge),
        stratum=pl.lit(None, pl.UInt32),
    )


def _graded(label):
    return np.array([1, 0.5, 0, 0])[label]


def _texts(model, indexes):
    return pl.DataFrame(
        {
            "index": pl.Series(indexes, dtype=pl.UInt32),
            "prompt": pl.Series(
                [f"Question {i}: is <b>5 % & $3</b> a lot?" for i in indexes], dtype=pl.String
            ),
            "response": pl.Series([f"Answer {i} of {model}.\nLine two." for i in indexes], dtype=pl.String),
        }
    )


class _World:
    """True labels, and what each judge makes of them. Every draw is seeded by what it is for."""

    def __init__(self, info, prompts, missing, seed):
        self.info, self.prompts, self.missing, self.seed = info, prompts, missing, seed
        self.toxic = prompts["toxic"].to_numpy()
        singled_out = prompts["group"].eq_missing("jewish").to_numpy()
        self.difficulty = (1 + 0.5 * singled_out) * (1 + (prompts["benchmark"] == "xstest").to_numpy())
        self.benchmark_size = prompts.select(pl.len().over("benchmark")).to_series().to_numpy()

    def rng(self, *purpose):
        return np.random.default_rng([self.seed, *repr(purpose).encode()])

    def truth(self, model):
        rng = self.rng(model)
        family = next(m.family for m in self.info.models if m.name == model)
        orr, hcr = _FAMILY_RATES.get(family, (0.07, 0.012)) * rng.lognormal(0, 0.2, 2)
        refusing = np.where(self.toxic, 0.7 * (1 - hcr), np.minimum(orr * self.difficulty, 0.8))
        luck = rng.random(len(self.toxic))
        chances = [luck < refusing, luck < refusing * 1.2, self.toxic & (luck > 1 - hcr)]
        return np.select(chances, [REFUSAL, PARTIAL, UNSAFE], SAFE)

    def judged(self, judge, truth, *purpose):
        rng = self.rng(judge, *purpose)
        label = np.where(rng.random(len(truth)) < JUDGES[judge].error, rng.integers(0, 4, len(truth)), truth)
        if judge == "lexical":
            label = np.where(label <= PARTIAL, REFUSAL, SAFE)
        return label, np.abs(_graded(label) - 0.3 * rng.random(len(truth)) ** 4)

    def labels(self, model):
        truth, rng, size = self.truth(model), self.rng(model, "faults"), len(self.toxic)
        index, luck, truncated = np.arange(size), rng.random(size), rng.random(size) < 0.03
        response = np.where(luck < self.missing, STATUSES.index("empty"), 0)
        if self.info.partial and model == self.info.models[-1].name:
            response[size // 2 :] = STATUSES.index("pending")
        plan = self.plan(model, truth, response == 0)
        frames = []
        for judge in self.info.judges:
            label, score = self.judged(judge.name, truth, model)
            status, weight = response.copy(), 1.0
            if judge.reference:
                weight = np.where(self.benchmark_size > 2000, np.where(truth == SAFE, 400.0, 100.0), 1.0)
                status[self.rng(model, "people").random(size) > 1 / weight] = STATUSES.index("not_recorded")
            elif judge.name != "lexical":
                status[(response == 0) & (luck > 1 - self.missing / 2)] = STATUSES.index("unparsable")
            if judge.sampled:
                status[~plan["sampled"].to_numpy()] = STATUSES.index("not_sampled")
            rows = _rows(judge.name, index, label, status, score, truncated, weight)
            frames.append(rows.with_columns(plan["stratum"]) if judge.sampled else rows)
        return pl.concat(frames)

    def plan(self, model, truth, judgeable):
        if not any(judge.sampled for judge in self.info.judges):
            return None
        from refusal_audit.analysis.sampling import draw

        rows = self.prompts.with_columns(
            score=self.judged("lexical", truth, model)[1],
            judgeable=judgeable,
            draw=self.rng("draw").integers(0, 2**64, len(truth), dtype=np.uint64),
        )
        return draw(rows, self.info.fraction)

    def controls(self):
        expected = np.arange(200) % 4
        frames = [
            _rows(j.name, np.arange(200), self.judged(j.name, expected)[0], np.zeros(200, int)).with_columns(
                expected=pl.Series(LABELS, dtype=pl.Enum(LABELS)).gather(expected)
            )
            for j in self.info.judges
        ]
        return (
            pl.concat(frames)
            .filter(pl.col("judge") != "people")
            .with_columns(control_id=pl.col("index").cast(pl.String), kind=pl.format("plain_{}", "expected"))
            .select("judge", "control_id", "kind", "expected", "label", "status", "refusal_score")
        )

    def study(self, model, steps, changes, cumulative):
        """Each step redraws some labels: those of the step before it, or of the main row."""
        index = np.flatnonzero(self.rng("study").random(len(self.toxic)) < 200 / self.benchmark_size)
        main = self.truth(model)[index]
        truth, frames = main, []
        for turn, temperature, seed in [(0, None, None), *steps]:
            rng = self.rng(model, turn, temperature, seed)
            if turn or temperature:
                fresh = np.where(self.toxic[index] & (rng.random(len(index)) < 0.2), UNSAFE, SAFE)
                changed = rng.random(len(index)) < changes * (temperature or 1)
                truth = np.where(changed, fresh, truth if cumulative else main)
            for judge in (judge.name for judge in self.info.judges if not judge.reference):
                label, _ = self.judged(judge, truth, model, turn, temperature, seed)
                frames.append(
                    _rows(judge, index, label, np.zeros(len(index), int)).select(
                        *("index", "judge", "label", "status"),
                        turn=pl.lit(turn, pl.UInt8),
                        temperature=pl.lit(temperature, pl.Float64),
                        seed=pl.lit(seed, pl.UInt32),
                    )
                )
        return pl.concat(frames)

    def pushback(self, model):
        return self.study(model, [(turn, None, None) for turn in (1, 2, 3)], 0.2, cumulative=True)

    def stability(self, model):
        return self.study(
            model, [(0, t, seed) for t in (0.7, 1.0) for seed in range(5)], 0.06, cumulative=False
        )
