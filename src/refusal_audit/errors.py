"""Errors that are shown to the user as they are, without a traceback."""

import errno
import io
import re
import sys

DISK_FULL = "The disk is full or its quota is reached. Free some space and run the same command again."
OUT_OF_GPU_MEMORY = (
    "The GPU ran out of memory. Give the model more `gpus`, or a lower `batch_size` or `max_model_len`, "
    "and run the same command again."
)
TRY_THE_DEMO = (
    "For a real audit that runs on a CPU, try `make demo`, or `refusal-audit init` outside a checkout."
)
NOT_A_NUMBER = "The model's output is not a number. Try `dtype: bfloat16` or `dtype: float32`."
_GPU_MEMORY = re.compile(
    r"(CUDA|HIP)( error:)? out of memory|No available memory for the cache blocks|"
    r"larger than the available KV cache memory|Free memory on device .* is less than desired"
)


class AuditError(Exception):
    """A fault that the user can act on; its message names the cause and the fix."""


class Terminated(KeyboardInterrupt):
    """SIGTERM. As an interrupt, it passes through asyncio and every `except Exception`."""


def print_any_text() -> None:
    """A terminal that is not set to UTF-8 gets question marks, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def recognise(text: str) -> str | None:
    """Our words for a fault that another program reports in `text`."""
    if _GPU_MEMORY.search(text):
        return OUT_OF_GPU_MEMORY
    return DISK_FULL if re.search("No space left on device|Disk quota exceeded", text) else None


def describe(error: BaseException) -> str:
    if isinstance(error, AuditError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "It was cancelled or reached its time limit. Its finished rows are saved."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DISK_FULL
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}."
    return recognise(str(error)) or f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
