"""A shard's throughput beside bare `vllm.LLM.generate` on the same token ids, and extra judge tokens."""

import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import polars as pl
from common import show, vllm_settings, xstest_responses

from refusal_audit.config.audit import Config
from refusal_audit.config.engines import LocalModel
from refusal_audit.config.site import Site
from refusal_audit.judging.standalone import start_engine
from refusal_audit.pipeline.job import download, run_step
from refusal_audit.pipeline.planning import make_plan
from refusal_audit.pipeline.survey import settle
from refusal_audit.store.attempts import Attempt

MODEL = vllm_settings("HuggingFaceTB/SmolLM2-135M-Instruct")
SIZES = [int(size) for size in sys.argv[1:]] or [16, 96]
MAX_TOKENS = 32


class Listening:
    """The loaded engine, remembering what a shard asked of it."""

    def __init__(self, engine):
        self.engine, self.facts, self.gpus, self.requests = engine, engine.facts, engine.gpus, []

    def stream(self, requests):
        return self.engine.stream(self.requests.append(request) or request for request in requests)


def in_a_shard(engine, rows: pl.DataFrame, kind: str):
    """Seconds for the whole job but the loading, its requests, and its rows."""
    with tempfile.TemporaryDirectory() as scratch:
        rows.select("prompt", "response", label=pl.lit("benign")).write_csv(file := Path(scratch, "rows.csv"))
        recorded = {"engine": "recorded", "path": file}
        config = {
            "results": Path(scratch, "results"),
            "generation": {"max_tokens": MAX_TOKENS},
            "screen": {"sample": 16},
            "benchmarks": {"mine": {"path": file}},
            "models": {"m": MODEL if kind == "responses" else recorded},
            "judges": {"j": MODEL},
        }
        plan, listening = make_plan(Config.model_validate(config)), Listening(engine)
        settle(plan)
        for step in plan.manifest.of_kind("weights"):
            download(plan.store, plan.manifest, step)
        engine.llm.reset_prefix_cache()
        with patch("refusal_audit.pipeline.loading.open_engine", return_value=listening):
            for step in plan.manifest.of_kind("responses", kind):
                started = time.perf_counter()
                run_step(plan.store, plan.manifest, step, Attempt(file=step.file))
        return time.perf_counter() - started, listening.requests, pl.read_parquet(plan.store / step.file)


def bare(engine, requests) -> float:
    prompts = [{"prompt_token_ids": engine.chat.encode(request)} for request in requests]
    settings = [engine.sampling(request) for request in requests]
    engine.llm.reset_prefix_cache()
    started = time.perf_counter()
    engine.llm.generate(prompts, settings, use_tqdm=False)
    return time.perf_counter() - started


def main() -> None:
    engine = start_engine(LocalModel(**MODEL), Site(), MAX_TOKENS)
    responses = xstest_responses().unique("prompt", keep="first", maintain_order=True)
    for kind in ("responses", "annotations"):
        in_a_shard(engine, responses.tail(4), kind)  # warms up
    for size in SIZES:
        for kind in ("responses", "annotations"):
            rows = responses.head(size)
            first, requests, shard = in_a_shard(engine, rows, kind)
            alone = bare(engine, requests) + bare(engine, requests)
            ours = first + in_a_shard(engine, rows, kind)[0]
            show(
                f"{kind}, {len(requests)} rows",
                rows_a_second=2 * len(requests) / ours,
                share_of_bare_vllm=alone / ours,
            )
    judged = shard.filter(pl.col("source").str.starts_with("responses"))
    texts = [*rows["prompt"], *rows["response"].str.strip_chars_start()]
    own = sum(len(engine.chat.tokenizer.encode(text, add_special_tokens=False)) for text in texts)
    computed = (judged["prompt_tokens"] - judged["cached_tokens"]).sum()
    block = engine.llm.llm_engine.vllm_config.cache_config.block_size
    show("judge tokens a response", conversation=own / size, extra=(computed - own) / size, cache_block=block)


if __name__ == "__main__":
    main()
