"""What a job asks the cluster for."""

from dataclasses import replace

from refusal_audit.config.entries import Entry, Resources
from refusal_audit.config.site import Site


def engine_resources(spec: Entry, site: Site) -> Resources:
    """For a job that runs its engine."""
    return replace(spec.resources(site), **spec.model_dump(include={"mem_gb", "minutes"}, exclude_none=True))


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
