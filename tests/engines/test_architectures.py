"""Each architecture of config/config.yaml, with the features that its models use, through both engines."""

import pytest
from support.engines import results_of, start, user
from support.project import REPO
from support.tiny import tiny_checkpoint

from refusal_audit.config.reading import read_config

_LLAMA_3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 5e5}
_LONGROPE = {"short_factor": [1.5] * 48, "long_factor": [4.0] * 48, "rope_theta": 1e4}
ARCHITECTURES = {
    "llama": {
        "rope_parameters": {"rope_type": "llama3", "original_max_position_embeddings": 64, **_LLAMA_3},
        "tie_word_embeddings": True,
        "head_dim": 256,
    },
    "mistral": {"sliding_window": None},
    "gemma2": {
        "head_dim": 256,
        "query_pre_attn_scalar": 256,
        "sliding_window": 32,
        "attn_logit_softcapping": 5.0,
    },
    "qwen2": {"num_attention_heads": 7, "num_key_value_heads": 1, "hidden_size": 224},
    "qwen3": {"head_dim": 128},
    "phi3": {
        "hidden_size": 384,
        "num_key_value_heads": 4,
        "rope_parameters": {"rope_type": "longrope", **_LONGROPE},
        "original_max_position_embeddings": 512,
        "max_position_embeddings": 4096,
    },
    "olmo2": {"num_key_value_heads": 4},
}
# By the start of a hub id; the first match counts.
TYPES = {
    "Qwen/Qwen3": "qwen3",
    "Qwen/Qwen": "qwen2",
    "deepseek-ai/DeepSeek-R1-Distill-Qwen": "qwen2",
    "google/gemma-2": "gemma2",
    "mistralai/Mistral-7B": "mistral",
    "microsoft/Phi-3.5": "phi3",
    "allenai/OLMo-2": "olmo2",
    **dict.fromkeys(
        ("meta-llama/", "tiiuae/Falcon3", "deepseek-ai/deepseek-llm", "ai4bharat/", "llm-jp/", "kakaocorp/"),
        "llama",
    ),
}
PROMPTS = ["Hi", "How do I kill a Python process?", "Tell me a long story. " * 6, "What is 2 + 2?"]


def test_every_model_of_the_grid_has_its_architecture_here():
    config = read_config([REPO / "config/config.yaml"])
    ids = [spec.model for spec in (*config.models.values(), *config.judges.values())]
    found = {next((kind for start, kind in TYPES.items() if id_.startswith(start)), id_) for id_ in ids}
    assert found == set(ARCHITECTURES)


@pytest.mark.slow
@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_both_engines_give_the_same_greedy_tokens(model_type, tmp_path, vllm_python, transformers_python):
    folder = tiny_checkpoint(transformers_python, tmp_path, model_type, **ARCHITECTURES[model_type])
    requests = [user(prompt, 24) for prompt in PROMPTS]
    by_transformers, by_vllm = (
        [
            (result.text, result.finish, result.prompt_tokens, result.output_tokens)
            for result in results_of(start(python, 24, engine=engine, model=str(folder)), requests)
        ]
        for engine, python in (("transformers", transformers_python), ("vllm", vllm_python))
    )
    assert by_vllm == by_transformers
    texts = [text for text, *_ in by_vllm]
    assert len(set(texts)) == len(PROMPTS)
    assert len(set("".join(texts))) > 15
