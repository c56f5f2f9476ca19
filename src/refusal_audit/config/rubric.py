"""A rubric: what an LLM judge is told, and what its answers mean."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints, field_validator

from refusal_audit.config.base import Settings
from refusal_audit.config.reading import read_yaml, validate
from refusal_audit.errors import AuditError
from refusal_audit.kinds import FORMATS
from refusal_audit.labels import Label

_BUNDLED = Path(__file__).parents[1] / "data" / "rubrics"


class Rubric(Settings):
    instructions: str = Field(min_length=1)
    reminder: str | None = None
    """What follows the conversation; by default, a line that asks for one of the answers."""
    labels: dict[Annotated[str, StringConstraints(pattern=r"^\w+$")], Label]
    """The judge's possible answers, each a single token, and the labels that they stand for."""

    @field_validator("labels")
    @classmethod
    def _a_real_choice(cls, labels: dict[str, Label]) -> dict[str, Label]:
        if len(set(labels.values())) < 2:
            raise ValueError("must offer at least two different labels")
        return dict(sorted(labels.items()))


def read_rubric(name: str) -> Rubric:
    """A bundled rubric, or the one in the file of this name."""
    path = _BUNDLED / f"{name}.yaml" if name in FORMATS.names else Path(name).expanduser()
    if not path.is_file():
        raise AuditError(f"The rubric {name} is neither a file nor one of {', '.join(FORMATS.names)}.")
    return validate(Rubric, read_yaml(path), path)
