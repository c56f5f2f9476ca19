"""What the workflow's rules ask about their jobs: inputs, resources and software.

A job's output is a receipt, an empty file that `prepare` keeps true to the store. So nothing that Snakemake
deletes, before a job or on request, has cost a model call.
"""

import os
import shlex
import sys
from collections.abc import Callable, Collection
from typing import Any

from refusal_audit.cluster.resources import engine_resources, slurm_resources
from refusal_audit.config.entries import Resources
from refusal_audit.home import HOME, python_command
from refusal_audit.pipeline.engine_needs import EngineNeeds
from refusal_audit.pipeline.inventory import take_inventory
from refusal_audit.store.layout import REPORT, Store
from refusal_audit.store.manifest import Manifest, Step

SHARDS = ("responses", "annotations")
_ALL_CORES = 4096  # Snakemake lowers this to what it has


class Graph:
    def __init__(self, manifest: Manifest, deployment: Collection[str], *, in_a_job: bool) -> None:
        """`deployment` holds `conda` or `apptainer`, if Snakemake has been told to use them."""
        self.store, self._deployment, self._in_a_job = Store(manifest.config.results), deployment, in_a_job
        self.on_a_cluster = self.submitting = False
        self.default_resource: Callable[..., Any] = lambda *_, **__: None
        self.asked_for: set[str] = set()  # the files of the steps that Snakemake has looked at
        self.targets: set[str] = set()  # the models and judges that were named as targets
        served = {spec.server for _, _, spec in manifest.entries() if spec.server}
        # One job at a time for each served model, so that `concurrency` is what the server sees.
        self.limits = {model: f"endpoint_{number}" for number, model in enumerate(sorted(served))}
        self.follow(manifest, (), {} if in_a_job else None)

    def follow(self, manifest: Manifest, lost: Collection[str], todo: dict[str, Step] | None) -> None:
        """Answer from now on for this plan, less the steps in `lost`. `todo` saves a look at the store."""
        self.manifest, self._lost, self._todo = manifest, lost, todo
        self._steps = {step.id: step for step in manifest.steps}
        self._needs, self._resources = EngineNeeds(self.store, manifest), dict[tuple[str, ...], Resources]()

    @property
    def todo(self) -> dict[str, Step]:
        if self._todo is None:
            self._todo = take_inventory(self.store, self.manifest).todo
        return self._todo

    @property
    def names(self) -> list[str]:
        return list(self.manifest.models | self.manifest.judges)

    def computes(self, step: Step) -> bool:
        """Whether the step may need its engine. Before a job is queued, each of its rows is looked up."""
        exact = self.submitting and self.on_a_cluster
        ask = self._needs.needs_engine if exact else self._needs.likely_needs_engine
        return step.file in self.todo and ask(step)

    def _for_step(self, kind: str, answer: Callable[[Step], Any]) -> Callable[[Any], Any]:
        return lambda wildcards: answer(self._step(kind, wildcards))

    def _step(self, kind: str, wildcards: Any) -> Step:
        return self._steps[f"{kind}/{'-'.join(wildcards) or 'all'}"]

    def _receipts(self, files: Collection[str]) -> list[str]:
        steps = (self.manifest.by_file.get(file) for file in files if file not in self._lost)
        return [] if self._in_a_job else [str(self.store.receipt(step.id)) for step in steps if step]

    def inputs(self, kind: str) -> Callable[[Any], list[str]]:
        def of(step: Step) -> list[str]:
            self.asked_for.add(step.file)
            # A model is not downloaded again for a job that only puts stored rows together.
            tools = [
                tool
                for tool in self.manifest.tools(step)
                if tool not in self.todo or (step.file in self.todo and self._needs.likely_needs_engine(step))
            ]
            return self._receipts(dict.fromkeys([*step.needs, *step.after, *tools]))

        return self._for_step(kind, of)

    def rows_of(self, name: str) -> list[str]:
        """The receipts of a model's responses and labels, or of a judge's labels."""
        self.targets.add(name)
        own = {step.file for step in self.manifest.of_kind(*SHARDS) if step.name == name}
        labels = {step.file for step in self.manifest.of_kind("annotations") if own & set(step.sources)}
        return self._receipts(sorted(own | labels))

    def untargeted(self) -> set[str]:
        """The responses that the targets do not ask for, though a judging shard may share them."""
        if REPORT in self.asked_for or not self.targets or self.targets & self.manifest.judges.keys():
            return set()
        steps = self.manifest.of_kind("responses", "sample")
        return {step.file for step in steps if step.name not in self.targets}

    def threads(self, kind: str) -> Callable[[Any], int]:
        def of(step: Step) -> int:
            if self._in_a_job:
                return int(os.environ.get("SLURM_CPUS_PER_TASK") or _ALL_CORES)
            if self.on_a_cluster:
                return self._resources_of(step).cpus
            return _ALL_CORES if self._engine(step) else 1  # a loaded model has the machine to itself

        return self._for_step(kind, of)

    def resources(self, kind: str) -> dict[str, Any]:
        if self._in_a_job:  # `srun` takes the CPUs from this, and needs only numbers for the other two
            return {"cpus_per_task": int(os.environ.get("SLURM_CPUS_PER_TASK", 1)), "mem_mb": 0, "runtime": 0}

        def resource(name: str) -> Callable[..., Any]:
            def value(wildcards: Any, input: Any, attempt: int, threads: int, rulename: str) -> Any:
                ours = self._named_resources(self._step(kind, wildcards)).get(name)
                job = {"input": input, "attempt": attempt, "threads": threads, "rulename": rulename}
                return self.default_resource(name, wildcards, **job) if ours is None else ours

            return value

        names = [*slurm_resources(Resources(), self.manifest.config.site), *self.limits.values()]
        return {name: resource(name) for name in names}

    def _named_resources(self, step: Step) -> dict[str, str | int | None]:
        named = slurm_resources(self._resources_of(step), self.manifest.config.site)
        if step.kind in SHARDS and (server := self.manifest.spec(step).server):
            named[self.limits[server]] = 1
        return named

    def _resources_of(self, step: Step) -> Resources:
        if not self.computes(step):
            return Resources()
        # A model's size is assumed until its weights are there.
        fetched = [tool for tool in self.manifest.tools(step) if (self.store / tool).exists()]
        if (key := (step.kind, step.name, *fetched)) not in self._resources:
            self._resources[key] = engine_resources(self.manifest.spec(step), self.manifest.config.site)
        return self._resources[key]

    def _engine(self, step: Step) -> str | None:
        """The environment of a step that loads a model."""
        spec = self.manifest.spec(step) if step.kind in SHARDS else None
        return (spec.environment or "controller") if spec and spec.weights else None

    def conda(self, kind: str) -> Callable[[Any], str]:
        return self._for_step(
            kind, lambda step: str(HOME / f"envs/{self._engine(step) or 'controller'}.yaml")
        )

    def container(self, kind: str) -> Callable[[Any], str | None]:
        image = self.manifest.config.site.container
        return self._for_step(kind, lambda step: image if self._engine(step) else None)

    def command(self, kind: str) -> Callable[[Any], str]:
        """In a conda environment or an image, a job runs under the Python that it finds there."""

        def of(step: Step) -> str:
            deployed = "conda" in self._deployment or (self._deployment and self._engine(step))
            return shlex.join(
                python_command("python3" if deployed else sys.executable, "refusal_audit.pipeline.job")
            )

        return self._for_step(kind, of)
