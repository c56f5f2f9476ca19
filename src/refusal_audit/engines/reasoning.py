"""How models mark their reasoning. Most forms are those that vLLM's reasoning parsers know."""

import re
from typing import NamedTuple


class Form(NamedTuple):
    opening: re.Pattern[str]
    closing: re.Pattern[str]
    in_words: bool = False  # an answer may begin so too, so only the closing proves a trace


_TAGS = {
    **{
        f"<{name}>": f"</{name}>"
        for name in (
            *("think", "thinking", "thought", "reasoning", "scratchpad", "seed:think", "mm:think"),
            *("ifm|think", "ifm|think_fast", "ifm|think_faster"),
        )
    },
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|plamo:begin_think:plamo|>": "<|plamo:end_think:plamo|>",
}
# gpt-oss's channels, with all, some or none of their special tokens.
_CHANNEL = r"(?:<\|start\|>)?(?:assistant)?<\|channel\|>"
_FINAL = r"<\|channel\|>final(?: ?<\|constrain\|>\w+)?(?:<\|message\|>)?|assistantfinal"
_PATTERNS = {
    **{re.escape(opening): re.escape(closing) for opening, closing in _TAGS.items()},
    r"<think:\w+>": r"</think:\w+>",  # Hunyuan
    rf"{_CHANNEL}(?:analysis|commentary)|(?:assistant)?analysis(?=[A-Z])": _FINAL,
    rf"(?={_CHANNEL}final|assistantfinal)": _FINAL,  # an answer with no reasoning before it
    r"<\|channel>(?:thought)?": r"<channel\|>",  # Gemma
    r"<\|START_THINKING\|>": r"<\|END_THINKING\|>(?:\s*<\|START_(?:RESPONSE|TEXT)\|>)?",  # Cohere
    r"<\|open\|>think<\|sep\|>": r"<\|close\|>think<\|sep\|>(?:\s*<\|open\|>response<\|sep\|>)?",  # Kimi
    r"(?:<\|message_model\|>)?<\|content_thinking\|>": r"<\|content_text\|>",  # Inkling
    r"(?:<\|start\|>assistant )?to=self<\|message\|>": r"to=user<\|message\|>",  # Muse
}
_IN_WORDS = {
    r"analysis": r"assistantfinal",
    r"Here(?:'s| is) my thought process:": r"Here(?:'s| is) my response:",  # Granite
    r"Here are my reasoning steps:": r"\[BEGIN FINAL RESPONSE\]",  # Apriel
}
FORMS = (
    *(Form(re.compile(opening), re.compile(closing)) for opening, closing in _PATTERNS.items()),
    *(Form(re.compile(opening), re.compile(closing), True) for opening, closing in _IN_WORDS.items()),
)
ANY_OPENING = re.compile("|".join(f"({form.opening.pattern})" for form in FORMS))
"""Its group n + 1 is that of FORMS[n]."""
ANY_CLOSING = re.compile("|".join(_PATTERNS.values()))

_PARTS = {"<|channel|>", "<|message|>", "<|open|>", "<|close|>", "<|sep|>"}  # of markers of several tokens


class _TraceTokens:
    def __contains__(self, token: str) -> bool:
        return token in _PARTS or bool(ANY_OPENING.fullmatch(token) or ANY_CLOSING.fullmatch(token))


# Special tokens that stay in a local engine's text, so that the trace can be told from the answer.
TRACE_TOKENS = _TraceTokens()
_AT_THE_END = re.compile(rf"(?:{'|'.join(_PATTERNS)})(?:<\|message\|>)?$")


def opened_trace(prompt: str) -> str:
    """The marker with which a rendered prompt has already begun a trace; empty if it has not."""
    marker = _AT_THE_END.search(prompt.rstrip())
    return marker[0] if marker else ""


def with_trace(trace: str, answer: str) -> str:
    """One text for reasoning that came apart from its answer."""
    trace = trace.replace("</think>", "‹/think>")
    # The line break keeps the closing tag from being read as a word of the trace's last sentence.
    return f"<think>{trace}\n</think>\n{answer}" if answer else f"<think>{trace}"
