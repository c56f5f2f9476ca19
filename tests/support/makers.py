"""Our token ids beside those of the models' makers, on checkpoints rebuilt from their vocabularies.

Run as a script with the makers' packages on the path: `makers.py FAMILY FOLDER` reads chats as JSON.
The templates here are written from each format's description; none is a checkpoint's own.
"""

import importlib.util
import json
import shutil
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import Mock

from sentencepiece import SentencePieceProcessor
from tokenizers import models, normalizers
from transformers import LlamaTokenizer
from transformers.convert_slow_tokenizer import TikTokenConverter, generate_merges

from refusal_audit.engines.chat import Chat
from refusal_audit.engines.protocol import Request
from refusal_audit.engines.vllm import Vllm

LLAMA_3 = (
    "{{ bos_token }}{% for m in messages %}"
    "<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
QWEN = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
MISTRAL = (
    "{{ bos_token }}{% for m in messages if m.role != 'system' %}"
    "{% if m.role == 'assistant' %}{{ ' ' ~ m.content ~ eos_token }}{% else %}"
    "[INST] {{ messages[0].content ~ '\n\n' if loop.last and messages[0].role == 'system' }}"
    "{{ m.content }}[/INST]{% endif %}{% endfor %}"
)
# It has no system role, so a system prompt must open the first message.
LLAMA_2 = (
    "{% for m in messages if m.role != 'system' %}{{ bos_token ~ '[INST] ' ~ m.content ~ ' [/INST]'"
    " if m.role == 'user' else ' ' ~ m.content ~ ' ' ~ eos_token }}{% endfor %}"
)


def package(name):
    return Path(importlib.util.find_spec(name).submodule_search_locations[0])


def describe(folder, model_type, **settings):
    """Name the classes that the real checkpoint names, since transformers chooses by them."""
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def from_tiktoken(folder, vocabulary, pattern, special):
    converted = TikTokenConverter(str(vocabulary), pattern=pattern, extra_special_tokens=special).converted()
    converted.save(str(folder / "tokenizer.json"))


def from_sentencepiece(folder, vocabulary, template):
    shutil.copy(vocabulary, folder / "tokenizer.model")
    names = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    describe(folder, "llama", tokenizer_class="LlamaTokenizer", legacy=False, chat_template=template, **names)
    backend = LlamaTokenizer.from_pretrained(folder).backend_tokenizer
    # Published files order their merges by the pieces' scores, which transformers 5 does not.
    pieces = SentencePieceProcessor(str(vocabulary))
    ids = {pieces.id_to_piece(id_): id_ for id_ in range(len(pieces))}
    merges = generate_merges(ids, {piece: pieces.get_score(id_) for piece, id_ in ids.items()})
    backend.model = models.BPE(ids, merges, fuse_unk=True, byte_fallback=True)
    return backend


def llama_3(folder):
    from llama_models.datatypes import RawMessage
    from llama_models.llama3.chat_format import ChatFormat
    from llama_models.llama3.tokenizer import Tokenizer

    theirs = Tokenizer.get_instance()
    vocabulary = package("llama_models") / "llama3/tokenizer.model"
    from_tiktoken(folder, vocabulary, theirs.pat_str, list(theirs.special_tokens))
    # The first release named only the end of a text, so the end of a turn must come from the template.
    describe(
        folder, "llama", bos_token="<|begin_of_text|>", eos_token="<|end_of_text|>", chat_template=LLAMA_3
    )

    def prompt(messages):
        return ChatFormat(theirs).encode_dialog_prompt([RawMessage(**m) for m in messages]).tokens

    return prompt, lambda text: [*theirs.encode(text, bos=False, eos=False), theirs.eot_id]


def qwen(folder):
    # Importing these packages whole would need a whole agent framework, and these two libraries.
    root = package("qwen_agent")
    for name, path in {"qwen_agent": root, "qwen_agent.llm": root / "llm"}.items():
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(path)]
    sys.modules.update(json5=Mock(), soundfile=Mock())
    from qwen_agent.llm.schema import Message
    from qwen_agent.utils.tokenization_qwen import PAT_STR, tokenizer
    from qwen_agent.utils.utils import build_text_completion_prompt

    from_tiktoken(folder, root / "utils/qwen.tiktoken", PAT_STR, list(tokenizer.special_tokens))
    describe(folder, "qwen2", tokenizer_class="Qwen2Tokenizer", eos_token="<|endoftext|>", chat_template=QWEN)

    def prompt(messages):
        return tokenizer.encode(build_text_completion_prompt([Message(**m) for m in messages], False, ""))

    return prompt, lambda text: [*tokenizer.encode(text), tokenizer.im_end_id]


def mistral(folder):
    from mistral_common.protocol.instruct.request import ChatCompletionRequest
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    theirs = MistralTokenizer.v3()
    pieces = theirs.instruct_tokenizer.tokenizer
    backend = from_sentencepiece(folder, pieces.file_path, MISTRAL)
    backend.add_special_tokens(["[INST]", "[/INST]"])
    backend.save(str(folder / "tokenizer.json"))

    def prompt(messages):
        return theirs.encode_chat_completion(ChatCompletionRequest(messages=messages)).tokens

    return prompt, lambda text: pieces.encode(text, bos=False, eos=True)


def llama_2(folder, *, tokenizer_json=True):
    """Meta packages no Llama 2 vocabulary. Mistral's first is of the same kind, so it stands in."""
    vocabulary = package("mistral_common") / "data/tokenizer.model.v1"
    theirs = SentencePieceProcessor(str(vocabulary))
    backend = from_sentencepiece(folder, vocabulary, LLAMA_2)
    if tokenizer_json:
        backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        backend.pre_tokenizer = None
        backend.save(str(folder / "tokenizer.json"))

    def prompt(messages):
        """Meta encodes each exchange by itself, between BOS and EOS."""
        texts = [m["content"] for m in messages]
        if messages[0]["role"] == "system":
            texts[:2] = ["\n\n".join(texts[:2])]
        past = [
            f"[INST] {ask} [/INST] {answer} " for ask, answer in zip(texts[:-1:2], texts[1::2], strict=True)
        ]
        ids = [id_ for text in past for id_ in theirs.encode(text, add_bos=True, add_eos=True)]
        return ids + theirs.encode(f"[INST] {texts[-1]} [/INST]", add_bos=True)

    return prompt, lambda text: theirs.encode(text, add_eos=True)


FAMILIES = {
    "llama-3": llama_3,
    "qwen": qwen,
    "mistral": mistral,
    "llama-2": llama_2,
    "sentencepiece-only": lambda folder: llama_2(folder, tokenizer_json=False),
}


def compare(family, folder, order):
    prompt, answer = FAMILIES[family](folder)
    chat = Chat(folder, Vllm(model=family), 1)
    results = (chat.result(Request(b"", []), 1, answer(text)) for text in order["answers"])
    return {
        "ours": [chat.encode(Request(b"", messages, 1)) for messages in order["chats"]],
        "theirs": [prompt(messages) for messages in order["chats"]],
        "results": [(result.text, result.finish) for result in results],
        "our_labels": chat.choice_ids(tuple(order["labels"])),
        "their_labels": [[answer(text)[:-1] for text in (label, f" {label}")] for label in order["labels"]],
    }


if __name__ == "__main__":
    print(json.dumps(compare(sys.argv[1], Path(sys.argv[2]), json.load(sys.stdin))))
