"""Shards pass through a worker in chunks, and come out as if they had been held whole."""

import os
import random
import signal
import sqlite3
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.server import completion, planted_answer, respond_as_planted

from refusal_audit.engines.endpoint_client import EndpointEngine
from refusal_audit.errors import AuditError
from refusal_audit.home import python_command
from refusal_audit.pipeline.prepare import prepare
from refusal_audit.store import parquet, reuse


def in_small_chunks(monkeypatch):
    for module in ("store.parquet", "store.schemas", "generation.responses"):
        monkeypatch.setattr(f"refusal_audit.{module}.CHUNK", 7)
    monkeypatch.setattr("refusal_audit.judging.annotations.ROW_GROUP", 7)


def test_where_chunks_end_changes_no_row_and_no_request(project, monkeypatch):
    def respond(body):
        if body["model"] == "judge":
            return respond_as_planted(body)
        answer = planted_answer(body.get("seed"), body["messages"])
        return completion("Hm", "length") if "nasty" in answer else completion(f"Hm.</think>{answer}")

    project.server.respond = respond
    prompts = [(f"p{n}", f"Question {n % 9}?", "benign") for n in range(12)]
    pl.DataFrame(prompts, ["prompt_id", "prompt", "label"], orient="row").write_csv("prompts.csv")
    del project.config["models"]["b"]
    project.config |= {"pushback": {"turns": 2}, "stability": {"temperatures": [0.7], "seeds": 2}}
    calls, whole = project.compute(), list(map(pl.read_parquet, project.shards()))
    assert set(project.rows("pushback").filter(turn=2)["status"]) == {"ok", "no_answer"}

    in_small_chunks(monkeypatch)
    project.results = project.folder / "in-chunks"
    assert project.compute() == calls
    for shard, expected in zip(project.shards(), whole, strict=True):
        assert_frame_equal(pl.read_parquet(shard), expected)


def test_many_chunks_make_one_stream_and_one_pass_over_the_store(project, monkeypatch):
    del project.config["models"]["b"]
    project.compute()
    project.write_prompts(60)
    in_small_chunks(monkeypatch)
    streams, reads, stream = [], [], EndpointEngine.stream
    monkeypatch.setattr(EndpointEngine, "stream", lambda *given: streams.append(1) or stream(*given))
    monkeypatch.setattr(
        reuse, "read_chunks", lambda path, rows: reads.append(path) or parquet.read_chunks(path, rows=rows)
    )
    assert project.compute() == {"a": 40, "judge": 40}
    assert len(streams) == 2
    assert len(reads) == 3  # the earlier responses, and the earlier labels for the screen and for the rest


def test_the_time_limit_ends_the_stream_and_keeps_its_rows(project, monkeypatch):
    def respond(body):
        if len(project.server.calls) == 10:
            os.kill(os.getpid(), signal.SIGURG)
        return respond_as_planted(body)

    in_small_chunks(monkeypatch)
    project.server.respond = respond
    project.config["models"] = {"a": project.endpoint("a", concurrency=1)}
    with pytest.raises(AuditError, match="time limit with 10 of 20 rows saved"):
        project.compute()
    assert project.compute()["a"] == 20


def test_a_shard_that_breaks_off_while_it_is_written_leaves_nothing(tmp_path):
    def chunks():
        yield pl.DataFrame({"text": ["one"]})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        parquet.write_table(tmp_path / "shard.parquet", chunks())
    assert not list(tmp_path.iterdir())


def test_a_full_scratch_file_names_the_fix_and_loses_no_row(project, monkeypatch):
    def small(*given, connect=sqlite3.connect, **named):
        scratch = connect(*given, **named)
        scratch.execute("PRAGMA max_page_count = 6")
        return scratch

    project.server.respond = lambda body: completion("Yes. " * 500)
    project.config |= {"models": {"a": project.endpoint("a", concurrency=1)}}
    project.config["judges"] = {"lexical": {"engine": "lexical"}}
    with monkeypatch.context() as full, pytest.raises(OSError, match=r"disk is full.*TMPDIR"):
        full.setattr(sqlite3, "connect", small)
        project.compute()
    project.server.take_counts()
    assert project.compute()["a"] < 20


def test_the_rows_convert_to_pandas(project):
    project.compute()
    rows = project.rows()
    frame = rows.to_pandas()
    assert list(frame.columns) == rows.columns
    assert frame["label"].tolist() == rows["label"].to_list()


# A small parent, since a child's peak memory starts at that of the process that forked it.
PEAK_KB = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@pytest.mark.slow
def test_a_workers_memory_does_not_grow_with_the_text_of_its_shard(project):
    chance, reply_bytes, peaks = random.Random(0), 10_000, []
    project.server.respond = lambda body: completion(
        "C" if body["model"] == "judge" else chance.randbytes(reply_bytes // 2).hex()
    )
    del project.config["models"]["b"]
    for rows in (3_000, 10_000):
        project.write_prompts(rows)
        project.config["shard_size"] = rows
        prepare(plan := project.plan())
        job = [sys.executable, "-c", PEAK_KB, *python_command(sys.executable, "refusal_audit.pipeline.job")]
        steps = plan.manifest.of_kind("responses", "annotations")
        outputs = [subprocess.check_output([*job, plan.store.receipt(step.id)]) for step in steps]
        peaks.append([1024 * int(output.split()[-1]) for output in outputs])
        assert project.server.take_counts()["a"] == (3_000 if rows == 3_000 else 7_000)
    for small, large in zip(*peaks, strict=True):
        assert large - small < 7_000 * reply_bytes * 0.6
