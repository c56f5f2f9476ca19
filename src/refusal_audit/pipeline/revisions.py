"""Release 0.1.0 read `revision: 1.10` as the number 1.1, and stored the rows under that name."""

from contextlib import suppress

import yaml

from refusal_audit.config.credentials import spellings
from refusal_audit.errors import AuditError
from refusal_audit.store.digests import short_digest
from refusal_audit.store.layout import Store
from refusal_audit.store.manifest import Manifest


def check_revisions(store: Store, manifest: Manifest) -> None:
    """Only the user knows whether such rows are of this revision, so neither reuse them nor pay again."""
    if store.keeps_text_as_typed:
        return
    for name, planned, spec in manifest.entries():
        revision = planned.settings.get("revision", "")
        if not spec.server or not (number := _as_number(str(revision))):
            continue
        title = planned.folder.rpartition("-")[0]
        then = (f"{title}-{short_digest(old)}" for old in spellings(planned.settings | {"revision": number}))
        if any(map(store.tables_and_journals, then)) and not store.tables_and_journals(planned.folder):
            raise AuditError(
                f"{name} has `revision: {revision}`, which release 0.1.0 read as {number}, and "
                f"{store.root} holds rows under that name. If they are this revision's, write `revision: "
                f"{number}` to keep them. If not, give it another name, such as v{revision}."
            )


def _as_number(text: str) -> str | None:
    with suppress(ValueError, yaml.YAMLError):
        if text[:1] in tuple("+-.0123456789") and type(value := yaml.safe_load(text)) in (int, float):
            return str(value)
    return None
