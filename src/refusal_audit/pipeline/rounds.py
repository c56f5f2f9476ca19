"""When to stop trying a job, and how to go on without it.

Within a round Snakemake tries each job three times. A shard is given up only after a round in which it
saved no row, and judging is then arranged around it.
"""

import json

from refusal_audit.config.engines import EndpointModel
from refusal_audit.generation.responses import is_misread
from refusal_audit.pipeline.failures import cause_of
from refusal_audit.pipeline.planning import Plan, arrange
from refusal_audit.pipeline.survey import take_survey
from refusal_audit.store.atomic import write_text
from refusal_audit.store.known import reopen_failed, retire
from refusal_audit.store.layout import Store

_MOST_ROUNDS_WITHOUT_PROGRESS = 6


class Rounds:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._without_progress = 0
        self._reread: set[str] = set()
        self.given_up: dict[str, str] = {}  # files, and the causes
        self.lost: set[str] = set()  # these, and what cannot be made without them

    def begin(self, plan: Plan) -> None:
        """Once in a run: forget what the last one gave up, and give its failed calls another try."""
        reopen_failed(self._store, plan.manifest)
        self.save()

    def reread(self, plan: Plan) -> bool:
        """After a round without failures: retire the shards that another round will parse better."""
        before = len(self._reread)
        for step in plan.manifest.of_kind("responses"):
            model, path = plan.manifest.spec(step), self._store / step.file
            inferred = isinstance(model, EndpointModel) and model.reasoning is None
            if inferred and step.file not in self._reread and path.exists() and is_misread(self._store, step):
                self._reread.add(step.file)
                retire(self._store, path)
        return len(self._reread) > before

    def review(self, plan: Plan, failed: set[str], started: float) -> None:
        """Give up those of a round's failed steps that another round would not help."""
        survey = take_survey(self._store, plan.manifest)
        saving = {file for file in failed if any(path.stat().st_size for path in self._store.journals(file))}
        self._without_progress = 0 if saving else self._without_progress + 1
        for file in sorted(failed & survey.todo.keys()):
            # A job that met a damaged or missing file is not at fault: the next round rebuilds that file.
            blameless = survey.damaged or not survey.todo.keys().isdisjoint(survey.todo[file].needs)
            if not (file in saving or blameless) or self._without_progress >= _MOST_ROUNDS_WITHOUT_PROGRESS:
                self.given_up[file] = cause_of(self._store, file, started)
        self.save()

    def save(self) -> None:
        write_text(self._store.given_up, json.dumps(self.given_up))

    def around_failures(self, plan: Plan) -> Plan:
        if not self.given_up:
            return plan
        # Responses first: a sample may only seem lost because its scores share a shard with lost responses.
        for kinds in (("responses",), ("sample",), ("annotations", "report")):
            manifest, held_up = plan.manifest, {*self.given_up, *self.lost}
            for step in take_survey(self._store, manifest).todo.values():
                if not held_up.isdisjoint([*step.needs, *manifest.tools(step)]):
                    held_up.add(step.file)
            self.lost |= held_up & {step.file for step in manifest.of_kind(*kinds)}
            plan = Plan(arrange(manifest, self.lost), plan.inputs)
        return plan
