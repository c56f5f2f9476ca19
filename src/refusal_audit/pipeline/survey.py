"""What a results folder has of a plan, and putting it in order before any job starts.

Checksums decide what is stale, never file times.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from refusal_audit.cluster.environments import Pinned
from refusal_audit.home import PACKAGE
from refusal_audit.pipeline.planning import Plan
from refusal_audit.pipeline.revisions import check_revisions
from refusal_audit.store import known
from refusal_audit.store.atomic import write_text
from refusal_audit.store.digests import file_digest, short_digest
from refusal_audit.store.layout import REPORT, Store
from refusal_audit.store.manifest import Manifest, Step
from refusal_audit.store.parquet import DamagedFile, check, read_notes, write_table
from refusal_audit.store.reader import Run
from refusal_audit.store.report_files import ReportFiles

_TABLES = ("prompts", "responses", "sample", "annotations")


@dataclass(frozen=True)
class Survey:
    checksums: dict[str, str]  # of the tables that are there and current
    todo: dict[str, Step]  # by file, in an order in which they can run
    stale: list[str]  # there, but made from something that is gone or changed
    damaged: list[Path]
    checked: dict[str, list[int]]


def take_survey(
    store: Store, manifest: Manifest, depth: Literal["footers", "touched", "all"] = "touched"
) -> Survey:
    """Moves nothing. By default, a file that has passed its checksum is read again only once touched."""
    remembered: dict[str, list[int]] = {}
    if depth == "touched":
        with suppress(OSError, ValueError):
            remembered = json.loads(store.checked.read_bytes())
    checked: dict[str, list[int]] = {}
    damaged: list[Path] = []

    def intact(path: Path) -> bool:
        try:
            stat = path.stat()
            state = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            if depth == "footers":
                read_notes(path)
            elif remembered.get(store.name(path)) != state:
                check(path)
        except FileNotFoundError:
            return False
        except DamagedFile:
            damaged.append(path)
            return False
        checked[store.name(path)] = state
        return True

    for path in store.spare_tables():
        intact(path)
    inputs = sorted(manifest.files() - manifest.by_file.keys())
    checksums = {file: read_notes(store / file)["checksum"] for file in inputs if intact(store / file)}
    todo: dict[str, Step] = {}
    stale: list[str] = []
    for step in manifest.steps:
        path = store / step.file
        if step.kind not in _TABLES:
            there = path.exists()
            current = there and _is_current(store, manifest, step, checksums)
        elif current := (there := intact(path)):
            notes = read_notes(path)
            current = notes.get("sources", {}) == {file: checksums.get(file) for file in step.sources}
            if current:
                checksums[step.file] = notes["checksum"]
        if not current:
            todo[step.file] = step
        if there and not current:
            stale.append(step.file)
    return Survey(checksums, todo, stale, damaged, checked)


def only_intact(run: Run) -> Run:
    """The run, less any shard that is damaged or stale."""
    run.present &= set(take_survey(run.store, run.manifest).checksums)
    return run


@cache
def code_digest() -> str:
    """Tells one state of the code from another where the version number does not."""
    files = [file for file in PACKAGE.rglob("*") if file.suffix in (".py", ".html", ".css", ".js", ".j2")]
    return short_digest(sorted(map(file_digest, files)))


def report_state(manifest: Manifest, checksums: dict[str, str]) -> str:
    """Stands for everything that the tables are made from."""
    shards = {
        step.file: checksums.get(step.file) for step in manifest.of_kind("responses", "sample", "annotations")
    }
    return short_digest(
        [code_digest(), manifest.config.model_dump(mode="json", exclude={"results", "site"}), shards]
    )


def _is_current(store: Store, manifest: Manifest, step: Step, checksums: dict[str, str]) -> bool:
    if step.kind == "environment":
        return Pinned(step.name).ready
    try:
        content = json.loads((store / step.file).read_bytes())
        if step.kind == "weights":
            return all(Path(content["folder"], name).exists() for name in content["files"])
        same = content["state"] == report_state(manifest, checksums) and not content["partial"]
        return same and all((store / file).exists() for file in content["files"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return False


def settle(plan: Plan) -> Survey:
    """Clear the way for the plan's jobs, keeping every row. Needs the lock, and no job running."""
    store, manifest = plan.store, plan.manifest
    store.create()
    check_revisions(store, manifest)
    store.check_records()
    report = ReportFiles(store.root)
    if take_survey(store, manifest, "footers").todo:  # now, and not after hours of work
        report.refuse_foreign({"report.html", store.summary.name, *report.names()})
    for file, (frame, notes) in plan.inputs.items():
        write_table(store / file, frame, **notes)
    for _, member, _ in manifest.members():
        if not store.settings(member.folder).exists():
            write_text(store.settings(member.folder), json.dumps(member.settings, indent=1))
    for draft in store.drafts():
        draft.unlink(missing_ok=True)
    known.fold_journals(store)
    for shard in store.shards():
        if store.name(shard) not in manifest.by_file:
            known.retire(store, shard)
    survey = take_survey(store, manifest)
    for path in survey.damaged:
        known.set_aside(store, path)
    for file in survey.stale:
        if manifest.by_file[file].kind == "annotations":
            known.retire(store, store / file)
            continue
        if file == REPORT:  # until they are rebuilt, the tables of another config would pass for this one's
            report.remove(report.names())
        (store / file).unlink()
    write_text(store.checked, json.dumps(survey.checked), durable=False)
    return survey


def tidy(plan: Plan) -> None:
    """After a run: drop the second copies of rows that are safe in shards."""
    known.fold_journals(plan.store)
    survey = take_survey(plan.store, plan.manifest)
    if not survey.damaged:
        known.prune_spares(plan.store)
    write_text(plan.store.checked, json.dumps(survey.checked), durable=False)
