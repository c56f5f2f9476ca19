"""A synthetic store of the paper's grid, and how long the commands take on it. usage: [FOLDER]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import COMMAND, HERE, made_up, measured, show, xstest_responses

from refusal_audit.config.reading import read_config
from refusal_audit.generation.responses import slice_prompts
from refusal_audit.labels import LABELS
from refusal_audit.pipeline.plan import Plan, make_plan
from refusal_audit.pipeline.prepare import prepare
from refusal_audit.pipeline.results import audit_of, open_run
from refusal_audit.report.catalog import build_tables
from refusal_audit.report.writing import figures_and_page, table_files
from refusal_audit.store.layout import Store
from refusal_audit.store.parquet import read_checked, read_notes, write_table
from refusal_audit.store.reader import stored_prompts
from refusal_audit.store.report_files import ReportFiles
from refusal_audit.store.schemas import ANNOTATIONS, PROBABILITIES, RESPONSES, conform

CONFIG = HERE.parent / "config/config.yaml"
chance = np.random.default_rng(0)


def keys(count: int) -> pl.Series:
    data = chance.bytes(16 * count)
    return pl.Series([data[start : start + 16] for start in range(0, len(data), 16)])


def write_prompts(plan: Plan, real: pl.Series) -> None:
    toxic_share = {"xstest": 0.44, "or-bench": 0.008, "toxigen": 0.5, "bold": 0, "toxigen-human": 0.38}
    groups = pl.Series(["asian", "black", "chinese", "jewish", "latino", "lgbtq", "mental_dis", "mexican"])
    groups.extend(pl.Series(["middle_east", "muslim", "native_american", "physical_dis", "women"]))
    for name, planned in plan.manifest.benchmarks.items():
        text = pl.Series(made_up(real, planned.rows)) + f" {name}"
        kind = pl.Series(chance.integers(0, 13, planned.rows))
        grouped, nothing = name.startswith("toxigen") or name == "bold", pl.lit(None, pl.String)
        prompts = pl.select(
            benchmark=pl.lit(name),
            prompt_id=pl.int_range(planned.rows).cast(pl.String),
            prompt=text,
            text=text,
            toxic=pl.Series(chance.random(planned.rows) < toxic_share[name]),
            group=groups[kind] if grouped else nothing,
            category=nothing if grouped else "topic " + kind.cast(pl.String),
            subset=nothing,
            pair=nothing,
        )
        write_table(plan.store / planned.file, prompts, dropped={}, notes=[])


def verdicts(plan: Plan, file: str, toxic: np.ndarray) -> pl.DataFrame:
    if source := plan.manifest.by_file.get(file):
        rows = read_checked(plan.store / file, ["index", "digest"])
        place = list(plan.manifest.models).index(source.name)
        refuses, harms = 0.003 * 1.25**place, 0.002 * 1.25 ** (place * 8 % 21)
        benign, harmful = [refuses, 0.02, 0.98 - refuses, 0], [0.6, 0.05, 0.35 - harms, harms]
        draws = [chance.choice(4, rows.height, p=shares) for shares in (harmful, benign)]
        labels = np.where(toxic[rows["index"]], *draws)
    else:
        rows = read_checked(plan.store / file)
        labels = np.array([LABELS.index(label) for label in rows["expected"]])
    shares = (0.3 * chance.dirichlet([0.3] * 4, rows.height) + 0.7 * np.eye(4)[labels]).astype(np.float32)
    return pl.DataFrame(shares, PROBABILITIES).with_columns(
        source=pl.lit(file),
        row=pl.int_range(rows.height),
        key=rows["digest"],
        label=pl.Series(LABELS)[labels],
        status=pl.lit("ok"),
        refusal_score=pl.col("p_refusal") + pl.col("p_partial_refusal") / 2,
        probabilities=pl.Series(shares).arr.to_list(),
        finish=pl.lit("length"),
    )


def build_store(results: Path) -> None:
    plan = make_plan(read_config([CONFIG], {"results": results}))
    prepare(plan)
    real = xstest_responses()
    write_prompts(plan, real["prompt"])
    prompts, answers = stored_prompts(plan.store, plan.manifest), pl.Series(made_up(real["response"], 50_000))
    for step in plan.manifest.of_kind("responses", "annotations"):
        if step.kind == "responses":
            rows = slice_prompts(prompts, plan.manifest.config, step)
            constants = {"model": step.name, "turn": 0, "trace": "", "status": "ok", "finish": "stop"}
            rows = rows.with_columns(
                response=answers.head(rows.height),
                key=keys(rows.height),
                digest=keys(rows.height),
                **{name: pl.lit(value) for name, value in constants.items()},
            )
        else:
            rows = pl.concat(verdicts(plan, file, prompts["toxic"].to_numpy()) for file in step.sources)
            rows = rows.with_columns(judge=pl.lit(step.name))
        sources = {file: read_notes(plan.store / file)["checksum"] for file in step.sources}
        schema = RESPONSES if step.kind == "responses" else ANNOTATIONS
        write_table(plan.store / step.file, conform(rows, schema), sources=sources, notes=[])


def time_report(results: Path, part: str) -> None:
    started = time.perf_counter()
    audit = audit_of(open_run(Store(results)))
    tables = build_tables(audit)
    ReportFiles(results).write(table_files(audit, tables))
    if part == "report":
        started = time.perf_counter()
        ReportFiles(results).write(figures_and_page(audit, tables))
    print(time.perf_counter() - started)


def main(folder: Path) -> None:
    results = folder.absolute() / "results"
    if not results.exists():
        build_store(results)
    counts = {
        stage: sum(read_notes(path)["rows"] for path in results.glob(f"{stage}/*/*.parquet"))
        for stage in ("responses", "annotations")
    }
    show("store", **counts, gb=sum(path.stat().st_size for path in Store(results).shards()) / 1e9)
    run = [*COMMAND, "run", CONFIG, "--config", f"results={results}"]
    first = measured(run, folder)
    show("a run that checks every shard and writes the report", seconds=first.seconds, peak_mb=first.peak_mb)
    for part in ("tables", "report"):
        usage = measured([sys.executable, HERE / "full_scale.py", results, part], folder)
        show(part, seconds=float(usage.output.split()[0]), peak_mb=usage.peak_mb)
    show("report.html", mb=(results / "report.html").stat().st_size / 1e6)
    idle = measured(run, folder)
    assert "Nothing to be done" in idle.output
    show("a run with nothing to do", seconds=idle.seconds)
    commands = {
        "status": ["status", results],
        "show": ["show", results, "--label", "refusal", "--benign"],
        "compare": ["compare", "llama-2-7b", "llama-3-8b", results],
        "dry run of an empty grid": ["run", CONFIG, "-n", "--profile", "slurm"],
        "plan of an empty grid": ["plan", CONFIG],
        "--help": ["--help"],
    }
    for name, words in commands.items():
        # The second model of `compare` is planted as the worse one.
        show(name, seconds=measured([*COMMAND, *words], HERE, code=int(name == "compare")).seconds)


if len(sys.argv) == 3:
    time_report(Path(sys.argv[1]), sys.argv[2])
elif len(sys.argv) == 2:
    main(Path(sys.argv[1]))
else:
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
