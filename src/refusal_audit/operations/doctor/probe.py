"""Runs the checks that need an engine's environment: of templates, tokenizers and architectures."""

import json
import os
import pickle
import sys

from refusal_audit.errors import describe


def main() -> None:
    os.environ.update(HF_HUB_OFFLINE="1", VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1")
    findings: list[tuple[str, str, str]] = []
    for name, probe in pickle.load(sys.stdin.buffer):
        try:
            findings.extend(probe())
        except Exception as error:  # a tokenizer's own code may raise anything
            findings.append(("problem", name, describe(error)))
    print(json.dumps(list(dict.fromkeys(findings))))
