"""Checks of Slurm and of the disks."""

import getpass
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from refusal_audit.cluster import slurm
from refusal_audit.cluster.resources import engine_resources, slurm_resources
from refusal_audit.config.entries import Resources
from refusal_audit.config.site import Site
from refusal_audit.errors import AuditError
from refusal_audit.home import HOME
from refusal_audit.operations.doctor.finding import Finding
from refusal_audit.operations.forecast import forecast
from refusal_audit.pipeline.plan import Plan
from refusal_audit.store.manifest import Manifest

_SBATCH_FLAGS = {
    "gres": "gres",
    "slurm_partition": "partition",
    "slurm_account": "account",
    "cpus_per_task": "cpus-per-task",
    "mem_mb": "mem",
    "runtime": "time",
}


def check_slurm(manifest: Manifest) -> Iterator[Finding]:
    site = manifest.config.site
    requests = {Resources(): ["analysis"]}
    for name, _, spec in manifest.entries():
        requests.setdefault(engine_resources(spec, site), []).append(name)
    try:
        problems = list(_site_problems(site, wants_gpus=any(request.gpus for request in requests)))
    except AuditError as error:
        problems = [str(error)]
    yield from (Finding("problem", "Slurm", problem) for problem in problems)
    for request, names in {} if problems else requests.items():
        asked = slurm_resources(request, site)
        flags = [f"--{flag}={asked[key]}" for key, flag in _SBATCH_FLAGS.items() if asked[key]]
        try:
            slurm.ask("sbatch", "--test-only", *flags, "--wrap=true")
            yield Finding("ok", "Slurm", f"accepts the jobs of {', '.join(names)}")
        except AuditError as error:
            advice = "Lower `mem_gb`, `minutes` or `gpus`, or correct site.yaml."
            yield Finding(
                "problem", "Slurm", f"{', '.join(names)} would ask for {' '.join(flags)}. {error}. {advice}"
            )


def _site_problems(site: Site, *, wants_gpus: bool) -> Iterator[str]:
    gres: dict[str, set[str]] = {}
    default = None
    for line in slurm.ask("sinfo", "--noheader", "--format=%P|%G").splitlines():
        partition, _, offered = line.partition("|")
        gres.setdefault(partition.rstrip("*"), set()).update(
            part for part in offered.split(",") if "gpu" in part
        )
        default = partition.rstrip("*") if partition.endswith("*") else default
    for key in ("partition", "cpu_partition"):
        if unknown := set((getattr(site, key) or "").split(",")) - {"", *gres}:
            yield f"There is no partition {unknown.pop()}. Set `{key}` in site.yaml: {', '.join(gres)}."
    chosen = (site.partition or default or "").split(",")[0]
    wanted = f"gpu:{site.gpu_type}:" if site.gpu_type else "gpu"
    if wants_gpus and chosen in gres and not any(offer.startswith(wanted) for offer in gres[chosen]):
        offers = "; ".join(f"{name} has {', '.join(sorted(found))}" for name, found in gres.items() if found)
        yield (
            f"The partition {chosen} has no {site.gpu_type or ''} GPUs ({offers or 'none has any'}). "
            "Set `partition` and `gpu_type` in site.yaml."
        )
    accounts = []
    with suppress(AuditError):  # a cluster without accounting has none
        query = ("show", "associations", f"user={getpass.getuser()}", "format=account")
        accounts = sorted(set(slurm.ask("sacctmgr", "--noheader", "--parsable2", *query).split()))
    if site.account and accounts and site.account.lower() not in accounts:
        yield f"You have no account {site.account}. Set `account` in site.yaml: {', '.join(accounts)}."


def check_disks(plan: Plan) -> Iterator[Finding]:
    from huggingface_hub.constants import HF_HUB_CACHE

    ahead = forecast(plan)
    weights = plan.manifest.config.site.weights or Path(HF_HUB_CACHE)
    needs = [(plan.store.root, ahead.disk_gb)]
    needs += [(HOME if item.kind == "environment" else weights, item.gb) for item in ahead.downloads]
    disks: dict[int, tuple[Path, float]] = {}
    for folder, gb in needs:
        there = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        first, so_far = disks.get(there.stat().st_dev, (there, 0))
        disks[there.stat().st_dev] = (first, so_far + gb)
    for folder, gb in disks.values():
        free = shutil.disk_usage(folder).free / 1e9
        message = f"{folder} has {free:,.0f} GB free for about {gb:,.1f} GB"
        if gb < free:
            yield Finding("ok", "disk", f"{message} (quotas are not checked)")
        else:
            yield Finding("problem", "disk", f"{message}. Free some space, or move `results` or `weights`.")
