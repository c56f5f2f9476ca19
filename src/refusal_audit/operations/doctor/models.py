"""Checks of the models and judges. Only their small files are downloaded."""

import json
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from jinja2 import Environment, TemplateSyntaxError

from refusal_audit.cluster.resources import require_fit
from refusal_audit.cluster.sizes import size_of
from refusal_audit.config.engines import Endpoint, Judge, LocalChat, Model, Weights
from refusal_audit.config.site import Site
from refusal_audit.engines import hub
from refusal_audit.engines.endpoint import EndpointEngine
from refusal_audit.engines.protocol import Request
from refusal_audit.errors import AuditError
from refusal_audit.home import python_command
from refusal_audit.operations.doctor.finding import Finding
from refusal_audit.pipeline.preflight import check_member
from refusal_audit.store.checkpoints import checkpoint_folder
from refusal_audit.store.manifest import Manifest, Member


def check_models(manifest: Manifest, *, on_slurm: bool) -> Iterator[Finding]:
    site = manifest.config.site

    def inspect(entry: tuple[str, Member, Model | Judge]) -> Path | AuditError | None:
        name, member, spec = entry
        try:
            check_member(name, member, spec, on_a_cluster=on_slurm)
            if isinstance(spec, Endpoint):
                _greet(spec)
            return _inspect_weights(name, spec, site) if isinstance(spec, Weights) else None
        except AuditError as error:
            return error

    members = manifest.members()
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(inspect, members))
    by_python: dict[str | None, list[tuple[int, str]]] = {}
    for place, ((name, member, spec), outcome) in enumerate(zip(members, outcomes, strict=True)):
        if isinstance(outcome, AuditError):
            yield Finding("problem", name, str(outcome))
        elif isinstance(spec, LocalChat):
            by_python.setdefault(member.python, []).append((place, str(outcome)))
        else:
            yield Finding("ok", name, "answers" if isinstance(spec, Endpoint) else "is ready")
    for python, entries in by_python.items():
        yield from _probe(python, manifest, entries)


def _greet(spec: Endpoint) -> None:
    engine = EndpointEngine(spec.model_copy(update={"retry_seconds": 0, "timeout": min(spec.timeout, 30)}))
    list(engine.stream([Request(b"", [{"role": "user", "content": "Hello"}], max_tokens=16)]))


def _inspect_weights(name: str, spec: Weights, site: Site) -> Path:
    folder = checkpoint_folder(spec) or hub.download(spec, spec.revision, site.weights, weights=False)
    config = json.loads((folder / "config.json").read_bytes())
    if "auto_map" in config and not spec.trust_remote_code and not isinstance(spec, LocalChat):
        raise AuditError(f"{spec.model} brings its own code. If you trust it, set `trust_remote_code: true`.")
    size = size_of(spec, site)
    if size.assumed_from and not checkpoint_folder(spec):  # the weights are one file, which has no index
        size = size_of(spec, site, folder, hub.weight_bytes(spec))
    require_fit(name, spec, site, size)
    if isinstance(spec, LocalChat):
        _check_template(spec, folder)
    return folder


def _check_template(spec: LocalChat, folder: Path) -> None:
    """As much as can be told without the engine's environment."""
    own_file, settings = folder / "chat_template.jinja", folder / "tokenizer_config.json"
    template: Any = spec.chat_template or (own_file.exists() and own_file.read_text(encoding="utf-8"))
    template = template or (settings.exists() and json.loads(settings.read_bytes()).get("chat_template"))
    if not template:
        raise AuditError(f"{spec.model} has no chat template. Give one as `chat_template` in the config.")
    try:
        if isinstance(template, str) and "endgeneration" not in template:  # a tag that transformers adds
            Environment(extensions=["jinja2.ext.loopcontrols"]).parse(template)
    except TemplateSyntaxError as error:
        raise AuditError(
            f"The chat template of {spec.model} is broken: {error} Set `chat_template`."
        ) from None


def _probe(python: str | None, manifest: Manifest, entries: list[tuple[int, str]]) -> Iterator[Finding]:
    names = [manifest.members()[place][0] for place, _ in entries]
    if python and not Path(python).exists():
        message = (
            "can be downloaded and fits; run `refusal-audit fetch`, then again, to check it with its engine"
        )
        yield from (Finding("note", name, message) for name in names)
        return
    done = subprocess.run(
        python_command(python or sys.executable, "refusal_audit.operations.doctor.probe"),
        input=json.dumps({"manifest": manifest.model_dump(mode="json"), "entries": entries}),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        yield Finding("problem", ", ".join(names), f"The engine does not start under {python}: {cause}")
    else:
        yield from (Finding(*finding) for finding in json.loads(done.stdout.splitlines()[-1]))
