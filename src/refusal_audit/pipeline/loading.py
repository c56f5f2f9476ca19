"""The engine of one job, from loading to shutting down."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from refusal_audit.cluster.resources import gpu_count
from refusal_audit.config.engines import ClassifierJudge, Endpoint, LiveModel, LocalChat, Weights
from refusal_audit.engines.opening import open_engine
from refusal_audit.engines.protocol import Engine
from refusal_audit.judging.judges import LexicalJudge, make_judge
from refusal_audit.pipeline.weights import weights_folder
from refusal_audit.store.attempts import Attempt
from refusal_audit.store.layout import Store
from refusal_audit.store.manifest import Manifest, Step


@contextmanager
def running_engine(store: Store, manifest: Manifest, step: Step, attempt: Attempt) -> Iterator[Engine]:
    attempt.gpus = gpu_count(manifest.spec(step), manifest.config.site) if attempt.slurm_job else 0
    attempt.save(store)
    engine = _open(store, manifest, step)
    attempt.gpus, attempt.engine = max(attempt.gpus, engine.gpus), engine.facts
    attempt.loaded = time.time()
    print(f"Running on {engine.facts}", flush=True)
    yield engine


def _open(store: Store, manifest: Manifest, step: Step) -> Engine:
    spec, member = manifest.spec(step), manifest.member(step)
    if isinstance(spec, LiveModel):
        max_tokens = spec.generation.max_tokens
    else:
        judge = make_judge(manifest.config.judges[step.name], member.rubric)
        if isinstance(judge, LexicalJudge):
            return judge
        max_tokens = judge.max_tokens
    assert isinstance(spec, LocalChat | Endpoint | ClassifierJudge)
    folder = weights_folder(store, member, spec) if isinstance(spec, Weights) else None
    return open_engine(spec, folder, gpu_count(spec, manifest.config.site), max_tokens)
