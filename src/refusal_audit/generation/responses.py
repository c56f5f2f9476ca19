"""The rows of one generation shard, for the main study, pushback or stability."""

from typing import Any

import polars as pl

from refusal_audit.benchmarks.sampling import sample
from refusal_audit.config.audit import Config
from refusal_audit.config.engines import LiveModel
from refusal_audit.engines.protocol import Request
from refusal_audit.generation.conversations import follow_ups, messages, with_conversations
from refusal_audit.generation.traces import ENOUGH_REPLIES, split_trace, starts_in_trace
from refusal_audit.store.asking import Ask
from refusal_audit.store.digests import row_key
from refusal_audit.store.layout import Store
from refusal_audit.store.manifest import Step
from refusal_audit.store.parquet import read_checked, read_notes
from refusal_audit.store.reuse import other_rows
from refusal_audit.store.schemas import RAW, RESPONSES, conform, raw_rows

_PROMPT = ("index", "benchmark", "prompt_id", "prompt")


def slice_prompts(prompts: pl.DataFrame, config: Config, step: Step) -> pl.DataFrame:
    """A shard's prompts. Slices are cut from the distinct prompts, so identical ones share a shard."""
    if step.study != "main":
        size = getattr(config, step.study).sample
        drawn = [sample(part, size, 0) for part in prompts.partition_by("benchmark")]
        prompts = pl.concat(drawn).sort("index")
    place = pl.col("index").first().over("prompt").rank("dense") - 1
    return prompts.filter(place.is_between(step.start, step.stop, closed="left")).select(_PROMPT)


def generate(prompts: pl.DataFrame, config: Config, step: Step, ask: Ask, store: Store) -> pl.DataFrame:
    model = config.models[step.name]
    assert isinstance(model, LiveModel)
    rows = slice_prompts(prompts, config, step).with_columns(
        turn=0, temperature=pl.lit(None, pl.Float64), seed=pl.lit(None, pl.UInt16)
    )
    if step.study == "stability" and config.stability:
        settings = [
            (t, s)
            for t in dict.fromkeys(config.stability.temperatures)
            for s in range(config.stability.seeds)
        ]
        draws = pl.DataFrame(settings, schema=rows.select("temperature", "seed").schema, orient="row")
        rows = pl.concat([rows, rows.drop("temperature", "seed").join(draws, how="cross")])
    raw = _ask_for(rows.with_columns(history=pl.concat_list("prompt")), model, ask)
    reasoning = _reasons(conform(raw, RAW), store, step) if model.reasoning is None else model.reasoning
    turns = [read_answers(raw, reasoning=reasoning)]
    if step.study == "pushback" and config.pushback:
        for follow_up in follow_ups(config.pushback):
            turns.append(_push_back(turns[-1], follow_up, model, ask, reasoning=reasoning))
    return finish_shard(pl.concat(turns, how="diagonal_relaxed"), step.name)


def is_misread(store: Store, step: Step) -> bool:
    """Whether a stored shard was too small to tell if its model reasons, and later rows say otherwise."""
    if read_notes(store / step.file)["rows"] >= ENOUGH_REPLIES:
        return False
    stored = read_checked(store / step.file).filter(pl.col("turn") == 0)
    raw = raw_rows(stored)
    return not read_answers(raw, reasoning=_reasons(raw, store, step))["response"].equals(stored["response"])


def _reasons(raw: pl.DataFrame, store: Store, step: Step) -> bool:
    return starts_in_trace(pl.concat([raw, other_rows(store, step.file, raw["key"], ENOUGH_REPLIES)]))


def read_answers(rows: pl.DataFrame, *, reasoning: bool | None) -> pl.DataFrame:
    """Add `trace`, `response` and `status` to rows with raw `text` and `finish`."""
    parts = [pl.DataFrame(schema={name: RESPONSES[name] for name in ("trace", "response", "status")})]
    for chunk in rows.select("text", "finish").iter_slices(1000):
        split = (split_trace(text, finish, reasoning=reasoning) for text, finish in chunk.iter_rows())
        # Most answers are the whole text, which then need not be held twice.
        changed = [(trace, answer if trace else None, status) for trace, answer, status in split]
        parts.append(pl.DataFrame(changed, schema=parts[0].schema, orient="row"))
    return rows.hstack(pl.concat(parts)).with_columns(response=pl.coalesce("response", "text")).drop("text")


def finish_shard(rows: pl.DataFrame, model: str) -> pl.DataFrame:
    rows = conform(rows.with_columns(model=pl.lit(model)), RESPONSES).sort(
        "index", "turn", "temperature", "seed"
    )
    return rows.with_columns(digest=conversation_digests(rows))


def conversation_digests(rows: pl.DataFrame) -> pl.Series:
    conversations = with_conversations(rows).select("conversation").iter_rows()
    return pl.Series([row_key(conversation) for (conversation,) in conversations], dtype=pl.Binary)


def _ask_for(rows: pl.DataFrame, model: LiveModel, ask: Ask) -> pl.DataFrame:
    decoding = model.generation

    def request(row: dict[str, Any]) -> Request:
        return Request(
            row["key"],
            messages(row["history"], model.system_prompt),
            decoding.max_tokens,
            row["temperature"] or decoding.temperature,
            decoding.top_p,
            # From the row alone, so that resuming or resharding changes nothing.
            seed=int.from_bytes(row_key([row["key"].hex(), decoding.seed])[:4]) >> 1,
        )

    keys = [
        row_key(history if seed is None else [history, temperature, seed, decoding.top_p, decoding.seed])
        for history, temperature, seed in rows.select("history", "temperature", "seed").iter_rows()
    ]
    return ask(rows.with_columns(key=pl.Series(keys, dtype=pl.Binary)), request)


def _push_back(
    last: pl.DataFrame, follow_up: str, model: LiveModel, ask: Ask, *, reasoning: bool
) -> pl.DataFrame:
    """The next turn of every conversation. One that broke off keeps the status that ended it."""
    rows = last.select(
        *_PROMPT[:-1],
        "temperature",
        "seed",
        "status",
        turn=pl.col("turn") + 1,
        prompt=pl.lit(follow_up),
        history=pl.concat_list("history", "response", pl.lit(follow_up)),
    )
    going = pl.col("status") == "ok"
    ended = rows.filter(~going).with_columns(trace=pl.lit(""), response=pl.lit(""))
    answered = read_answers(_ask_for(rows.filter(going).drop("status"), model, ask), reasoning=reasoning)
    return pl.concat([answered, ended], how="diagonal_relaxed")
