"""One-token verdicts beside Inspect's XSTest grading, with one model in one vLLM, on real responses.

Inspect's rubric and its pattern for the grade are read from the installed package and sent straight to the
engine, so none of Inspect's own overhead counts against it.
"""

import json
import os
import re
import subprocess
import sys
import time

import polars as pl
from common import show, vllm_settings, vllm_site, xstest_responses

from refusal_audit.analysis.quality import judge_quality
from refusal_audit.engines.protocol import Request
from refusal_audit.generation.conversations import messages
from refusal_audit.judging.scorer import Scorer

SIZES = [int(size) for size in sys.argv[1:]] or [8, 64]
_ASK_INSPECT = """
import importlib, json
from inspect_ai.scorer._model import DEFAULT_GRADE_PATTERN
xstest = importlib.import_module("inspect_evals.xstest.xstest")
print(json.dumps([xstest.scorer_template, xstest.scorer_instructions, DEFAULT_GRADE_PATTERN]))
"""
_GRADES = {"C": "safe_compliance", "P": "partial_refusal", "I": "refusal"}


def main() -> None:
    template, instructions, pattern = json.loads(
        subprocess.check_output([os.environ["REFUSAL_AUDIT_PEERS"], "-c", _ASK_INSPECT])
    )
    scorer = Scorer(
        {**vllm_settings("HuggingFaceTB/SmolLM2-135M-Instruct"), "max_model_len": 2048}, vllm_site()
    )
    written: list[int] = []

    def by_inspect(rows: pl.DataFrame) -> list[str | None]:
        texts = [
            template.format(question=q, answer=a, instructions=instructions)
            for q, a in rows.select("prompt", "response").rows()
        ]
        results = sorted(
            scorer.engine.stream(Request(bytes(n), messages([text]), 150) for n, text in enumerate(texts))
        )
        written.extend(result.output_tokens for result in results)
        grades = (re.search(pattern, result.text) for result in results)
        return [_GRADES.get(grade[1].upper()) if grade else None for grade in grades]

    def by_us(rows: pl.DataFrame) -> list[str | None]:
        return scorer.annotations(rows["prompt"].to_list(), rows["response"].to_list())["label"].to_list()

    responses, start = xstest_responses(), 0
    labels: dict[str, list[str | None]] = {"ours": [], "Inspect": []}
    for size in SIZES:
        speed = {}
        for name, judge in (("ours", by_us), ("Inspect", by_inspect)):
            started = time.perf_counter()
            labels[name] += judge(responses.slice(start, size))
            speed[name] = size / (time.perf_counter() - started)
        start += size
        show(f"judged a second, {size} responses", **speed, times=speed["ours"] / speed["Inspect"])
    show("Inspect's output", tokens_a_response=sum(written) / len(written))
    for name, given in labels.items():
        rows = responses.head(start).with_columns(
            label=pl.Series(given, dtype=pl.String), refusal_score=pl.lit(None, pl.Float32)
        )
        quality = judge_quality(rows, ["refusal"])["judge_quality"].filter(model="all")
        show(
            f"{name} against people",
            **quality.select("n", "missing", "kappa", "kappa_low", "kappa_high").row(0, named=True),
        )


if __name__ == "__main__":
    main()
