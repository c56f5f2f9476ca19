"""Where the workflow, the profile and the example configs lie: in a checkout, or inside a wheel."""

from pathlib import Path

PACKAGE = Path(__file__).parent
INSTALLED = (PACKAGE / "bundled").is_dir()
HOME = PACKAGE / "bundled" if INSTALLED else PACKAGE.parents[1]


def python_command(python: str | Path, module: str) -> list[str]:
    """Run a module of this very package under any interpreter.

    PYTHONPATH would not do: the packages installed beside ours would shadow that interpreter's own.
    """
    return [str(python), "-P", str(PACKAGE / "boot.py"), module]
