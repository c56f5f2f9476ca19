"""`init`: a commented config, its schema and a Slurm profile."""

import json
from pathlib import Path

from refusal_audit.config.audit import Config
from refusal_audit.config.reading import DEFAULT_CONFIG, DEFAULT_PROFILE
from refusal_audit.errors import AuditError
from refusal_audit.home import HOME, PACKAGE


def config_schema() -> str:
    # Pydantic writes alternatives as oneOf, but entries that leave out `engine` can match more than one.
    return json.dumps(Config.model_json_schema(), indent=1).replace('"oneOf"', '"anyOf"') + "\n"


def initialise(folder: Path) -> list[Path]:
    files = {
        folder / DEFAULT_CONFIG: (PACKAGE / "data" / "new-config.yaml").read_text(),
        folder / DEFAULT_CONFIG.with_name("schema.json"): config_schema(),
        **{
            folder / DEFAULT_PROFILE / file.name: file.read_text()
            for file in (HOME / DEFAULT_PROFILE).glob("*.yaml")
        },
    }
    if there := [str(path) for path in files if path.exists() or path.is_symlink()]:
        raise AuditError(f"{there[0]} exists already, and nothing was written. Name an empty folder.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return sorted(files)
