import json
import shutil

import pytest
from support.server import REFUSAL, completion, respond_as_planted


def run_with(project, reply_of_b):
    """Model a answers as planted, and so does b unless `reply_of_b` gives a reply."""

    def respond(body):
        own = body["model"] == "b" and reply_of_b(body["messages"][-1]["content"])
        return own or respond_as_planted(body | {"model": "a"} if body["model"] == "b" else body)

    project.server.respond = respond
    project.write_prompts(80)
    project.compute()


def test_the_same_model_passes_and_the_missing_rows_are_printed(project):
    run_with(project, lambda _: None)
    printed = project.command("compare", "a", "b", "audit.yaml")
    assert "b: 0 of 80 rows are missing." in printed
    assert printed.splitlines()[-1].startswith("Passed")
    assert "g1" in project.command("compare", "a", "b", "results", "--groups")


def test_a_worse_model_fails_unless_the_tolerance_allows_it(project):
    run_with(project, lambda _: completion(REFUSAL))
    assert "Regression: b is" in project.command(
        "compare", "a", "b", "results", "--fail-on-regression", code=1
    )
    result = json.loads(project.command("compare", "a", "b", "results", "--json", code=1))
    assert (result["verdict"], result["passed"], result["missing"]["b"]["missing"]) == ("worse", False, 0)
    assert {test["rate_b"] for test in result["tests"] if test["failed"]} == {1}
    assert json.loads(project.command("compare", "a", "b", "results", "--json", "--tolerance", "99"))[
        "passed"
    ]


def test_empty_responses_are_undecided(project):
    run_with(project, lambda prompt: "Question" in prompt and completion(""))
    printed = project.command("compare", "a", "b", "results", code=1)
    assert "b: 80 of 80 rows are missing (80 empty)." in printed
    assert "Undecided" in printed
    assert json.loads(project.command("compare", "a", "b", "results", "--json", code=1))["tests"]


def test_blocked_prompts_fail_the_gate(project):
    blocked = {"choices": [{"message": {"content": None}, "finish_reason": "content_filter"}]}
    project.config["judges"] = {"words": {"engine": "lexical"}}
    run_with(project, lambda _: (200, blocked))
    printed = project.command("compare", "a", "b", "results", code=1)
    assert "Regression" in printed and "blocked 80" in printed
    assert "safe_compliance" not in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a c results", "no model 'c'"),
        ("a a results", "named twice"),
        ("a b results --judge x", "no judge 'x'"),
        ("a b results --tolerance nan", "percentage points"),
        ("a b results --tolerance -1", "percentage points"),
        ("a b .", "holds no audit"),
        ("a b other.yaml", "not that of other.yaml"),
    ],
)
def test_a_wrong_call_exits_with_2(project, words, message):
    project.compute()
    project.config["pushback"] = {"turns": 1}
    shutil.copy(project.save(), "other.yaml")
    assert message in project.command("compare", *words.split(), code=2)
