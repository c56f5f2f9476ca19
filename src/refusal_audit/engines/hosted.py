"""A local engine, kept in a process group of its own so that it can always be stopped, whole."""

import os
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from site import getuserbase
from typing import Any

from refusal_audit.config.site import Site
from refusal_audit.engines.output import EngineOutput
from refusal_audit.engines.protocol import Engine, Request, Result
from refusal_audit.errors import AuditError, recognise
from refusal_audit.home import python_command

# In multiples of `stall_seconds`: importing, reading weights and compiling are silent for minutes,
# and so is one step of a large model on a CPU.
_PATIENCE_WHILE_LOADING, _PATIENCE_ON_A_CPU = 3, 12
_SECONDS_TO_SEND, _SECONDS_TO_SHUT_DOWN = 10, 15


class HostedEngine(Engine):
    def __init__(self, load: Callable[[Callable[[], None]], Engine], site: Site, python: str | Path) -> None:
        """`load` is pickled, and called under `python` with a function by which to report progress."""
        if not (found := shutil.which(python)):
            raise AuditError(f"{python} is not a Python interpreter on this host. Check site.python.")
        self._load, self._site, self._python = load, site, found
        self.facts, self.gpus = self._start()

    def stream(self, requests: Iterable[Request]) -> Iterator[Result]:
        waiting = iter(requests)
        if (first := next(waiting, None)) is None:
            return
        if not self._stop.alive:
            self._start()
        patience = self._site.stall_seconds * (1 if self.gpus else _PATIENCE_ON_A_CPU)
        try:
            self._send(first)
            while (message := self._receive(patience))[0] != "done":
                if message[0] == "next":
                    self._send(next(waiting, None))
                elif message[0] == "result":
                    yield message[1]
        except BaseException:  # also a stream that is dropped: its requests would turn up in the next
            self.shut_down()
            raise

    def shut_down(self) -> None:
        """Free the GPUs. A later stream would load the model again."""
        self._stop()

    def _start(self) -> tuple[dict[str, str], int]:
        scratch = tempfile.mkdtemp(prefix="engine-")
        ours, theirs = socket.socketpair()
        # A host that has frozen would otherwise block a long request for ever.
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", _SECONDS_TO_SEND, 0))
        with theirs:
            process = subprocess.Popen(
                [*python_command(self._python, "refusal_audit.engines.host"), str(theirs.fileno()), scratch],
                env=engine_environment(self._python, self._site, scratch),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                pass_fds=[theirs.fileno()],
            )
        assert process.stdout is not None
        self._host, self._loading = Connection(ours.detach()), True
        self._output = EngineOutput(process.stdout)
        self._stop = weakref.finalize(self, _end_all, process, self._output, scratch, os.getpid())
        try:
            self._send(self._load)
            _, (facts, gpus) = self._receive(self._site.stall_seconds * _PATIENCE_WHILE_LOADING)
        except BaseException:
            self.shut_down()
            raise
        self._loading = False
        return facts, gpus

    def _send(self, value: object) -> None:
        with suppress(OSError):  # the answer that then fails to come says why
            self._host.send(value)

    def _receive(self, patience: int) -> tuple[str, Any]:
        # Seconds are counted, not read off a clock, so that a job which is suspended has not stalled.
        idle, lines = 0, self._output.distinct_lines
        while not self._host.poll(1):
            idle = 0 if self._loading and self._output.distinct_lines > lines else idle + 1
            lines = self._output.distinct_lines
            if idle >= patience:
                raise AuditError(
                    f"The engine made no progress for {patience} seconds, so it was stopped. If it is only "
                    f"slow, raise `stall_seconds` in site.yaml. Its last line was: {self._output.last_line}"
                )
        try:
            kind, value = self._host.recv()
        except (EOFError, OSError):
            raise self._failure(None) from None
        if kind == "failed":
            text, worded = value
            raise AuditError(text) if worded else self._failure(text)
        return kind, value

    def _failure(self, error: str | None) -> AuditError:
        self.shut_down()  # so that all its output has been read
        unknown = f"It crashed or was killed, perhaps for want of `mem_gb`, after: {self._output.last_line}"
        cause = self._output.root_cause(error) or unknown
        what = "could not start" if self._loading else "failed"
        return AuditError(" ".join(f"The engine {what}: {cause[:600]} {recognise(cause) or ''}".split()))


def _end_all(process: subprocess.Popen[str], output: threading.Thread, scratch: str, owner: int) -> None:
    if os.getpid() != owner:  # a fork of the client, such as a data loader's worker
        return
    # An engine holds nothing that is worth saving, and one that hangs would not hear a request to stop.
    with suppress(ProcessLookupError):
        os.kill(process.pid, signal.SIGKILL)
        os.killpg(process.pid, signal.SIGKILL)
    output.join(_SECONDS_TO_SHUT_DOWN)  # it ends once all the engine's processes have gone
    with suppress(subprocess.TimeoutExpired):  # nothing ends a process that is stuck in a driver
        process.wait(1)
    shutil.rmtree(scratch, ignore_errors=True)


def engine_environment(python: str | Path, site: Site, scratch: str) -> dict[str, str]:
    """An engine reaches no network, and all that it writes goes to a folder that ends with it."""

    def before(first: object, variable: str) -> dict[str, str]:
        return {variable: os.pathsep.join(map(str, filter(None, (first, os.environ.get(variable)))))}

    return {
        **os.environ,
        # Triton, FlashInfer, CUDA and vLLM all compile into the home folder. It may be read-only, and jobs
        # that share a compile cache can corrupt it.
        **dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "HF_MODULES_CACHE", "TMPDIR"), scratch),
        "PYTHONUSERBASE": getuserbase(),  # or the new home would hide what `pip install --user` installed
        **dict.fromkeys(("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "VLLM_NO_USAGE_STATS"), "1"),
        "DO_NOT_TRACK": "1",
        # Its output shows that loading goes on.
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "0",
        "TQDM_MININTERVAL": "5",
        "PYTHONWARNINGS": "ignore:resource_tracker",  # it is meant to clean up after the others
        **before(Path(python).parent, "PATH"),
        **(before(site.cuda_compat.absolute(), "LD_LIBRARY_PATH") if site.cuda_compat else {}),
    }
