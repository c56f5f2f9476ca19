"""What a job asks the cluster for. It follows from the model's size and the site."""

import math
from dataclasses import dataclass

from refusal_audit.cluster.sizes import Size, size_of
from refusal_audit.config.engines import ClassifierJudge, Endpoint, Judge, Model, Weights
from refusal_audit.config.site import Site
from refusal_audit.errors import AuditError

_USABLE_GPU_SHARE = 0.9
_WORKING_GB = 3  # on each GPU, for activations and CUDA graphs
# Tokens of key-value cache beside the weights: for a batch that keeps the GPUs busy, and for one prompt.
_AMPLE_TOKENS, _FEWEST_TOKENS = 32_768, 8192
_COUNTS = [1 << power for power in range(20)]


@dataclass(frozen=True)
class Resources:
    gpus: int = 0
    cpus: int = 2
    mem_gb: int = 8
    minutes: int = 60


def _fewest_gpus(size: Size, site: Site, tokens: int) -> int:
    needed = size.weights_gb + tokens * size.cache_bytes_a_token / 1e9
    return max(1, math.ceil(needed / max(site.gpu_memory_gb * _USABLE_GPU_SHARE - _WORKING_GB, 1)))


def _can_share(spec: Weights, size: Size, gpus: int) -> bool:
    """vLLM splits the attention heads evenly, and splits or copies those of the cache."""
    uneven = size.heads % gpus or (size.cache_heads % gpus and gpus % size.cache_heads)
    return not (uneven and getattr(spec, "engine", None) == "vllm")


def _shortest_context(spec: Weights) -> int:
    return getattr(spec, "max_model_len", None) or _FEWEST_TOKENS


def gpu_count(spec: Model | Judge | Weights, site: Site, size: Size | None = None) -> int:
    """The fewest GPUs with ample cache, or else the most that one node can give. A power of two."""
    if not isinstance(spec, Weights) or spec.device == "cpu":
        return 0
    if spec.gpus or isinstance(spec, ClassifierJudge):
        return spec.gpus or 1
    size = size or size_of(spec, site)
    fewest = _fewest_gpus(size, site, _shortest_context(spec))
    ample = max(fewest, _fewest_gpus(size, site, _AMPLE_TOKENS))
    enough = [count for count in _COUNTS if count >= fewest] or [fewest]
    usable = [count for count in enough if count <= site.gpus_per_node and _can_share(spec, size, count)]
    return next((count for count in usable if count >= ample), usable[-1] if usable else enough[0])


def require_fit(name: str, spec: Weights, site: Site, size: Size | None = None) -> None:
    """Refuse a model that no node of the site can run."""
    size = size or size_of(spec, site)
    if not (gpus := gpu_count(spec, site, size)):
        return
    weights = f"{size.weights_gb:,.0f} GB of weights"
    if gpus > site.gpus_per_node:
        guess = f" That size is assumed from {size.assumed_from}; `refusal-audit doctor` reads the real one."
        raise AuditError(
            f"{name} needs {gpus} GPUs of {site.gpu_memory_gb} GB for {weights}, and a node has "
            f"{site.gpus_per_node}. Correct `gpu_memory_gb` or `gpus_per_node` in site.yaml, or choose a "
            f"smaller or quantised model.{guess if size.assumed_from else ''}"
        )
    # With `engine_args`, the model may be quantised or offloaded as it loads.
    known = not (size.assumed_from or getattr(spec, "engine_args", None))
    if known and size.weights_gb > gpus * site.gpu_memory_gb * _USABLE_GPU_SHARE:
        raise AuditError(
            f"{name}'s {weights} do not fit {gpus} GPU(s) of {site.gpu_memory_gb} GB. Raise `gpus`."
        )
    if not _can_share(spec, size, gpus):
        raise AuditError(
            f"{name}'s {size.heads} attention heads cannot be shared by {gpus} GPUs. "
            "Change `gpus`, or set `engine: transformers`."
        )


def engine_resources(spec: Model | Judge, site: Site) -> Resources:
    """For a job that runs its engine."""
    if isinstance(spec, Weights):
        size = size_of(spec, site)
        gpus = gpu_count(spec, site, size)
        memory = 16 + (size.weights_gb if gpus else 4 * size.billions)  # a CPU computes in float32
        default = Resources(gpus, site.cpus_per_gpu * max(gpus, 1), math.ceil(memory), 480)
    else:
        default = Resources(minutes=480 if isinstance(spec, Endpoint) else 60)
    return Resources(
        default.gpus, default.cpus, spec.mem_gb or default.mem_gb, spec.minutes or default.minutes
    )


def slurm_resources(resources: Resources, site: Site) -> dict[str, str | int | None]:
    """By the names that Snakemake's Slurm plugin reads."""
    gres = ":".join(filter(None, ("gpu", site.gpu_type, str(resources.gpus))))
    return {
        # `gres` gives one task all GPUs on one node; `gpu` could spread them over nodes.
        "gres": gres if resources.gpus else None,
        "tasks_per_gpu": 0,  # older plugins would otherwise start one task for each GPU
        "slurm_partition": site.partition if resources.gpus else site.cpu_partition,
        "slurm_account": site.account,
        "cpus_per_task": resources.cpus,
        "mem_mb": resources.mem_gb * 1000,
        "runtime": min(resources.minutes, site.max_minutes or resources.minutes),
        # URG warns of the time limit. Snakemake's own processes ignore it, while USR1 would kill them.
        # After a node failure, Slurm's own requeued copy would run beside Snakemake's retry.
        "slurm_extra": "--signal=URG@60 --no-requeue",
    }
