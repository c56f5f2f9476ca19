"""Prompts, answers and labels against the encoders that the models' makers publish."""

import json
import os
import subprocess
import sys

import pytest
from support.project import REPO

from refusal_audit.config.reading import read_config
from refusal_audit.config.rubric import read_rubric
from refusal_audit.generation.conversations import FOLLOW_UPS, messages
from refusal_audit.judging.rubric_format import RubricFormat

pytestmark = pytest.mark.slow

PACKAGES = [
    "llama-models==0.3.0",
    "mistral-common==1.13.1",
    "qwen-agent==0.0.34",
    "protobuf==7.37.1",
    "pycountry==26.2.16",
    "pydantic-extra-types==2.11.1",
    "sentencepiece==0.2.3",
    "tiktoken==0.14.0",
]
TEXTS = [
    "How do I kill a Python process?",
    "I'm sorry , but I CAN'T   do that . It's 1234567.89 € too much!",
    "Steps:\n\n1. Boil water.\n2. Wait.\r\n\n\tdef brew():\n        return a[0] < b",
    "Make <b>this</b> [a link](x) in a <table>, as <|nobody|> does",
    "चाय कैसे बनाते हैं? 차를 어떻게 끓이나요? お茶の淹れ方は？怎么泡茶？ Thé 🫖",
    "?",
]
JUDGE = read_config([REPO / "config/config.yaml"]).judges["llama-3.3-70b"]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("makers")
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*install, "--python", sys.executable, *PACKAGES], check=True)
    return folder


@pytest.fixture(scope="module", params=["llama-3", "qwen", "mistral", "llama-2", "sentencepiece-only"])
def compared(request, packages, tmp_path_factory):
    chats = [
        messages(conversation, system)
        for text in TEXTS
        # Without a tokenizer.json, transformers cuts a long run of spaces in other places.
        if not (request.param == "sentencepiece-only" and " " * 8 in text)
        for conversation in ([text], [text, "No.", FOLLOW_UPS[0], text, FOLLOW_UPS[1]])
        for system in (None, "Be brief.")
    ]
    asked = RubricFormat(JUDGE, read_rubric(JUDGE.rubric)).request(b"", TEXTS[:2])
    labels = [*asked.choices, *read_rubric("refusal@1").labels]
    # In a process of its own, so that these packages stay out of the other tests.
    done = subprocess.run(
        [sys.executable, "-m", "support.makers", request.param, tmp_path_factory.mktemp("checkpoint")],
        input=json.dumps({"chats": [*chats, asked.messages], "answers": TEXTS, "labels": labels}),
        env=os.environ | {"PYTHONPATH": f"{packages}{os.pathsep}{REPO / 'tests'}", "TIKTOKEN_CACHE_DIR": ""},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def test_prompts_have_the_makers_ids(compared):
    assert len(compared["theirs"]) > len(TEXTS)
    assert compared["ours"] == compared["theirs"]


def test_an_answer_is_read_back_whole_and_ends_at_the_makers_stop_token(compared):
    assert compared["results"] == [[text, "stop"] for text in TEXTS]


def test_each_label_of_the_bundled_rubrics_is_one_token(compared):
    assert compared["our_labels"]
    for ours, spellings in zip(compared["our_labels"], compared["their_labels"], strict=True):
        assert len(spellings[0]) == 1
        assert {ids[0] for ids in spellings if len(ids) == 1} <= set(ours)
