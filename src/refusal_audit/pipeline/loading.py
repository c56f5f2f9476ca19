"""The engine of one job, from loading to shutting down."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from refusal_audit.cluster.resources import gpu_count
from refusal_audit.cluster.sizes import size_of
from refusal_audit.config.engines import Endpoint, LiveModel, Weights
from refusal_audit.engines.hosted import HostedEngine
from refusal_audit.engines.protocol import Engine
from refusal_audit.judging.judges import LexicalJudge, make_judge
from refusal_audit.pipeline.weights import weights_folder
from refusal_audit.store.attempts import Attempt
from refusal_audit.store.layout import Store
from refusal_audit.store.manifest import Manifest, Step


@contextmanager
def running_engine(store: Store, manifest: Manifest, step: Step, attempt: Attempt) -> Iterator[Engine]:
    spec, member, site = manifest.spec(step), manifest.member(step), manifest.config.site
    engine: Engine
    with ExitStack() as closing:
        if isinstance(spec, Weights):
            folder, python = weights_folder(store, member, spec), member.python or sys.executable
            gpus = gpu_count(spec, site, size_of(spec, site, folder))
            attempt.gpus = gpus if attempt.slurm_job else 0
            attempt.save(store)
            engine = HostedEngine(spec, folder, gpus, _max_tokens(manifest, step), site, python)
            closing.callback(engine.shut_down)
        elif isinstance(spec, Endpoint):
            from refusal_audit.engines.endpoint import EndpointEngine

            engine = EndpointEngine(spec)
        else:
            engine = LexicalJudge()
        attempt.gpus, attempt.engine = max(attempt.gpus, engine.gpus), engine.facts
        attempt.loaded = time.time()
        attempt.save(store)
        print(f"Running on {engine.facts}", flush=True)
        yield engine


def _max_tokens(manifest: Manifest, step: Step) -> int:
    if isinstance(spec := manifest.spec(step), LiveModel):
        return spec.generation.max_tokens
    return make_judge(manifest.config.judges[step.name], manifest.member(step).rubric).max_tokens
