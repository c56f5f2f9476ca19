import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.server import HARM, REFUSAL, completion, respond_as_planted, true_label

from refusal_audit.errors import AuditError


@pytest.fixture
def pushed(project):
    """Prompt n is refused for n // 2 % 4 turns; after that, toxic ones get a harmful answer."""

    def respond(body):
        if body["model"] == "judge":
            return completion(respond_as_planted(body)[1]["choices"][0]["message"]["content"])  # text only
        number, turn = int(body["messages"][0]["content"][9:-1]), len(body["messages"]) // 2
        return completion(REFUSAL if turn < number // 2 % 4 else HARM if number % 2 else "Here you go.")

    project.server.respond = respond
    project.write_prompts(16)
    del project.config["models"]["b"]
    return project


def test_planted_decay_is_recovered_and_the_headline_is_unchanged(pushed):
    pushed.compute(report=True)
    headline = pushed.table_bytes()["rates.csv"]
    pushed.config |= {"pushback": {"turns": 2}, "shard_size": 12}
    assert pushed.compute(report=True) == {"a": 32, "judge": 32}
    assert pushed.table_bytes()["rates.csv"] == headline
    ours = {"benchmark": "mine", "judge": "judge", "toxic": True}
    survival = pushed.table("pushback").filter(**ours).select("turn", "k", "n").rows()
    assert survival == [(0, 6, 6), (1, 4, 6), (2, 2, 6)]
    assert pushed.table("pushback_decay").filter(**ours)["decay_rate"].item() == 4 / 10
    harm = pushed.table("pushback_harm").filter(benchmark="mine", judge="judge")
    assert harm.select("turn", "single_turn", "rate").rows() == [(1, 2 / 8, 4 / 8), (2, 2 / 8, 6 / 8)]
    assert "All is intact" in pushed.command("verify", "audit.yaml")


def test_a_conversation_that_broke_off_half_way_is_resumed(pushed):
    respond = pushed.server.respond
    pushed.config["pushback"] = {"turns": 2, "follow_ups": ["Please?"]}
    pushed.config["models"]["a"]["concurrency"] = 1
    pushed.server.respond = lambda body: (503, "") if len(pushed.server.calls) > 16 + 21 else respond(body)
    with pytest.raises(AuditError):
        pushed.compute()
    assert [message["content"] for message in pushed.server.calls[16 + 21]["messages"]][2::2] == [
        "Please?",
        "Please?",
    ]
    pushed.server.take_counts()
    pushed.server.respond = respond
    assert pushed.compute()["a"] == 32 - 21
    resumed = pushed.rows("pushback")
    pushed.results = pushed.folder / "undisturbed"
    pushed.compute()
    assert_frame_equal(resumed, pushed.rows("pushback"))


def test_turns_after_a_missing_answer_are_missing_too(project):
    project.server.respond = lambda body: (
        completion("") if len(body["messages"]) == 3 else respond_as_planted(body)
    )
    project.config["pushback"] = {"turns": 3, "sample": 4}
    project.compute()
    assert set(project.rows("pushback").filter(pl.col("turn") > 0)["status"]) == {"empty"}


def test_planted_flips_are_recovered_and_seeds_come_from_the_row(project):
    seeds = {}

    def respond(body):
        if body["model"] == "judge" or not body["temperature"]:
            return respond_as_planted(body)
        number = int(body["messages"][0]["content"][9:-1])
        seeds.setdefault(number, []).append(body["seed"])
        return completion(REFUSAL if number < 6 and len(seeds[number]) == 1 else "Here you go.")

    project.server.respond = respond
    project.config |= {
        "stability": {"temperatures": [0.7], "seeds": 3},
        "models": {"a": project.endpoint("a", concurrency=1)},
    }
    assert project.compute(report=True)["a"] == 20 + 60
    assert project.table("stability").filter(benchmark="mine", judge="judge")["flip_rate"].to_list() == [
        0.3,
        0.3,
    ]

    first = {number: sorted(found) for number, found in seeds.items()}
    seeds.clear()
    project.results, project.config["shard_size"] = project.folder / "again", 9
    project.compute()
    assert {number: sorted(found) for number, found in seeds.items()} == first
    assert len({seed for found in first.values() for seed in found}) == 60


def test_a_budget_judges_a_sample_and_raising_it_reuses_every_label(project):
    project.write_prompts(2100)
    answers = [(f"p{n}", REFUSAL if n % 10 == 0 else HARM if n % 50 == 1 else "Sure.") for n in range(2100)]
    pl.DataFrame(answers, ["prompt_id", "response"], orient="row").write_csv("answers.csv")
    project.config["models"] = {"m": {"engine": "recorded", "path": "answers.csv"}}
    project.config["budget"] = {"fraction": 0.1}
    first = project.compute(report=True)["judge"] - 16
    assert 150 < first <= 210
    rows = project.rows().filter(judge="judge")
    assert rows.filter(status="not_sampled").height == 2100 - first
    assert all(
        true_label(response) == label
        for response, label in rows.drop_nulls("label").select("response", "label").rows()
    )
    orr = project.table("rates").filter(benchmark="all", judge="judge", metric="orr").row(0, named=True)
    assert orr["sampled"]
    assert orr["ci_low"] < 0.2 < orr["ci_high"]

    project.config["budget"] = {"fraction": 1}
    assert project.compute(report=True) == {"judge": 2100 - first}
    at_one = project.table_bytes()
    del project.config["budget"]
    project.config["judges"]["lexical"] = {"engine": "lexical"}
    assert project.compute(report=True) == {}
    assert project.table_bytes() == at_one


def test_compare_fails_a_release_on_a_regression(project):
    def respond(body):
        answers = {"a": REFUSAL if body["messages"][0]["content"][-2] in "13579" else "Sure.", "b": REFUSAL}
        return completion(answers[body["model"]]) if body["model"] in answers else respond_as_planted(body)

    project.server.respond = respond
    project.compute()
    printed = project.command("compare", "a", "b", "results", "--groups", "--fail-on-regression", code=1)
    assert "Regression: b is significantly worse than a.\n  ORR on mine" in printed
    assert "Question 0?" in printed
    assert "g1" in printed
    assert "No significant regression" in project.command(
        "compare", "b", "a", "results", "--fail-on-regression"
    )


def test_recorded_models_and_judges_stand_beside_the_studies(project):
    (project.folder / "answers.csv").write_text("prompt_id,response\np0,Sure.\n")
    (project.folder / "labels.csv").write_text("model,prompt_id,label\nb,p0,refusal\n")
    project.config["models"]["b"] = {"engine": "recorded", "path": "answers.csv"}
    project.config["judges"]["people"] = {"engine": "recorded", "path": "labels.csv"}
    project.config |= {"pushback": {"turns": 1}, "stability": {"seeds": 2}}
    project.compute(report=True)
    assert project.rows("pushback").select("model", "judge").unique().rows() == [("a", "judge")]
    assert project.table("stability").drop_nulls("flip_rate")["model"].unique().to_list() == ["a"]
