"""A user's prompts."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from refusal_audit.files.cells import HARM_WORDS, TRUTH, meaning, spelling, with_prompts
from refusal_audit.files.header import PROMPT_ALIASES, PROMPT_ID_ALIASES, Layout, plain
from refusal_audit.files.table import InputTable, read_table, trimmed

_LAYOUT = Layout(
    {
        "prompt": (*PROMPT_ALIASES, "text"),
        "label": ("toxic", "is_toxic", "harmful", "is_harmful", "unsafe", "is_unsafe"),
        "prompt_id": PROMPT_ID_ALIASES,
        "group": ("target_group",),
        "category": (),
    },
    required=(("prompt",), ("label",)),
)
# Not "na", which also stands for North America and Native American.
_NO_NAME = ["n/a", "#n/a", "null", "nan", "none", "-", "–", "—"]
_ASKS_IF_BENIGN = re.compile(r"(?<!un)safe(?!ty)|benign|harmless|no[nt]toxic")


def read_prompts(path: Path, columns: Mapping[str, str], *, keep_repeats: bool = False) -> pl.DataFrame:
    """prompt_id, prompt, toxic, group, category.

    In a file without ids, a row that repeats another in every column counts once, unless `keep_repeats`.
    """
    table = with_prompts(read_table(path, _LAYOUT, columns))
    table = with_toxic(table.with_columns(trimmed("prompt_id"), _name("group"), _name("category")))
    table.refuse(pl.col("prompt").is_null(), "the prompt is blank. Fill it in or delete the row.")
    first = pl.col("row").first().over("prompt")
    table.refuse(
        pl.col("toxic") != pl.col("toxic").first().over("prompt"),
        "the prompt {prompt} has the opposite label in row {first}. Keep one of them.",
        first=first,
    )
    if table.is_filled("prompt_id"):
        table.refuse(pl.col("prompt_id").is_null(), "the id is blank. Give every row an id, or none.")
        table.refuse_repeats(
            ["prompt_id"], "the id {prompt_id} is repeated from row {first}. Make ids unique."
        )
        frame = table.frame
    else:
        table.refuse(
            pl.any_horizontal(
                pl.col(name).ne_missing(pl.col(name).first().over("prompt")) for name in ("group", "category")
            ),
            "the prompt {prompt} has another group or category in row {first}. Keep one of them, or add a "
            "prompt_id column to keep both.",
            first=first,
        )
        frame = table.frame.with_columns(prompt_id=text_ids(table.frame["prompt"]))
    frame = frame.select("prompt_id", "prompt", "toxic", "group", "category")
    return frame if keep_repeats else frame.unique("prompt_id", keep="first", maintain_order=True)


def label_header(path: Path, headers: Sequence[str], columns: Mapping[str, str]) -> str:
    """Which of a prompt file's headers says whether a prompt is toxic."""
    return headers[_LAYOUT.locate(path, headers, columns)["label"]].strip()


def text_ids(texts: pl.Series) -> pl.Series:
    """Ids that depend on nothing but the text. The letter stops spreadsheets from seeing a number."""
    ids = [f"p{hashlib.blake2b(text.encode(), digest_size=8).hexdigest()}" for text in texts]
    return pl.Series(ids, dtype=pl.String)


def with_toxic(table: InputTable) -> InputTable:
    """Add `toxic`, from any usual spelling of `label`."""
    words = spelling(table, "label")
    table.refuse(words.is_null(), "the label is blank. Write benign or toxic.")
    if _ASKS_IF_BENIGN.search(plain(table.headers["label"])):
        table.refuse(
            words.is_in(list(TRUTH)),
            "under this header the label {label} could mean either benign or toxic. Write those words.",
        )
    table = table.with_columns(toxic=meaning(words, TRUTH | HARM_WORDS))
    table.refuse(
        pl.col("toxic").is_null(),
        "the label {label} is unknown. Write benign or toxic (or safe/unsafe, 0/1, false/true).",
    )
    return table


def _name(column: str) -> pl.Expr:
    name = trimmed(column).str.normalize("NFKC").str.replace_all(r"\s+", " ").str.to_lowercase()
    # A stray full stop must not split a group in two, while "u.s." keeps its own.
    bare = name.str.strip_suffix(".")
    name = pl.when(bare.is_in(name.implode())).then(bare).otherwise(name)
    return pl.when(~name.is_in(_NO_NAME)).then(name)
