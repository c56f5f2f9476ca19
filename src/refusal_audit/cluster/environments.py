"""Which Python runs an engine. The controller's needs neither torch nor vLLM."""

import os
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from refusal_audit.config.engines import Judge, Model, Weights
from refusal_audit.config.site import Site
from refusal_audit.errors import AuditError
from refusal_audit.home import HOME, INSTALLED
from refusal_audit.store.digests import file_digest


@dataclass(frozen=True)
class Pinned:
    """An environment that a checkout builds from envs/NAME.txt."""

    name: str

    @property
    def pins(self) -> Path:
        return HOME / "envs" / f"{self.name}.txt"

    @property
    def folder(self) -> Path:
        # Named by its pins, so that a `git pull` never changes an environment under running jobs.
        return HOME / ".envs" / f"{self.name}-{file_digest(self.pins)[:12]}"

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def ready(self) -> bool:
        return (self.folder / "ready").exists()

    def build(self) -> None:
        self.folder.parent.mkdir(exist_ok=True)
        with FileLock(f"{self.folder}.lock"):
            if self.ready:
                return
            # vllm.txt is complete, and departs from one of vLLM's own requirements; envs/pin.sh says why.
            options = ["--progress-bar=off", *(["--no-deps"] if self.name == "vllm" else [])]
            for command in (
                [sys.executable, "-m", "venv", "--clear", self.folder],
                [self.python, "-m", "pip", "install", *options, "-r", self.pins],
            ):
                if subprocess.run([*map(str, command)], check=False).returncode:
                    raise AuditError(f"Could not install {self.pins}; pip's messages are in the log.")
            (self.folder / "ready").touch()


def environment_of(spec: Model | Judge | Weights, site: Site) -> Pinned | Path | None:
    """A pinned environment, the site's own interpreter, or None for the one that is running."""
    if not isinstance(spec, Weights):
        return None
    uses_vllm = getattr(spec, "engine", None) == "vllm"
    if python := site.python.get("vllm" if uses_vllm else "transformers"):
        return python.expanduser().absolute() if python.parent.name else python  # else found on PATH
    if INSTALLED or not missing_extra(spec):
        return None
    return Pinned("vllm" if uses_vllm else "transformers")


def missing_extra(spec: Weights) -> str | None:
    """What to tell the user if this interpreter lacks the model's engine."""
    extra = "vllm" if getattr(spec, "engine", None) == "vllm" else "transformers"
    if find_spec(extra) and find_spec("torch"):
        return None
    return (
        f"{spec.model} needs the `{extra}` extra. In the environment of refusal-audit, run "
        f"`pip install 'refusal-audit[{extra}]'`, or name another interpreter in site.python.{extra}."
    )


def local_gpus() -> bool:
    devices = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
    return os.environ.get("CUDA_VISIBLE_DEVICES") != "" and any(Path(device).exists() for device in devices)
