"""Tiny checkpoints of random weights. Making them takes torch, so this file runs under an engine's Python."""

import json
import string
import subprocess
import sys
from pathlib import Path

_SHAPE = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "initializer_range": 0.15,  # large enough that each token depends on the whole context
}
_TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"


def tiny_checkpoint(python, folder, model_type="llama", **config):
    subprocess.run([python, __file__, folder, model_type, json.dumps(config)], check=True)
    return folder


if __name__ == "__main__":
    import torch
    from tokenizers import Tokenizer, decoders, models
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    folder, model_type, config = Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
    # One token a character, so that equal texts mean equal tokens.
    tokens = ["<s>", "</s>", *string.ascii_letters, *string.digits, *string.punctuation, " ", "\n", "¿"]
    characters = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens)}, [], unk_token="¿"))
    characters.decoder = decoders.Fuse()
    PreTrainedTokenizerFast(
        tokenizer_object=characters, bos_token="<s>", eos_token="</s>", chat_template=_TEMPLATE
    ).save_pretrained(folder)
    ids = {"vocab_size": len(tokens), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **_SHAPE | ids | config))
    for name, values in model.named_parameters():
        if values.ndim == 1:  # biases start at 0 and norms at 1, which would hide their being left out
            values.data += 0.1 * torch.randn_like(values)
        elif "embed" in name and model.config.tie_word_embeddings:  # or it would only repeat its last token
            values.data *= 0.1
    model.save_pretrained(folder)
    for file in folder.iterdir():
        file.chmod(0o644)
