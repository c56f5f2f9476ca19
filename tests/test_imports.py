"""Imports point one way."""

import ast
import subprocess
import sys

from support.project import REPO

PACKAGE = REPO / "src/refusal_audit"
# A package may import those before it.
LAYERS = [
    *(
        "errors",
        "labels",
        "home",
        "periodic",
        "config",
        "engines",
        "store",
        "files",
        "benchmarks",
        "analysis",
        "report",
    ),
    *("cluster", "generation", "judging", "pipeline", "operations", "cli"),
]
FORBIDDEN = {"analysis": {"engines", "store"}, "engines": {"labels", "polars"}, "report": {"engines"}}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (
                (prefix + alias.name).removeprefix("refusal_audit.").split(".")[0] for alias in node.names
            )


def test_imports_point_one_way():
    for folder in (path for path in PACKAGE.iterdir() if (path / "__init__.py").exists()):
        banned = {*LAYERS[LAYERS.index(folder.name) + 1 :], *FORBIDDEN.get(folder.name, ())}
        for path in folder.rglob("*.py"):
            assert not banned & set(imports_of(path)), path


def test_reading_the_snakefile_loads_no_engine_and_no_plotting():
    code = "import sys, refusal_audit.pipeline.hooks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "refusal_audit.pipeline.plan" in loaded
    assert not {"torch", "vllm", "transformers", "matplotlib"} & set(loaded)
