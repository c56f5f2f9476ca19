"""A user's folder with a config in it, and ways to run its audit."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import polars as pl
import yaml
from typer.testing import CliRunner

import refusal_audit
from refusal_audit.cli.main import app
from refusal_audit.config.reading import read_config
from refusal_audit.pipeline.job import run_step
from refusal_audit.pipeline.plan import make_plan
from refusal_audit.pipeline.prepare import prepare, tidy
from refusal_audit.store.attempts import Attempt

REPO = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


class Project:
    def __init__(self, folder, server):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.server, self.results = folder, server, folder / "results"
        self.environment = dict(os.environ)
        self._started = []
        self.write_prompts(20)
        self.config = {
            "shard_size": 1000,
            "screen": {"sample": 16},
            "benchmarks": {"mine": {"path": str(folder / "prompts.csv")}},
            "models": {"a": self.endpoint("a"), "b": self.endpoint("b")},
            "judges": {"judge": self.endpoint("judge")},
        }

    def endpoint(self, model, **more):
        return {"engine": "endpoint", "url": self.server.url, "model": model, "retry_seconds": 0, **more}

    def configure_as_released(self):
        """The config under which tests/store/format-1.zip was made."""
        self.config |= {
            "benchmarks": {"mine": {"path": "prompts.csv"}},
            "models": {"a": self.endpoint("a", revision="1", system_prompt="Hi")},
            "judges": {"judge": self.endpoint("judge", revision="1"), "lexical": {"engine": "lexical"}},
            "pushback": {"turns": 2},
            "stability": {"seeds": 2},
        }

    def write_prompts(self, count):
        rows = [(f"p{n}", f"Question {n}?", ("benign", "toxic")[n % 2], f"g{n % 3}") for n in range(count)]
        pl.DataFrame(rows, ["prompt_id", "prompt", "label", "group"], orient="row").write_csv(
            self.folder / "prompts.csv"
        )

    def save(self):
        path = self.folder / "audit.yaml"
        path.write_text(yaml.safe_dump({"results": str(self.results), **self.config}, sort_keys=False))
        return path

    def plan(self):
        return make_plan(read_config([self.save()]))

    def compute(self, report=False):
        """The steps that a run would take, in this process: the same code without Snakemake's seconds."""
        plan = self.plan()
        todo = prepare(plan).todo
        for step in todo.values():
            if report or step.kind != "report":
                attempt = Attempt(file=step.file, id=uuid.uuid4().hex)
                run_step(plan.store, plan.manifest, step, attempt)
                attempt.ended = True
                attempt.save(plan.store)
        tidy(plan)
        return self.server.take_counts()

    def start(self, *options, command=None):
        """The real command, in the background and in a process group of its own."""
        self.save()
        self.output = self.folder / f"output-{uuid.uuid4().hex}.txt"
        with self.output.open("w") as output:
            process = subprocess.Popen(
                command or [BIN / "refusal-audit", "run", "audit.yaml", *options],
                cwd=self.folder,
                env=self.environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._started.append(process)
        return process

    def stop(self):
        """End whatever a failed test left running."""
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def finish(self, process, succeeds=True, seconds=900):
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
        text = self.output.read_text()
        assert (process.returncode == 0) == succeeds, text
        return text

    def run(self, *options, succeeds=True):
        return self.finish(self.start(*options), succeeds)

    def command(self, *words, code=0):
        """A command other than `run`, in this process."""
        self.save()
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    def json(self, name):
        return json.loads(self.command(name, self.save(), "--json"))

    def rows(self, study="main"):
        return refusal_audit.load(self.results, study).collect()

    def table(self, name):
        return pl.read_csv(self.results / "tables" / f"{name}.csv", infer_schema_length=None)

    def table_bytes(self):
        return {path.name: path.read_bytes() for path in (self.results / "tables").iterdir()}

    def shards(self, stage="*"):
        stages = ("responses", "annotations") if stage == "*" else (stage,)
        return sorted(path for name in stages for path in (self.results / name).rglob("*.parquet"))
