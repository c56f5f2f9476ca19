"""`throughput`: how fast one model or judge of a config runs on this machine."""

import time
from itertools import cycle, islice

from refusal_audit.benchmarks.catalog import build
from refusal_audit.config.benchmark import Benchmark
from refusal_audit.config.entries import Entry, Launch
from refusal_audit.config.site import Site
from refusal_audit.judging.controls import controls

_SENTENCES_A_RESPONSE = 12  # of the control set's, which makes about as many tokens as a real response


def measure(spec: Entry, site: Site, rows: int) -> dict[str, str | float]:
    prompts = cycle(build("starter", Benchmark(), None).prompts["prompt"])
    sentences = cycle(controls(None)["response"])
    # Numbered, so that no request is served from the cache of another.
    requests = spec.requests(
        [f"({n}) {next(prompts)}", " ".join(islice(sentences, _SENTENCES_A_RESPONSE))] for n in range(rows)
    )
    started = time.perf_counter()
    engine = spec.open(Launch(site, requests[0].max_tokens))
    loaded = time.perf_counter()
    results = list(engine.stream(requests))
    seconds = time.perf_counter() - loaded
    read = sum((result.prompt_tokens or 0) - (result.cached_tokens or 0) for result in results)
    return {
        **engine.facts,
        "load seconds": loaded - started,
        "rows a second": rows / seconds,
        "tokens read a second": read / seconds,
        "tokens written a second": sum(result.output_tokens or 0 for result in results) / seconds,
        "GPU-hours a million rows": engine.gpus * seconds / rows * 1e6 / 3600,
    }
