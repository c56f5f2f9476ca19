"""The main Snakemake process: it holds the lock, settles the store, and goes on while jobs make progress."""

import argparse
import json
import os
import signal
import sys
import time
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from snakemake.logging import logger
from snakemake.settings.enums import RerunTrigger
from snakemake_interface_common.exceptions import WorkflowError

from refusal_audit.cluster import guard
from refusal_audit.cluster.plugin import prepare_plugin
from refusal_audit.cluster.resources import Resources, engine_resources, slurm_resources
from refusal_audit.config.engines import Endpoint, Weights
from refusal_audit.config.reading import config_path, read_config
from refusal_audit.errors import AuditError, describe, print_any_text
from refusal_audit.pipeline.demand import Demand
from refusal_audit.pipeline.failures import failure_message
from refusal_audit.pipeline.planning import make_plan
from refusal_audit.pipeline.preflight import check_steps
from refusal_audit.pipeline.progress import showing_progress
from refusal_audit.pipeline.rounds import Rounds
from refusal_audit.pipeline.rules import REPORTED, Rules
from refusal_audit.pipeline.survey import Survey, settle, take_survey, tidy
from refusal_audit.pipeline.targets import check_targets
from refusal_audit.store.atomic import write_text
from refusal_audit.store.layout import REPORT
from refusal_audit.store.manifest import Step

# Snakemake's lines that say nothing here, or report what the controller goes on from.
_MISLEADING = (
    REPORTED,
    "--keep-incomplete mode",
    "Exiting because a job execution failed",
    "Select jobs to execute",
    "Provided resources",
)
_SHARD_RULES = {"generate", "judge"}


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _profile() -> Path | None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", type=Path, default=os.environ.get("SNAKEMAKE_PROFILE"))
    profile: Path | None = parser.parse_known_args()[0].profile
    return profile if profile and (profile / "site.yaml").exists() else None


class Controller(Rules):
    def __init__(self, workflow: Any) -> None:
        print_any_text()
        files = list(workflow.overwrite_configfiles) or [config_path(None)]
        self._plan = make_plan(read_config(files, workflow.config_settings.config, _profile()))
        super().__init__(self._plan.store, self._plan.store.manifest)
        self._workflow = workflow
        self._on_slurm = self._interrupted = False
        self._rounds = Rounds(self.store)
        self._demand = Demand(self.store, self._plan.manifest)
        specs = [spec for _, _, spec in self._plan.manifest.members() if isinstance(spec, Endpoint)]
        # One job at a time for each served model, so that `concurrency` is what the server sees.
        self._endpoints = {
            served: f"endpoint_{n}" for n, served in enumerate(sorted({(s.url, s.model) for s in specs}))
        }
        for limit in self._limits():
            workflow.register_resource(limit, 1)
        # Snakemake has no hook before its DAG is built, and none that can start another round.
        workflow.execute = partial(self._execute, workflow.execute)

    @cached_property
    def _survey(self) -> Survey:
        return take_survey(self.store, self._plan.manifest)

    def _execute(self, execute: Any, **arguments: Any) -> None:
        workflow, settings = self._workflow, arguments["executor_settings"]
        self._on_slurm = hasattr(settings, "jobname_prefix")
        self._take_over_from_snakemake()
        try:
            check_targets(workflow, self._plan)
            if workflow.output_settings.dryrun:
                workflow.dag_settings.forcerun = {*workflow.dag_settings.forcerun, *self._to_be_cleared()}
                execute(**arguments)
                return
            computing = filter(self._demand.likely_needs_engine, self._survey.todo.values())
            check_steps(self._plan.manifest, computing, on_slurm=self._on_slurm)
            self._refuse_forcing()
            self.store.create()
            with guard.controlling(self.store, say):
                guard.await_earlier_jobs(self.store, say)
                if self._on_slurm:
                    prepare_plugin(settings, self.store)
                self._run_rounds(partial(execute, **arguments))
        except (AuditError, OSError) as error:
            sys.exit(f"Error: {describe(error)}")
        except KeyboardInterrupt:
            sys.exit("Stopped. All finished rows are kept, and the same command goes on from here.")
        if self.store.summary.exists() and (self.store / REPORT).exists():
            print(f"\n{self.store.summary.read_text(encoding='utf-8')}")
            print(f"Results are in {self.store.root}: report.html, tables/ and figures/.", flush=True)
        if self._rounds.given_up:
            sys.exit(f"\n{failure_message(self.store, self._plan.manifest, self._rounds.given_up)}")

    def _take_over_from_snakemake(self) -> None:
        """Outputs appear by rename and are checked by the survey; Snakemake's records would mislead."""
        settings = self._workflow.execution_settings
        settings.lock = settings.keep_metadata = False
        settings.keep_incomplete = settings.ignore_incomplete = True
        settings.keep_going = settings.use_threads = True
        self._workflow.dag_settings.force_incomplete = False
        logger.addFilter(lambda record: not any(text in str(record.msg) for text in _MISLEADING))
        self._workflow.dag_settings.rerun_triggers = {RerunTrigger.MTIME}

    def _refuse_forcing(self) -> None:
        dag = self._workflow.dag_settings
        named = {*map(str, dag.forcerun), *(map(str, dag.targets) if dag.forcetargets else ())}
        shards = {
            str(self.store / step.file) for step in self._plan.manifest.of_kind("responses", "annotations")
        }
        if (
            dag.forceall
            or named & (_SHARD_RULES | shards)
            or self._workflow.remote_execution_settings.immediate_submit
        ):
            raise AuditError(
                "Forcing would delete rows that cost GPU-hours. What is out of date is rebuilt without it; "
                "to start afresh, name another `results` folder."
            )

    def _to_be_cleared(self) -> list[str]:
        """What a real run would move away first, and a dry run must show as rebuilt."""
        return [str(self.store / file) for file in self._survey.todo if (self.store / file).exists()]

    def _run_rounds(self, execute: Any) -> None:
        def interrupt(*_: object) -> None:
            self._interrupted = True
            raise KeyboardInterrupt

        signal.signal(signal.SIGINT, interrupt)
        self._rounds.begin(self._plan)
        while REPORT not in self._rounds.given_up:
            started = time.time()
            self._begin_round()
            failed = self._run_round(execute)
            if self._interrupted or self._workflow.scheduler._user_kill:
                raise KeyboardInterrupt
            if failed:
                self._rounds.review(self._plan, failed, started)
            elif not self._rounds.reread(self._plan):
                break
        if REPORT in self._survey.todo:  # as it is whenever a shard was
            tidy(self._plan)

    def _begin_round(self) -> None:
        self._plan = self._rounds.around_failures(self._plan)
        self._survey = settle(self._plan)
        for path in self._survey.damaged:
            say(f"{path} is truncated or corrupt. It has been moved to {self.store.damaged(path)}.")
        self._demand = Demand(self.store, self._plan.manifest)
        self.frozen = self._plan.manifest.freeze(self.store)
        # Jobs are handed this in place of the user's config, which may be edited while they are queued.
        job_config = self.frozen.with_suffix(".job.json")
        write_text(job_config, json.dumps({"results": str(self.store.root), "manifest": str(self.frozen)}))
        self._workflow.config_settings.configfiles = [job_config.absolute()]
        self._workflow.config_settings.config_args = []

    def _run_round(self, execute: Any) -> set[str]:
        """The files whose jobs failed."""
        self._workflow.scheduler = None
        with showing_progress(self.store, self._plan.manifest, 60 if self._on_slurm else 15, say):
            try:
                execute()
            except WorkflowError:
                scheduler = self._workflow.scheduler
                if not (scheduler and (scheduler.failed or scheduler._user_kill or self._interrupted)):
                    raise
        return {self.store.name(Path(job.output[0])) for job in self._workflow.scheduler.failed}

    def targets(self, wildcards: Any) -> list[str]:
        steps = self._plan.manifest.of_kind("responses", "sample", "annotations", "report")
        return [str(self.store / step.file) for step in steps if step.file not in self._rounds.lost]

    def _limits(self) -> list[str]:
        return list(self._endpoints.values())

    def _inputs_of(self, file: str) -> list[str]:
        """Only what is still to be made: an input that exists could only cause a rerun by its date."""
        if (step := self._survey.todo.get(file)) is None:
            return []
        tools = [tool for tool in self._plan.manifest.tools(step) if tool in self._survey.todo]
        wanted = [
            *step.needs,
            *step.after,
            *(tools if tools and self._demand.likely_needs_engine(step) else ()),
        ]
        return [other for other in wanted if other in self._survey.todo and other not in self._rounds.lost]

    def _computing(self, file: str) -> Step | None:
        """The step, if it has rows to compute. Snakemake asks again once the step's inputs are there."""
        step = self._survey.todo.get(file)
        thorough = self._workflow.scheduler is not None and not self._workflow.output_settings.dryrun
        ask = self._demand.needs_engine if thorough and self._on_slurm else self._demand.likely_needs_engine
        return step if step and ask(step) else None

    def _threads_of(self, file: str) -> int:
        """On one machine, a job that loads a model has it to itself."""
        step = self._survey.todo.get(file)
        shard = step and step.kind in ("responses", "annotations")
        heavy = step and shard and isinstance(self._plan.manifest.spec(step), Weights) and not self._on_slurm
        return (self._workflow.resource_settings.cores or 1) if heavy else 1

    def _resources_of(self, file: str) -> dict[str, str | int | None]:
        manifest = self._plan.manifest
        if (step := self._computing(file)) is None:
            return slurm_resources(Resources(), manifest.config.site)
        spec = manifest.spec(step)
        turn = {self._endpoints[spec.url, spec.model]: 1} if isinstance(spec, Endpoint) else {}
        return {**slurm_resources(engine_resources(spec, manifest.config.site), manifest.config.site), **turn}
