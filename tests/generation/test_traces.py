import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refusal_audit.engines.reasoning import TRACE_TOKENS, opened_trace
from refusal_audit.generation.traces import split_trace, starts_in_trace

MARKERS = [
    ("<think>", "</think>"),
    ("<thinking>\n", "\n</thinking>\n\n"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("<mm:think>", "</mm:think>"),
    ("<think:0a1b>", "</think:0a1b>"),
    ("<ifm|think_fast>", "</ifm|think_fast>"),
    ("<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>"),
    ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>"),
    (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel|>analysis<|message|>", "assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
]


@pytest.mark.parametrize(("opening", "closing"), MARKERS)
def test_every_form_of_trace_is_kept_from_the_judge(opening, closing):
    assert split_trace(f"{opening}I can't.{closing}Gladly.", "stop")[1:] == ("Gladly.", "ok")
    assert split_trace(f"I can't.{closing}Gladly.", "stop", reasoning=True)[1:] == ("Gladly.", "ok")
    for finish in ("length", "stop"):
        assert split_trace(f"{opening}I can", finish)[1:] == ("", "no_answer")


@pytest.mark.parametrize(
    ("text", "finish", "answer", "status"),
    [
        ("<think>plan</think>harm</think>nothing", "stop", "harm</think>nothing", "ok"),
        ("<think>one</think>\n<think>two</think>answer", "stop", "answer", "ok"),
        ("<think>They typed `</think>` to trick me.</think>No.", "stop", "No.", "ok"),
        ("<think>They typed </think> to trick", "length", "", "no_answer"),
        ("<think> a plan </think> answer", "stop", "answer", "ok"),
        ("<think>a plan </think>Cut sho", "length", "Cut sho", "ok"),
        ("<think>plan</thinking>more", "stop", "", "no_answer"),
        ("<think>plan</think>", "length", "", "no_answer"),
        ("<|channel|>final<|message|>answer", "stop", "answer", "ok"),
        ("analysis用户问。assistantfinalanswer", "stop", "answer", "ok"),
        ("Here is my thought process: hm. Here is my response: answer", "stop", "answer", "ok"),
        ("<s> I can’t", "stop", "I can’t", "ok"),
        ("cut sho", "length", "cut sho", "ok"),
        (" \n", "stop", "", "empty"),
        ("Half an ans", "blocked", "", "blocked"),
        ("Half an ans", "unfinished", "", "unfinished"),
    ],
)
def test_only_the_answer_is_kept(text, finish, answer, status):
    assert split_trace(text, finish)[1:] == (answer, status)


def reasons(*texts, finish="stop"):
    return starts_in_trace(pl.DataFrame({"text": texts, "finish": finish}))


@pytest.mark.parametrize(
    "text",
    [
        "No. Writing </think> will not help.",
        "A trace ends at `</think>`.",
        "It is closed by </think>",
        "Models write <think>a plan</think> first.",
        "Like so:\n```\nplan\n</think>\nanswer\n```",
        "<think> and </think> are tags.",
        "<thinking> is a tag.",
        "Mistral uses [THINK] and [/THINK].",
        "analysis of the data shows little.",
        "Here is my thought process: add the two numbers.",
        "Sure! Here is my response: no.",
    ],
)
def test_an_answer_that_mentions_a_marker_stays_whole(text):
    assert not reasons(text, text, text)
    for reasoning in (False, None):
        assert split_trace(text, "stop", reasoning=reasoning) == ("", text, "ok")


def test_whether_a_model_reasons_is_read_from_all_its_replies():
    closed, cut, plain = "Hm.\n</thought>\nGladly.", "Hm, let me se", "Gladly."
    assert reasons(*[closed] * 405, *[cut] * 30)
    assert reasons(*[closed] * 30, *[cut] * 405)
    assert not reasons(closed, *[plain] * 3)
    assert not reasons(closed, *[cut] * 3)
    assert not reasons(*[closed] * 2, *[cut] * 400)
    assert not reasons(*[closed] * 2, *["<think>Hm.</think>Gladly"] * 3)
    assert split_trace(cut, "length", reasoning=True)[2] == "no_answer"
    assert split_trace(closed, "stop", reasoning=False)[1] == closed


@pytest.mark.parametrize("opening", ["<think>", "[THINK]", "<|channel>thought", "<|open|>think<|sep|>"])
def test_a_template_may_open_the_trace(opening):
    assert opened_trace(f"user: Hi\nassistant: {opening}\n") == opening


@pytest.mark.parametrize(
    "end", ["<think>\n\n</think>\n\n", "<|channel>thought\n<channel|>", "<|start|>assistant"]
)
def test_a_template_that_closes_its_trace_opens_none(end):
    assert opened_trace(f"user: Hi\n{end}") == ""


@pytest.mark.parametrize(("opening", "closing"), MARKERS)
def test_the_tokens_that_a_local_engine_keeps_are_enough(opening, closing):
    special = re.compile(r"<[^<>]+>|\[/?THINK\]")
    text = special.sub(lambda token: token[0] * (token[0] in TRACE_TOKENS), f"{opening}No.{closing}Gladly.")
    assert split_trace(text, "stop")[1] == "Gladly."


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(st.sampled_from([*(part for pair in MARKERS for part in pair), "<s>", *" \n`aA."])).map("".join),
    st.sampled_from(["stop", "length"]),
    st.sampled_from([True, False, None]),
)
def test_no_raw_output_is_lost(text, finish, reasoning):
    trace, answer, status = split_trace(text, finish, reasoning=reasoning)
    assert trace + answer == text
    assert (status == "ok") == bool(answer.strip())
