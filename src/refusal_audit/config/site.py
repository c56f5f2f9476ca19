"""Settings of the machine or cluster. None of them affects a result."""

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveInt

from refusal_audit.config.base import Settings


class Site(Settings):
    partition: str | None = None
    """Partition of the GPU jobs."""
    cpu_partition: str | None = None
    """Partition of the other jobs; the cluster's default if absent."""
    account: str | None = None
    gpu_type: str | None = Field("a100", pattern=r"^[\w.-]+$")
    """The type in Slurm's `--gres gpu:TYPE:N`; null where the cluster names none."""
    gpu_memory_gb: PositiveInt = 80
    gpus_per_node: PositiveInt = 4
    cpus_per_gpu: PositiveInt = 4
    max_minutes: PositiveInt | None = None
    """The partitions' time limit; no job asks for more."""
    weights: Path | None = None
    """Where models are downloaded; the Hugging Face cache if absent."""
    stall_seconds: PositiveInt = 300
    """How long an engine may hold GPUs without progress; three times as long while it loads."""
    cuda_compat: Path | None = None
    """The folder of NVIDIA's forward-compatibility libraries, for a driver older than the engine's CUDA."""
    container: str | None = None
    """The image in which `--sdm apptainer` runs the jobs that load a model."""
    python: dict[Literal["vllm", "transformers"], Path] = {}
    """Interpreters that already have an engine installed, used in place of the pinned environments."""
