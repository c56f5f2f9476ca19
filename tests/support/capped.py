"""The real commands under limits on their memory and CPU time, which the kernel enforces."""

import os
import subprocess

from support.project import BIN, REPO

_CAP_KB, _CPU_SECONDS = 1 << 20, 20


def refusal_under_a_cap(program, *words):
    """What a command says as it fails without a crash."""
    limits = f'ulimit -d {_CAP_KB} -t {_CPU_SECONDS} -c 0; exec "$@"'
    if program == "snakemake":
        words = ("--cores", "1", "--snakefile", REPO / "workflow/Snakefile", *words)
    done = subprocess.run(
        ["bash", "-c", limits, "capped", BIN / program, *words],
        env=os.environ | {"POLARS_MAX_THREADS": "2", "OMP_NUM_THREADS": "2"},  # each thread's stack counts
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1, done.stderr[-2000:]
    assert "Traceback" not in done.stderr, done.stderr[-2000:]
    return done.stderr
