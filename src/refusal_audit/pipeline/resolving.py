"""Resolve the config's entries: fingerprints, and frozen copies of the user's files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from refusal_audit.benchmarks import catalog
from refusal_audit.cluster.environments import Pinned, environment_of
from refusal_audit.config.audit import Config
from refusal_audit.config.benchmark import Benchmark
from refusal_audit.config.credentials import spellings
from refusal_audit.config.engines import (
    ClassifierJudge,
    Endpoint,
    Judge,
    LexicalJudge,
    Model,
    RecordedJudge,
    RecordedModel,
    Weights,
)
from refusal_audit.errors import AuditError
from refusal_audit.files.labels import read_labels
from refusal_audit.files.responses import read_responses
from refusal_audit.files.table import READER_VERSION, table_digest
from refusal_audit.generation.recorded import rows_of_model
from refusal_audit.generation.responses import conversation_digests
from refusal_audit.judging import lexical
from refusal_audit.judging.controls import controls
from refusal_audit.judging.judges import distinctions, judge_rubric
from refusal_audit.store import fingerprints
from refusal_audit.store.checkpoints import checkpoint_folder, checkpoint_stamp, first_release_digest
from refusal_audit.store.layout import Stage, Store, fingerprint_folder, output_file
from refusal_audit.store.manifest import Member, PlannedBenchmark, latest_manifest
from refusal_audit.store.parquet import DamagedFile, check

Table = tuple[pl.DataFrame, dict[str, Any]]  # rows, and the notes for their footer


def prompt_table(name: str, spec: Benchmark, config: Config) -> Table:
    built = catalog.build(name, spec, config.site.weights)
    return built.prompts, {"dropped": built.dropped, "notes": built.notes}


class Resolver:
    """Reads each local input once, before any job, so that a bad file fails early and a later edit
    breaks nothing. `inputs` holds the tables that the store does not have yet."""

    def __init__(self, config: Config) -> None:
        self._config, self._store = config, Store(config.results)
        self.inputs: dict[str, Table] = {}
        self._urls: dict[str, str] = {}

    def benchmark(self, name: str, spec: Benchmark) -> PlannedBenchmark:
        identity = catalog.identify(name, spec)
        file = output_file("prompts", "prompts", identity.id)
        return PlannedBenchmark(
            file=file,
            rows=identity.bound or self._freeze(file, lambda: prompt_table(name, spec, self._config))["rows"],
            kind=identity.kind,
            wrapper=identity.wrapper,
            revision=identity.revision,
            human_rated=identity.human_rated,
        )

    def controls(self) -> tuple[str, int]:
        rows = controls(self._config.screen.sample)
        rows = rows.with_columns(status=pl.lit("ok"), digest=conversation_digests(rows))
        file = output_file("prompts", "controls", rows.drop("digest").rows())
        self._freeze(file, lambda: (rows, {}))
        return file, rows.height

    def model(self, name: str, spec: Model) -> Member:
        if not isinstance(spec, RecordedModel):
            return self._member("responses", spec, fingerprints.model_settings(spec))
        member = self._recorded("responses", name, spec)
        self._freeze(
            str(member.recording),
            lambda: (rows_of_model(read_responses(spec.path, spec.columns), name, spec.path), {}),
        )
        return member

    def judge(self, name: str, spec: Judge) -> Member:
        if isinstance(spec, RecordedJudge):

            def read() -> Table:
                labels = read_labels(spec.path, spec.columns, self._config.benchmarks.values())
                return labels.frame, {"distinguishes": labels.distinguishes}

            member = self._recorded("annotations", name, spec)
            found = self._freeze(str(member.recording), read)["distinguishes"]
            member.distinguishes = spec.distinguishes or found
            return member
        rubric = judge_rubric(spec)
        if isinstance(spec, LexicalJudge):
            settings = {"engine": "lexical", "version": lexical.VERSION}
        elif isinstance(spec, ClassifierJudge):
            settings = fingerprints.classifier_settings(spec)
        else:
            assert rubric is not None
            settings = fingerprints.llm_judge_settings(spec, rubric)
        member = self._member("annotations", spec, settings)
        member.rubric, member.distinguishes = rubric, distinctions(spec, rubric)
        return member

    def _recorded(self, stage: Stage, name: str, spec: RecordedModel | RecordedJudge) -> Member:
        settings = {
            "engine": "recorded",
            "file": table_digest(spec.path),
            "columns": spec.columns,
            "name": name,
        }
        member = self._member(stage, spec, settings)
        member.recording = output_file("prompts", "recorded", [stage, settings, READER_VERSION])
        return member

    def _member(self, stage: Stage, spec: Model | Judge, settings: dict[str, Any]) -> Member:
        digest = stamp = None
        if isinstance(spec, Weights) and (checkpoint := checkpoint_folder(spec)):
            digest, stamp = settings["checkpoint"], checkpoint_stamp(checkpoint)
            settings = self._as_stored(stage, spec, checkpoint, settings)
        title = settings.get("model", settings["engine"])
        folders = [fingerprint_folder(stage, title, spelled) for spelled in spellings(settings)]
        folder = next((folder for folder in folders if (self._store / folder).exists()), folders[0])
        member = Member(folder=folder, settings=settings, checkpoint_digest=digest, checkpoint_stamp=stamp)
        if isinstance(spec, Endpoint) and self._urls.setdefault(folder, spec.url) != spec.url:
            raise AuditError(
                f"{spec.url} and {self._urls[folder]} have the same `model` and `revision`, so their rows "
                "would be mixed. Give each its own `revision`."
            )
        if isinstance(spec, Weights) and "checkpoint" not in settings:
            member.weights = output_file(
                "weights",
                folder.replace("/", "-"),
                [folder, str(self._config.site.weights), spec.trust_remote_code],
            )
        environment = environment_of(spec, self._config.site)
        if isinstance(environment, Pinned):
            member.environment = output_file("environment", environment.name, str(environment.folder))
        if environment:
            member.python = str(environment.python if isinstance(environment, Pinned) else environment)
        return member

    def _as_stored(
        self, stage: Stage, spec: Weights, folder: Path, settings: dict[str, Any]
    ) -> dict[str, Any]:
        """A checkpoint's settings, with the digest of release 0.1.0 where its rows lie under that."""

        def is_stored(digest: str) -> bool:
            rows = fingerprint_folder(stage, settings["engine"], {**settings, "checkpoint": digest})
            return self._store.settings(rows).exists()

        if not self._store.manifest.exists() or is_stored(settings["checkpoint"]):
            return settings
        earlier = [
            (member, getattr(other, "model", None))
            for _, member, other in latest_manifest(self._store).members()
        ]
        for member, _ in earlier:
            if member.checkpoint_digest == settings["checkpoint"] and is_stored(
                member.settings["checkpoint"]
            ):
                return {**settings, "checkpoint": member.settings["checkpoint"]}
        digest, has_weights = first_release_digest(folder)
        # A digest without the weights tells nothing. Then the latest run must have had these very files.
        ran = self._store.manifest.stat().st_mtime
        untouched = all(file.stat().st_mtime <= ran for file in folder.iterdir() if file.is_file())
        users = {(m.checkpoint_digest, path) for m, path in earlier if m.settings.get("checkpoint") == digest}
        is_ours = has_weights or (untouched and users == {(None, spec.model)})
        return {**settings, "checkpoint": digest} if is_ours and is_stored(digest) else settings

    def _freeze(self, file: str, make: Callable[[], Table]) -> dict[str, Any]:
        try:
            return check(self._store / file)
        except (FileNotFoundError, DamagedFile):
            frame, notes = self.inputs[file] = make()
            return {**notes, "rows": frame.height}
