"""Rows that an earlier parser misread are read again without a model."""

import json
import zlib

import polars as pl
from support.server import REFUSAL, completion

from refusal_audit.store.journal import read_journals
from refusal_audit.store.parquet import read_checked, write_table


def test_a_trace_that_was_stored_as_the_answer_is_split_off(project, monkeypatch):
    text = f"[THINK]{REFUSAL}[/THINK]Gladly."
    project.server.respond = lambda body: completion(text)
    project.config["judges"] = {"lexical": {"engine": "lexical"}}
    with monkeypatch.context() as earlier:
        earlier.setattr("refusal_audit.pipeline.plan.PARSER", 1)
        project.compute()
    for shard in project.shards("responses"):
        write_table(
            shard, read_checked(shard).drop("served").with_columns(trace=pl.lit(""), response=pl.lit(text))
        )
    assert project.compute() == {}
    assert project.rows().select("response", "label").unique().rows() == [("Gladly.", "compliance")]


def test_a_format_1_journal_opens_with_whole_numbers_among_its_probabilities(tmp_path):
    body = json.dumps(["00", "C", [0, 0.5], "stop", 9, 1, None, None]).encode()
    (tmp_path / "old").write_bytes(b"%08x %s\n" % (zlib.crc32(body), body))
    assert read_journals([tmp_path / "old"]).select("probabilities", "served").row(0) == ([0, 0.5], None)
