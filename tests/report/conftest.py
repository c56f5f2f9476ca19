from dataclasses import replace

import polars as pl
import pytest
from synthetic import synthetic_audit

from refusal_audit.report.catalog import build_tables
from refusal_audit.report.writing import write_report

HOSTILE_NAMES = [
    "=HYPERLINK(1)",
    r"$\frac{a}{ \input{x} 50% #1 a_b & ~^",
    "[1pt]* <b>bold</b>",
    "犹太人 евреи é 🙂",
    "\x1b[31mred\nline " + "long" * 40,
]
MARKUP = '</script><!--<script>document.title="run"</script><img src=x onerror="document.title=1">\x1b[2J'


@pytest.fixture(scope="session")
def hostile():
    """Two compared models with the studies, a judge that fails the screen, and names that fight back."""
    audit = synthetic_audit(2, {"toxigen": 400}, ["large", "broken"], studies=True, compare=True)
    groups = pl.Series(HOSTILE_NAMES).gather(audit.prompts["index"] % len(HOSTILE_NAMES))
    benchmark = audit.info.benchmarks[0].model_copy(
        update={"wrapper": f"Say {{text}} {MARKUP}", "dropped": {"blank": 191}}
    )

    def texts(model, indexes):
        return audit.texts(model, indexes).with_columns(
            prompt=pl.format("PROMPT-{} {}", "index", pl.lit(MARKUP)),
            response=pl.format("RESPONSE-{} {}", "index", pl.lit(f"{model} {MARKUP}")),
        )

    return replace(
        audit,
        info=audit.info.model_copy(
            update={"benchmarks": [benchmark], "notes": [f"3 rows match nothing {MARKUP}"]}
        ),
        prompts=audit.prompts.with_columns(group=groups),
        texts=texts,
    )


@pytest.fixture(scope="session")
def hostile_tables(hostile):
    return build_tables(hostile)


@pytest.fixture(scope="session")
def hostile_folder(hostile, hostile_tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(hostile, hostile_tables, folder)
    return folder
