"""Fetch a model once, pin what its name resolved to, and find it again on a compute node."""

import json
from pathlib import Path

from refusal_audit.cluster.resources import require_fit
from refusal_audit.config.engines import Weights
from refusal_audit.engines import hub
from refusal_audit.errors import AuditError
from refusal_audit.store.atomic import write_text
from refusal_audit.store.checkpoints import checkpoint_folder, checkpoint_stamp
from refusal_audit.store.layout import Store
from refusal_audit.store.manifest import Manifest, Member, Step


def pinned_commit(store: Store, member: Member) -> str | None:
    pin = store.pin(member.folder)
    return str(json.loads(pin.read_bytes())["commit"]) if pin.exists() else None


def fetch_weights(store: Store, manifest: Manifest, step: Step) -> None:
    member, spec = next(
        (member, spec) for _, member, spec in manifest.members() if member.weights == step.file
    )
    assert isinstance(spec, Weights)
    site = manifest.config.site
    # The small files first: they give the size, and a model that fits no node is not worth its download.
    for weights in (False, True):
        commit = pinned_commit(store, member) if weights else None
        folder = hub.download(spec, commit or spec.revision, site.weights, weights=weights)
        if store.used_slurm.exists():
            require_fit(step.name, spec, site)
    write_text(store.pin(member.folder), json.dumps({"model": spec.model, "commit": folder.name}))
    files = sorted(file.name for file in folder.iterdir())
    write_text(store / step.file, json.dumps({"folder": str(folder.absolute()), "files": files}))


def weights_folder(store: Store, member: Member, spec: Weights) -> Path:
    """The weights that this fingerprint's rows are made with, and no others."""
    if member.weights is None:
        folder = checkpoint_folder(spec)
        if folder is None or checkpoint_stamp(folder) != member.checkpoint_stamp:
            raise AuditError(
                f"{spec.model} has changed since the run started. Run again to audit it as it is now."
            )
        return folder
    marker = store / member.weights
    folder = Path(json.loads(marker.read_bytes())["folder"]) if marker.exists() else None
    if folder is None or folder.name != pinned_commit(store, member):
        marker.unlink(missing_ok=True)
        raise AuditError(f"The pinned commit of {spec.model} has not been fetched. Run again to fetch it.")
    if not folder.is_dir():
        raise AuditError(f"This node cannot see {folder}. Set `weights` in site.yaml to a shared folder.")
    return folder
