"""Run under vLLM's Python: print the seconds that `vllm.LLM.generate` takes for the requests in a file."""

import os
import pickle
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    load, requests = pickle.loads(Path(sys.argv[1]).read_bytes())
    engine = load(lambda: None)
    prompts = [{"prompt_token_ids": engine.chat.encode(request)} for request in requests]
    settings = [engine.sampling(request) for request in requests]
    started = time.perf_counter()
    engine.llm.generate(prompts, settings, use_tqdm=False)
    print(f"SECONDS {time.perf_counter() - started}", flush=True)
    engine.llm.llm_engine.engine_core.shutdown()
    os._exit(0)
