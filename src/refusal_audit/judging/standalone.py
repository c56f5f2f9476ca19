"""Start an engine with no results folder. It is shut down when it is dropped, or when Python exits."""

import sys

from refusal_audit.cluster.environments import Pinned, environment_of, missing_extra
from refusal_audit.cluster.resources import gpu_count
from refusal_audit.config.engines import Endpoint, Weights
from refusal_audit.config.site import Site
from refusal_audit.engines import hub
from refusal_audit.engines.hosted import HostedEngine
from refusal_audit.engines.protocol import Engine
from refusal_audit.errors import AuditError
from refusal_audit.store.checkpoints import checkpoint_folder


def start_engine(spec: Weights | Endpoint, site: Site, max_tokens: int) -> Engine:
    if isinstance(spec, Endpoint):
        from refusal_audit.engines.endpoint import EndpointEngine

        return EndpointEngine(spec)
    python = environment_of(spec, site)
    if isinstance(python, Pinned):
        python.build()
        python = python.python
    if python is None and (missing := missing_extra(spec)):
        raise AuditError(missing)
    folder = checkpoint_folder(spec) or hub.download(spec, spec.revision, site.weights)
    return HostedEngine(spec, folder, gpu_count(spec, site), max_tokens, site, python or sys.executable)
