"""The checks that need an engine's environment: templates, tokenizers and architectures."""

import json
import os
import sys
from pathlib import Path

from refusal_audit.config.engines import LiveModel, LocalChat, LocalJudge, LocalModel
from refusal_audit.engines.chat import Chat
from refusal_audit.engines.hardware import compiler_problem
from refusal_audit.errors import AuditError, describe
from refusal_audit.judging.judges import RubricJudge
from refusal_audit.operations.doctor.finding import Finding
from refusal_audit.store.manifest import Manifest, Member


def _check(name: str, member: Member, spec: LocalModel | LocalJudge, folder: Path) -> Finding:
    from transformers import CONFIG_MAPPING

    config = json.loads((folder / "config.json").read_bytes())
    architecture = next(iter(config.get("architectures") or ()), config.get("model_type"))
    in_transformers = config.get("model_type") in CONFIG_MAPPING
    if not in_transformers and "auto_map" in config and not spec.trust_remote_code:
        raise AuditError(f"{spec.model} brings its own code. If you trust it, set `trust_remote_code: true`.")
    if spec.engine == "vllm":
        from vllm import ModelRegistry

        if architecture not in ModelRegistry.get_supported_archs() and "model_impl" not in spec.engine_args:
            raise AuditError(f"vLLM lacks the architecture {architecture}. Try `engine: transformers`.")
    elif not in_transformers and "auto_map" not in config:
        raise AuditError(f"transformers lacks the architecture {architecture}.")
    if isinstance(spec, LiveModel):
        Chat(folder, spec, spec.generation.max_tokens)
    elif member.rubric:
        judge = RubricJudge(spec, member.rubric)
        chat, request = Chat(folder, spec, judge.max_tokens), judge.request(b"", ["Hello", "Hello"])
        if chat.encode(request) is None:
            raise AuditError(f"The rubric alone fills the context of {chat.context:,} tokens.")
        if request.choices:
            chat.choice_ids(request.choices)
    return Finding("ok", name, f"fits, and its template and architecture ({architecture}) work")


def main() -> None:
    os.environ.update(HF_HUB_OFFLINE="1", VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1")
    order = json.load(sys.stdin)
    members = Manifest.model_validate(order["manifest"]).members()
    findings = []
    for place, folder in order["entries"]:
        name, member, spec = members[place]
        assert isinstance(spec, LocalModel | LocalJudge)
        try:
            findings.append(_check(name, member, spec, Path(folder)))
        except Exception as error:  # a tokenizer's own code may raise anything
            findings.append(Finding("problem", name, describe(error)))
    vllm_on_gpus = [
        name
        for name, _, spec in (members[place] for place, _ in order["entries"])
        if isinstance(spec, LocalChat) and spec.engine == "vllm" and spec.device != "cpu"
    ]
    if vllm_on_gpus and (problem := compiler_problem()):
        findings.append(Finding("note", "vLLM", f"On this host: {problem} `doctor --gpu` checks a GPU node."))
    print(json.dumps(findings))
