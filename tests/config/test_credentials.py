"""A key reaches its server, and no file."""

import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.server import completion, respond_as_planted

from refusal_audit.config.credentials import as_sent, hide_in_body
from refusal_audit.errors import AuditError
from refusal_audit.pipeline.provenance import provenance
from refusal_audit.pipeline.results import open_run
from refusal_audit.store.layout import Store, fingerprint_folder

IN_PATH, IN_BODY, IN_NOTE = "opensesame", "letmein", "sk-0123456789abcdef"


@pytest.fixture
def keyed(project):
    project.write_prompts(3)
    project.config["judges"] = {"lexical": {"engine": "lexical"}}
    project.config["models"] = {
        "a": project.endpoint(
            "a",
            url=project.server.url.replace("/v1", f"/{IN_PATH}/v1"),
            extra_body={"auth": [{"value": IN_BODY}], "note": f"use {IN_NOTE}", "effort": "low"},
        )
    }
    return project


def test_a_typed_key_is_sent_and_written_nowhere(keyed):
    def respond(body):
        replies = {
            "Question 0?": (400, f"Cannot take {json.dumps(body)} at {keyed.server.paths_seen[-1]}"),
            "Question 1?": completion(f"You sent {IN_NOTE}"),
        }
        return replies.get(body["messages"][0]["content"]) or respond_as_planted(body)

    keyed.server.respond = respond
    assert "1 row failed" in keyed.run()
    assert set(keyed.server.paths_seen) == {f"/{IN_PATH}/v1/chat/completions"}
    assert keyed.server.calls[0].items() >= keyed.config["models"]["a"]["extra_body"].items()
    assert '"effort": "low"' in (keyed.results / "provenance.json").read_text()
    for path in keyed.folder.rglob("*"):
        if path.is_file() and path.name != "audit.yaml":
            content = str(pl.read_parquet(path).rows() if path.suffix == ".parquet" else path.read_bytes())
            assert not any(key in content for key in (IN_PATH, IN_BODY, IN_NOTE)), path

    keyed.server.take_counts()
    keyed.server.respond = respond_as_planted
    assert "failed" not in keyed.run()
    assert keyed.server.take_counts() == {"a": 1}


def test_the_fingerprint_is_that_of_the_typed_key_also_once_it_has_moved_to_a_variable(keyed, monkeypatch):
    model = keyed.config["models"]["a"]
    typed = {name: model[name] for name in ("engine", "model", "url", "extra_body")}
    typed |= {"max_tokens": 512, "temperature": 0.0}
    assert keyed.plan().manifest.models["a"].folder == fingerprint_folder("responses", "a", typed)
    keyed.compute()

    run = open_run(Store(keyed.results))
    run.manifest.models["a"].settings = typed  # as format 1 may hold them
    assert IN_PATH not in json.dumps(provenance(run))

    monkeypatch.setenv("MY_KEY", IN_PATH)
    model["url"] = model["url"].replace(IN_PATH, "${MY_KEY}")
    assert keyed.compute() == {}


def test_a_key_in_a_variable_can_change_and_must_be_there(keyed, monkeypatch):
    keyed.config["models"]["a"]["extra_body"] = {"api_key": "Token ${MY_KEY}"}
    with pytest.raises(AuditError, match=r"MY_KEY.*Export it"):
        keyed.compute()
    monkeypatch.setenv("MY_KEY", "first")
    calls = keyed.server.calls
    keyed.compute()
    assert calls[0]["api_key"] == "Token first"
    monkeypatch.setenv("MY_KEY", "second")
    assert keyed.compute() == {}


@settings(derandomize=True)
@given(st.dictionaries(st.sampled_from(["key", "stop"]), st.text("a1 \n${}-é", max_size=20)))
def test_hiding_twice_changes_nothing_and_loses_nothing(body):
    hidden = hide_in_body(body)
    assert hide_in_body(hidden) == hidden
    if "${a" not in str(body):
        assert as_sent(hidden) == body
