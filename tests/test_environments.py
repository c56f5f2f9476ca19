"""The pins in envs/ install from wheels on each Python and on the glibc of RHEL 8."""

import re
import subprocess
import sys

import pytest
from support.project import REPO


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
@pytest.mark.parametrize("name", ["controller", "dev", "transformers", "vllm"])
def test_the_pins_are_whole_and_have_wheels(name, python, tmp_path):
    pins = REPO / f"envs/{name}.txt"
    (tmp_path / "overrides.txt").write_text("".join(re.findall("llguidance.*", pins.read_text())))
    options = [f"--python-version={python}", "--python-platform=x86_64-manylinux_2_28", "--only-binary=:all:"]
    options += ["--no-binary=connection-pool"]  # pure Python, and published only as source
    options += ["--overrides=overrides.txt", "--no-header", "--no-annotate"]
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", *options, pins]
    resolved = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    left_to_torch = ("nvidia-", "cuda-", "triton") if name == "transformers" else ()
    assert [pin for pin in resolved if not pin.startswith(left_to_torch)] == pins.read_text().split()
