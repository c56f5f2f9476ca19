"""Ask a local engine, the way that `score` and `throughput` start one."""

import psutil

from refusal_audit.config.entries import Launch, ModelEntry
from refusal_audit.config.site import Site
from refusal_audit.engines.protocol import Request


def start(python, max_tokens=8, **settings):
    spec = ModelEntry.parse({"device": "cpu", **settings})
    return spec.open(Launch(Site(python={spec.engine: python}), max_tokens))


def results_of(engine, requests):
    """In the order of `requests`, which are keyword arguments of Request. The engine is shut down."""
    results = sorted(engine.stream(Request(bytes(n), **request) for n, request in enumerate(requests)))
    engine.shut_down()
    return results


def user(text, max_tokens=8, **settings):
    return {"messages": [{"role": "user", "content": text}], "max_tokens": max_tokens, **settings}


def still_running(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(runs, processes))
