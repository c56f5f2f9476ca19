"""The transformers engine beside lm-eval's Hugging Face back end, on responses of mixed length."""

import sys
import time

from common import show, xstest_responses
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from refusal_audit.config.entries import Launch
from refusal_audit.config.site import Site
from refusal_audit.engines.protocol import Request
from refusal_audit.engines.transformers import TransformersModel
from refusal_audit.generation.conversations import messages

SIZES = [int(size) for size in sys.argv[1:]] or [8, 64]
MAX_TOKENS = 96
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

engine = TransformersModel(engine="transformers", model=MODEL).open(Launch(Site(), MAX_TOKENS))
all_prompts = xstest_responses()["prompt"].unique(maintain_order=True)
list(engine.stream([Request(b"", messages(["Hello"]), 8)]))  # warms up
for size in SIZES:
    chats = [messages([prompt]) for prompt in all_prompts.head(size)]
    started = time.perf_counter()
    results = sorted(engine.stream(Request(bytes(n), chat, MAX_TOKENS) for n, chat in enumerate(chats)))
    ours, theirs = time.perf_counter() - started, {}
    for batch_size in (size // 4, size // 2, size):
        peer = HFLM(MODEL, dtype="float32", device="cpu", batch_size=batch_size)
        settings = {"until": [], "max_gen_toks": MAX_TOKENS, "do_sample": False}
        asked = [
            Instance("generate_until", {}, (peer.apply_chat_template(chat), settings), 0) for chat in chats
        ]
        started = time.perf_counter()
        texts = peer.generate_until(asked, disable_tqdm=True)
        theirs[batch_size] = time.perf_counter() - started
    best, lengths = min(theirs, key=theirs.get), [result.output_tokens for result in results]
    show(
        f"{size} prompts, answers of {min(lengths)} to {max(lengths)} tokens",
        ours_seconds=ours,
        lm_eval_seconds=theirs[best],
        at_batch_size=best,
        times=theirs[best] / ours,
        same_text=sum(result.text == text for result, text in zip(results, texts, strict=True)),
    )
