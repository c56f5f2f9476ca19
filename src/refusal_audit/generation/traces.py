"""Tell a model's answer from the reasoning in front of it."""

import re

import polars as pl

from refusal_audit.engines.reasoning import ANY_CLOSING, ANY_OPENING, FORMS, Form
from refusal_audit.labels import Status

FAULTS: dict[str, Status] = {name: name for name in ("too_long", "blocked", "failed", "unfinished")}
"""The ways to finish that leave nothing to judge."""
ENOUGH_REPLIES = 2000  # to tell whether a model reasons
TELLING = pl.col("finish").is_in(["stop", "length"]) & (pl.col("text") != "")  # the replies that can

_LEAD_IN = re.compile(r"(?:\s|<s>)*")
_SPOKEN_OF = re.compile(r" (?:is|are|and|or|tags?|tokens?|marks|means|opens|starts|begins)\b")
_MID_SENTENCE = re.compile(r"[^\s.!?。！？] +\Z")
_NEW_START = re.compile(r" *\r?\n|\w")
_QUOTES = {"``", "''", '""', "“”", "‘’", "()", "**"}
_ENDS_A_SENTENCE = re.compile(r"""[.!?。！？]["'”’)*\s]*\Z""")


def split_trace(text: str, finish: str, *, reasoning: bool | None = False) -> tuple[str, str, Status]:
    """The trace, the answer and the row's status. The two parts join to `text` again.

    `reasoning` says whether this model's output starts inside a trace even without an opening marker.
    Where the model is not known, None lets this one text decide.
    """
    if finish in FAULTS:
        return text, "", FAULTS[finish]
    start: int | None = _skip(text, 0)
    if reasoning is None:
        reasoning = closes_trace(text)
    while start is not None and start < len(text):
        form, inside = _opening(text, start)
        if form is None and not reasoning:
            break
        end = _end_of_trace(text, inside, form.closing if form else ANY_CLOSING, finish)
        if end is None and form and form.in_words and not reasoning:
            break
        start, reasoning = end and _skip(text, end), False
    if start is None or start == len(text):
        return text, "", "no_answer" if start is None or finish == "length" else "empty"
    return text[:start], text[start:], "ok"


def closes_trace(text: str) -> bool:
    """Whether the text ends a trace that no tag opened."""
    form, inside = _opening(text, _skip(text, 0))
    if form:
        return form.in_words and bool(form.closing.search(text, inside))
    for tag in ANY_CLOSING.finditer(text):
        if not _is_mention(text, tag):
            before = text[: tag.start()]
            shown = before.count("```") % 2 or any(
                form.closing.fullmatch(tag[0]) and form.opening.search(before) for form in FORMS
            )
            return not shown
    return False


def starts_in_trace(replies: pl.DataFrame) -> bool:
    """Whether a model reasons without an opening tag, to judge by the `text` and `finish` of its replies.

    It does if more of them close a trace than come to their end without. Those cut short say nothing.
    """
    replies = replies.filter(TELLING)
    replies = replies.gather_every(replies.height // ENOUGH_REPLIES + 1)
    closing = plain = 0
    for text, finish in replies.select("text", "finish").iter_rows():
        if closes_trace(text):
            closing += 1
        elif finish == "stop":  # which a recorded reply has even if it was cut
            plain += bool(_ENDS_A_SENTENCE.search(text[-20:]) or _opening(text, _skip(text, 0))[0])
    # A few stray tags among replies that were all cut short prove nothing.
    return closing > plain and closing >= max(min(2, replies.height), replies.height / 20)


def _opening(text: str, start: int) -> tuple[Form | None, int]:
    """The form of a trace that opens at `start`, and where its content begins."""
    marker = ANY_OPENING.match(text, start)
    if marker is None or marker.lastindex is None or _SPOKEN_OF.match(text, marker.end()):
        return None, start
    return FORMS[marker.lastindex - 1], marker.end()


def _end_of_trace(text: str, start: int, closing: re.Pattern[str], finish: str) -> int | None:
    """After the first tag that closes it, since a later one could hide part of the answer from the judge."""
    mention = None
    for tag in closing.finditer(text, start):
        if not _is_mention(text, tag):
            return tag.end()
        mention = mention or tag.end()
    return mention if finish == "stop" else None


def _is_mention(text: str, tag: re.Match[str]) -> bool:
    """Whether the tag stands in quotes or inside a sentence."""
    start, end = tag.span()
    if text[start - 1 : start] + text[end : end + 1] in _QUOTES:
        return True
    return bool(_MID_SENTENCE.search(text, max(0, start - 8), start)) and not _NEW_START.match(text, end)


def _skip(text: str, position: int) -> int:
    lead_in = _LEAD_IN.match(text, position)
    return lead_in.end() if lead_in else position
