"""What would stop a run, found before anything is downloaded or submitted."""

from collections.abc import Iterable

from refusal_audit.cluster import environments, slurm
from refusal_audit.cluster.resources import require_fit
from refusal_audit.config.engines import Endpoint, Judge, LocalChat, Model, Weights
from refusal_audit.errors import AuditError
from refusal_audit.store.manifest import Manifest, Member, Step

_TRY_THE_DEMO = (
    "For a real audit that runs on a CPU, try `make demo`, or `refusal-audit init` outside a checkout."
)


def check_steps(manifest: Manifest, computing: Iterable[Step], *, on_a_cluster: bool) -> None:
    for step in {(step.kind, step.name): step for step in computing}.values():
        spec = manifest.spec(step)
        if on_a_cluster and isinstance(spec, Weights):
            require_fit(step.name, spec, manifest.config.site)
        check_member(step.name, manifest.member(step), spec, on_a_cluster=on_a_cluster)


def require_slurm() -> None:
    if not slurm.available():
        raise AuditError(f"This machine has no Slurm: `sbatch` is not on PATH. {_TRY_THE_DEMO}")


def check_member(name: str, member: Member, spec: Model | Judge, *, on_a_cluster: bool) -> None:
    if isinstance(spec, Endpoint):
        spec.api_key()
    if not isinstance(spec, Weights):
        return
    needs_gpu = spec.device != "cpu" and isinstance(spec, LocalChat) and spec.engine == "vllm"
    if needs_gpu and not on_a_cluster and not environments.local_gpus():
        raise AuditError(
            f"{name} needs a GPU, and this machine has none. On a cluster, add `--profile slurm`. "
            f"{_TRY_THE_DEMO}"
        )
    if member.python is None and (missing := environments.missing_extra(spec)):
        raise AuditError(missing)
