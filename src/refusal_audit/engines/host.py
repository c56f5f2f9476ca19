"""The process in which a local engine runs. `hosted.py` starts it, and is its only client.

The two take turns, so neither can wait for the other to read. The host sends a kind and a value:

    ready   the engine's facts and GPU count     step    None: it is still making progress
    next    None: it has room for a request      result  a Result
    done    None: the stream has ended           failed  the error, and whether it is worded for users

The client sends what loads the engine, then a stream's first request, and answers each `next` with a
request or None.
"""

import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
import traceback
from itertools import chain
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait

from refusal_audit.engines.protocol import Request
from refusal_audit.errors import AuditError


def _end_with_the_client(scratch: str) -> None:
    """A client that is killed outright cannot stop the engine's processes, but its pipe closes."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


def _end_with_any_child() -> None:
    """vLLM would wait for ever for the output of an engine core that has been killed."""
    children = {child.sentinel: child.name for child in multiprocessing.active_children()}
    if children:
        ended = wait(list(children))
        names = ", ".join(name for sentinel, name in children.items() if sentinel in ended)
        print(f"ChildProcessError: {names} was killed or crashed.", flush=True)
        os._exit(1)


def _serve(client: Connection) -> None:
    told = time.monotonic()

    def stepped() -> None:
        nonlocal told
        if time.monotonic() - told > 0.5:
            told = time.monotonic()
            client.send(("step", None))

    def next_request() -> Request | None:
        client.send(("next", None))
        request: Request | None = client.recv()
        return request

    engine = client.recv()(stepped)
    threading.Thread(target=_end_with_any_child, daemon=True).start()
    client.send(("ready", (engine.facts, engine.gpus)))
    while True:
        for result in engine.stream(chain([client.recv()], iter(next_request, None))):
            client.send(("result", result))
        client.send(("done", None))


def main() -> None:
    descriptor, scratch = sys.argv[1:]
    # The tracker frees the shared memory of processes that are killed, so it stays out of their group.
    resource_tracker.ensure_running()
    os.setsid()
    watcher = threading.Thread(target=_end_with_the_client, args=[scratch], daemon=True)
    watcher.start()
    os.set_inheritable(int(descriptor), False)
    client = Connection(int(descriptor))
    try:
        _serve(client)
    except AuditError as error:
        client.send(("failed", (str(error), True)))
    except Exception as error:
        traceback.print_exc()
        client.send(("failed", (f"{type(error).__name__}: {error}", False)))
    finally:
        watcher.join()  # only a signal ends this process: Python's own exit would wait for the engine core
