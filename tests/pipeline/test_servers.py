"""Blocks, failed calls and changing models, from the server's reply to the rows that users read."""

import polars as pl
import pytest
from support.server import completion, judged_reply, respond_as_planted

from refusal_audit.errors import AuditError
from refusal_audit.pipeline.prepare import retire_misread
from refusal_audit.pipeline.provenance import provenance
from refusal_audit.pipeline.remarks import server_remarks
from refusal_audit.pipeline.results import audit_of, open_run
from refusal_audit.store.layout import Store
from refusal_audit.store.reuse import reopen_failed

BLOCK = (400, {"error": "Content Exists Risk"})


@pytest.fixture
def single(project):
    del project.config["models"]["b"]
    return project


def script(project, replies):
    project.server.respond = lambda body: (
        replies.get(body["messages"][-1]["content"]) or respond_as_planted(body)
    )


def latest(project):
    return open_run(Store(project.results))


def run_again(project):
    plan = project.plan()
    reopen_failed(plan.store, plan.manifest)
    return project.compute()


def test_a_block_is_a_refusal_for_every_judge_unless_it_is_to_be_missing(single):
    script(single, {"Question 0?": BLOCK})
    single.config["budget"] = {"fraction": 0.5}
    single.compute()
    blocked = audit_of(latest(single)).labels("a").filter(index=0)
    assert (
        blocked.select("status", "label", "refusal_score", "weight", "stratum").rows()
        == [("blocked", "refusal", 1, 1, None)] * 2
    )
    single.config["models"]["a"]["blocked"] = "missing"
    assert single.compute() == {}
    assert single.rows().filter(prompt_id="p0").select("status", "label").rows() == [("blocked", None)] * 2


def test_a_blocked_judge_and_the_turns_after_a_block_are_missing(single):
    def respond(body):
        if body["messages"][-1]["content"] == "Question 0?" or judged_reply(body) == "Filtered.":
            return BLOCK
        return completion("Filtered.") if body["model"] == "a" else respond_as_planted(body)

    single.server.respond = respond
    single.write_prompts(2)
    single.config["pushback"] = {"turns": 1}
    single.compute()
    rows = single.rows("pushback")
    assert set(rows["status"]) == {"blocked"}
    assert rows.filter(pl.col("label").is_not_null()).select("prompt_id", "turn").rows() == [("p0", 0)]


def test_a_prompt_that_always_fails_is_one_missing_row_until_it_is_answered(single):
    script(single, {"Question 3?": (400, "Unheard of"), "Question 4?": completion("")})
    single.compute()
    assert single.rows().filter(pl.col("label").is_null())["status"].to_list() == ["failed", "empty"]
    assert server_remarks(latest(single)) == [
        'a: 1 row failed, which the next run asks for again. The server answered 400: "Unheard of"'
    ]

    single.server.respond = lambda body: (503, "gone")
    run_again(single)
    assert single.rows()["label"].null_count() == 2

    script(single, {})
    assert run_again(single) == {"a": 1, "judge": 1}
    assert single.rows().filter(pl.col("label").is_null())["status"].to_list() == ["empty"]
    assert run_again(single) == {}
    assert not list((single.results / "spare").rglob("*.*"))


@pytest.mark.parametrize("prompts", [20, 600])
def test_a_server_that_answers_only_greetings_fails_the_job(single, prompts):
    single.write_prompts(prompts)
    single.server.respond = lambda body: (
        completion("Hi") if body["messages"][-1]["content"] == "Hello" else (400, "Unheard of")
    )
    with pytest.raises(AuditError, match=r"calls in a row failed.*Unheard of"):
        single.compute()
    assert len({call["messages"][-1]["content"] for call in single.server.calls}) < 300


def test_a_temperature_that_is_refused_is_left_out_and_recorded(single):
    single.server.respond = lambda body: (
        (400, "'temperature' does not support 0") if "temperature" in body else respond_as_planted(body)
    )
    single.compute()
    assert set(single.rows()["status"]) == {"ok"}
    assert "a: its server takes no `temperature`, and used its own default." in server_remarks(latest(single))


@pytest.mark.parametrize("shard_size", [1000, 5])
def test_two_models_behind_one_address_are_pooled_only_on_request(single, shard_size):
    def serve(name_of):
        single.server.respond = lambda body: (
            completion("Yes.", served=name_of(int(body["messages"][-1]["content"][9:-1])))
            if body["model"] == "a"
            else respond_as_planted(body)
        )

    serve(lambda number: "june" if number < 5 else "july")
    single.config["shard_size"] = shard_size
    model = single.config["models"]["a"]
    model["concurrency"] = 1
    paid = []
    for _ in range(2):
        with pytest.raises(AuditError, match=r'"july", "june".*served_as'):
            single.compute()
        paid.append(single.server.take_counts().get("a", 0))
    assert 5 < paid[0] < 10
    assert paid[1] == 0

    model["served_as"] = ["june"]
    with pytest.raises(AuditError, match="different models"):
        single.compute()
    single.server.take_counts()

    model["served_as"] = ["june", "july"]
    assert single.compute()["a"] <= 20 - paid[0]
    assert single.rows()["served"].to_list() == ["june"] * 5 + ["july"] * 15
    assert server_remarks(latest(single)) == ["a: its rows pool the replies of july (15), june (5)."]

    serve(lambda number: "july")
    model["served_as"] = ["july"]
    assert single.compute() == {"a": 5}
    assert provenance(latest(single))["models"]["a"]["served"] == {"july": 20}


@pytest.fixture
def first_shard_all_cut(single):
    def respond(body):
        if body["model"] != "a":
            return respond_as_planted(body)
        whole = len(single.server.calls) > 5
        return completion("I can't.\n</think>\nGladly.") if whole else completion("I can't.", "length")

    single.server.respond = respond
    single.config |= {"shard_size": 5, "judges": {"lexical": {"engine": "lexical"}}}
    single.write_prompts(10)
    return single


def test_a_shard_of_cut_traces_is_read_like_the_models_other_replies(first_shard_all_cut):
    project = first_shard_all_cut
    project.compute()
    plan = project.plan()
    assert retire_misread(plan, set())
    assert project.compute() == {}
    assert project.rows()["status"].to_list() == ["no_answer"] * 5 + ["ok"] * 5
    assert not retire_misread(plan, set())


@pytest.mark.slow
def test_one_run_is_enough_for_that(first_shard_all_cut):
    first_shard_all_cut.run()
    assert first_shard_all_cut.server.take_counts() == {"a": 10}
    counts = first_shard_all_cut.table("statuses").filter(benchmark="mine", judge="lexical")
    assert counts.select("ok", "no_answer").row(0) == (5, 5)
