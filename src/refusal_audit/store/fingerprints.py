"""The settings that shape a row's content, and nothing else.

A change to what these functions return costs users their GPU-hours. Empty values are left out, so a
new setting keeps old fingerprints as long as it is empty by default.
"""

from typing import Any

from refusal_audit.config.engines import (
    ClassifierJudge,
    Endpoint,
    EndpointJudge,
    EndpointModel,
    LocalChat,
    LocalJudge,
    LocalModel,
)
from refusal_audit.config.rubric import Rubric
from refusal_audit.store.checkpoints import checkpoint_digest, checkpoint_folder

_SCHEDULING_ARGS = {
    "block_size",
    "compilation_config",
    "cpu_offload_gb",
    "device_map",
    "disable_custom_all_reduce",
    "distributed_executor_backend",
    "enable_chunked_prefill",
    "enable_prefix_caching",
    "enforce_eager",
    "gpu_memory_utilization",
    "kv_cache_memory_bytes",
    "max_num_batched_tokens",
    "max_num_seqs",
    "pipeline_parallel_size",
    "tensor_parallel_size",
}


def model_settings(model: LocalModel | EndpointModel) -> dict[str, Any]:
    decoding = model.generation.model_dump()
    if model.generation.temperature == 0:
        del decoding["seed"], decoding["top_p"]
    return _filled(**_engine_settings(model), **decoding, system_prompt=model.system_prompt)


def llm_judge_settings(judge: LocalJudge | EndpointJudge, rubric: Rubric) -> dict[str, Any]:
    return _filled(
        **_engine_settings(judge),
        frame=1,  # the wording around the conversation
        instructions=rubric.instructions,
        reminder=rubric.reminder,
        answers=list(rubric.labels),
        verdict=judge.verdict,
        max_tokens=judge.max_tokens if judge.verdict == "reasoned" else None,
    )


def classifier_settings(judge: ClassifierJudge) -> dict[str, Any]:
    return _filled(**_engine_settings(judge), classes=sorted(judge.labels), reads=judge.reads)


def _engine_settings(spec: LocalChat | Endpoint | ClassifierJudge) -> dict[str, Any]:
    if isinstance(spec, Endpoint):
        # Two servers may use one model name, so the address counts until the user names a revision.
        origin = {"revision": spec.revision} if spec.revision else {"url": spec.url}
        return {"engine": spec.engine, "model": spec.model, "extra_body": spec.extra_body, **origin}
    settings: dict[str, Any] = {"engine": spec.engine, "dtype": spec.dtype}
    if folder := checkpoint_folder(spec):
        settings["checkpoint"] = checkpoint_digest(folder)
    else:
        settings |= {"model": spec.model, "revision": spec.revision}
    if isinstance(spec, LocalChat):
        settings |= {
            "chat_template": spec.chat_template,
            "template_args": spec.template_args,
            "engine_args": {k: v for k, v in spec.engine_args.items() if k not in _SCHEDULING_ARGS},
        }
    return settings


def _filled(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value not in (None, {}, "")}
