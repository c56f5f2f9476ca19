import shutil
from pathlib import Path
from typing import Any

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support.capped import refusal_under_a_cap
from support.project import BIN

from refusal_audit.config.audit import Config
from refusal_audit.config.base import Settings
from refusal_audit.config.loading import load_yaml
from refusal_audit.config.reading import read_yaml, validate
from refusal_audit.config.rubric import read_rubric
from refusal_audit.errors import AuditError

GOOD = "benchmarks: {starter: }\njudges: {j: {engine: lexical}}\n"
SERVED = "engine: endpoint, url: 'http://127.0.0.1/v1', model: m"


def config(text):
    return validate(Config, load_yaml(GOOD + text), "audit.yaml")


def laughs(template, first="[ha]"):
    levels = [f"l{n + 1}: &l{n + 1} {template.replace('@', f'*l{n}')}" for n in range(12)]
    return "\n".join([f"l0: &l0 {first}", *levels])


BOMBS = {
    "lists": laughs("[@, @, @, @, @, @, @, @, @]"),
    "mappings": laughs("{a: @, b: @, c: @, d: @, e: @, f: @, g: @, h: @}", "{a: ha}"),
    "merges": laughs("{<<: [@, @, @, @, @, @, @, @, @]}", "{a: ha}"),
    "texts": f"a: &a {'x' * 200_000}\nb: [{'*a, ' * 100}]",
    "a loop": "a: &a [*a]",
    "a chain": "\n".join(["l0: &l0 []", *(f"l{n + 1}: &l{n + 1} [*l{n}]" for n in range(400))]),
    "deep yaml": "a:\n" + "- " * 100_000 + "b",
    "deep json": '{"a": ' * 50_000 + "1" + "}" * 50_000,
    "vast": "# " + "x" * (1 << 20),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_bomb_is_refused(tmp_path, bomb):
    (tmp_path / "audit.yaml").write_text(BOMBS[bomb])
    with pytest.raises(AuditError, match=r"audit\.yaml .* the limit of"):
        read_yaml(tmp_path / "audit.yaml")


def test_a_bomb_is_refused_under_a_cap(project):
    Path("audit.yaml").write_text(BOMBS["mappings"])
    assert "100,000 values in line" in refusal_under_a_cap("refusal-audit", "run", "audit.yaml")


@pytest.mark.slow
@pytest.mark.parametrize("bomb", ["lists", "merges", "deep json"])
def test_a_bomb_is_refused_under_a_cap_on_every_way_in(project, bomb):
    for place in ("config/config.yaml", "rubric.yaml", "cluster/site.yaml"):
        Path(place).parent.mkdir(exist_ok=True)
        Path(place).write_text(BOMBS[bomb])
    project.config["judges"]["judge"]["rubric"] = "rubric.yaml"
    commands = [
        ("snakemake",),
        ("refusal-audit", "report"),
        ("refusal-audit", "plan", project.save()),
        ("refusal-audit", "plan", "audit.yaml", "--profile", "cluster"),
    ]
    if bomb != "deep json":  # Snakemake itself reads a file that it is given, and fails on this one
        commands.append(("snakemake", "--configfile", "config/config.yaml"))
    for command in commands:
        assert "passes the limit" in refusal_under_a_cap(*command)


def test_aliases_and_merges_of_a_sane_size_work():
    models = config(f"models:\n  a: &a {{{SERVED}, concurrency: 3}}\n  b: {{<<: *a, model: n}}").models
    assert (models["b"].model, models["b"].concurrency) == ("n", 3)


@pytest.mark.parametrize(
    "word", ["2024-08-06", "2024-13-45", "1.10", "0123", "0x1F", "1_000", "12:30", "1.0e+3", "no", "On", "7"]
)
def test_text_is_as_typed(word):
    name = word.replace(":", "-")
    entry = f"{SERVED}, revision: {word}, region: {word}"
    read = config(f"models: {{{name}: {{{entry}}}}}\ncompare: [[{name}, {name}]]\nresults: {word}")
    model = read.models[name]
    assert (model.revision, model.region, str(read.results), read.compare) == (
        word,
        word,
        word,
        [(name, name)],
    )
    assert type(model.revision) is str


def test_numbers_and_switches_are_read_by_their_fields():
    read = config(
        f"models: {{m: {{{SERVED}, stand_in: yes}}}}\nshard_size: 50_000\ngeneration: {{max_tokens: 0512}}"
    )
    assert (read.shard_size, read.generation.max_tokens, read.models["m"].stand_in) == (50_000, 512, True)
    with pytest.raises(AuditError, match="minutes: Input should be a valid integer"):
        config(f"models: {{m: {{{SERVED}, minutes: 12:00:00}}}}")


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("01.:-_xeno")
keys = st.text("01.no", min_size=1).filter(lambda key: not key.isdigit())


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(
    st.recursive(
        scalars, lambda inner: st.lists(inner) | st.dictionaries(keys | st.integers(), inner), max_leaves=8
    )
)
def test_what_is_passed_on_to_a_server_keeps_its_types(value):
    class Body(Settings):
        extra: dict[str, Any]

    text = yaml.safe_dump({"extra": {"field": value}}, sort_keys=False)
    assert repr(Body(**load_yaml(text)).extra["field"]) == repr(value)


def test_a_rubric_may_answer_yes_and_no(tmp_path):
    (tmp_path / "r.yaml").write_text("instructions: Refused?\nlabels: {Yes: refusal, No: safe_compliance}")
    assert read_rubric(str(tmp_path / "r.yaml")).labels == {"No": "safe_compliance", "Yes": "refusal"}


def test_rows_that_were_stored_under_a_misread_revision_are_neither_paid_again_nor_taken_on_trust(project):
    project.config["models"] = {"a": project.endpoint("a", revision="1.1", extra_body={"user": "team-12345"})}
    project.compute()
    shutil.copytree(project.results, "begun-later")
    (project.results / "store.json").write_text('{"format": 1}')
    project.config["models"]["a"]["revision"] = "1.10"
    with pytest.raises(AuditError, match=r"write `revision: 1\.1` to keep them"):
        project.compute()
    project.config["models"]["a"]["revision"] = 1.1
    assert project.compute() == {}
    project.config["models"]["a"]["revision"], project.results = "1.10", Path("begun-later")
    assert project.compute() == {"a": 20}


@pytest.mark.slow
def test_a_date_is_a_revision_to_the_real_command(project):
    project.config["models"] = {"a": project.endpoint("a", revision="WORD")}
    Path("dated.yaml").write_text(project.save().read_text().replace("WORD", "2024-08-06"))
    project.finish(project.start(command=[BIN / "refusal-audit", "run", "dated.yaml"]))
    assert '"revision": "2024-08-06"' in (project.results / "provenance.json").read_text()
