"""The life of a local engine. tests/cluster/test_vllm.py puts vLLM through the same on Slurm."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.engines import Faults, start, still_running, user
from support.project import wait_until
from support.tiny import tiny_checkpoint

from refusal_audit.config.site import Site
from refusal_audit.engines.hardware import compiler_problem
from refusal_audit.engines.hosted import engine_environment
from refusal_audit.engines.output import EngineOutput
from refusal_audit.engines.protocol import Request
from refusal_audit.errors import AuditError

slow = pytest.mark.slow
# A local run would refuse a model that asks for a GPU, and only such a model has the short patience.
SUBMIT = "--cluster-generic-submit-cmd=sh -c 'sh $0 >/dev/null 2>&1 & echo $!'"
STARTING = """\
(MainProcess pid=1) WARNING 01-02 10:00:00 [base.py:383] ValueError: a warning's traceback
(EngineCore pid=2) INFO 01-02 10:00:00 [shm_broadcast.py:1] No block found in 60 seconds.
(EngineCore pid=2) INFO 01-02 10:01:00 [shm_broadcast.py:1] No block found in 60 seconds.
(Worker_TP1 pid=3) ERROR 01-02 10:01:01 [executor.py:9]     raise ValueError("quoted: source")
(Worker_TP1 pid=3) ERROR 01-02 10:01:01 [executor.py:9] torch.OutOfMemoryError: CUDA out of memory.
(EngineCore pid=2) Exception: WorkerProc initialization failed. See stack trace for root cause.
BrokenPipeError: [Errno 32] Broken pipe
"""


def test_the_first_real_error_is_the_root_cause_and_a_repeated_line_is_no_progress():
    output = EngineOutput(STARTING.splitlines(keepends=True))
    output.join()
    vague = "RuntimeError: Engine core initialization failed. See root cause above."
    assert output.root_cause(vague) == "torch.OutOfMemoryError: CUDA out of memory."
    assert output.root_cause("KeyError: 'x'") == "KeyError: 'x'"
    assert output.distinct_lines == 6


def test_a_missing_compiler_or_header_is_named(monkeypatch, tmp_path):
    assert compiler_problem() is None
    monkeypatch.setattr("sysconfig.get_path", lambda *_: str(tmp_path))
    assert f"needs the header Python.h in {tmp_path}" in compiler_problem()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    assert "there is no gcc or clang" in compiler_problem()


@pytest.mark.parametrize(("version", "verdict"), [(12040, "supports CUDA 12.4"), (13000, "None")])
def test_the_driver_is_the_one_that_cuda_compat_names(tmp_path, version, verdict):
    source = f"int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}"
    build = ["gcc", "-shared", "-x", "c", "-o", tmp_path / "libcuda.so.1", "-"]
    subprocess.run(build, input=source, text=True, check=True)
    ask = "from refusal_audit.engines.hardware import driver_problem; print(driver_problem('13.0'))"
    environment = engine_environment(sys.executable, Site(cuda_compat=tmp_path), str(tmp_path))
    said = subprocess.check_output([sys.executable, "-c", ask], env=environment, text=True)
    assert verdict in said
    assert ("version 580 or later" in said and "`cuda_compat`" in said) == (version < 13000)


@pytest.fixture(scope="module")
def tiny(transformers_python, tmp_path_factory):
    return str(tiny_checkpoint(transformers_python, tmp_path_factory.mktemp("tiny")))


def requests(count):
    return [Request(bytes(n), **user(f"Question {n}")) for n in range(count)]


def new_processes(before):
    return set(psutil.Process().children(recursive=True)) - before


@slow
def test_a_dropped_stream_leaves_nothing_for_the_next(transformers_python, tiny):
    engine = start(transformers_python, engine="transformers", model=tiny, batch_size=1)
    stream = engine.stream(requests(20))
    next(stream)
    stream.close()
    assert sorted(result.key for result in engine.stream(requests(2))) == [b"", b"\0"]
    assert list(engine.stream([])) == []
    engine.shut_down()


@slow
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [(signal.SIGSTOP, "no progress for 12 seconds"), (signal.SIGKILL, "crashed or was killed")],
)
def test_an_engine_that_freezes_or_dies_is_an_error(transformers_python, tiny, fault, complaint):
    before = new_processes(set())
    engine = start(transformers_python, engine="transformers", model=tiny)
    engine._site = Site(stall_seconds=1)  # loading needs longer than a test should wait for a stall
    (host,) = set(psutil.Process().children()) - before
    processes = new_processes(before)
    host.send_signal(fault)
    with pytest.raises(AuditError, match=complaint):
        list(engine.stream([Request(b"", **user("word " * 10**6))]))
    assert not still_running(processes)


@slow
def test_a_failure_in_a_worker_is_quoted(vllm_python, transformers_python, tmp_path):
    folder = tiny_checkpoint(transformers_python, tmp_path)
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-100])
    before = new_processes(set())
    with pytest.raises(AuditError, match=r"could not start: .*SafetensorError: .*incomplete metadata"):
        start(vllm_python, model=str(folder))
    assert not still_running(new_processes(before))


@slow
def test_vllm_ends_with_a_script_that_is_killed(vllm_python, tiny, tmp_path):
    # No `if __name__ == "__main__"`, which vLLM itself would need; and a folder too long for a socket.
    scratch = tmp_path / ("long" * 20)
    scratch.mkdir()
    (tmp_path / "script.py").write_text(
        "from support.engines import start\n"
        f"engine = start({vllm_python!r}, model={tiny!r})\n"
        "print(flush=True)\n"
        "input()"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "TMPDIR": str(scratch)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], env=environment, **pipes) as script:
        assert script.stdout.readline() == b"\n"
        processes = psutil.Process(script.pid).children(recursive=True)
        assert any(process.name().startswith("VLLM::EngineCor") for process in processes)
        shared = {m.path for p in processes for m in p.memory_maps() if m.path.startswith("/dev/shm/psm")}
        script.kill()
    wait_until(lambda: not still_running(processes), 30)
    assert shared
    assert not [*scratch.iterdir(), *(path for path in shared if Path(path).exists())]


@slow
def test_a_vllm_job_ends_at_its_time_limit_and_when_a_worker_hangs(project, vllm_python, tiny):
    project.write_prompts(80)
    project.config |= {
        "generation": {"max_tokens": 8},
        "site": {"python": {"vllm": vllm_python}, "stall_seconds": 30},
        "models": {"tiny": {"model": tiny, "batch_size": 2}},
        "judges": {"lexical": {"engine": "lexical"}},
    }
    project.environment |= {"VLLM_TARGET_DEVICE": "cpu"}
    faults = Faults(project, controller := project.start("--executor=cluster-generic", "--jobs=1", SUBMIT))
    job = faults.next_job()
    job.process.send_signal(signal.SIGURG)  # what Slurm sends a minute before the limit
    assert "before the time limit" in faults.ending(job, 30)
    job = faults.next_job()
    job.workers[0].suspend()
    assert "no progress for 30 seconds" in faults.ending(job, 60)
    project.finish(controller)
    assert project.rows().height == 80
