"""report.html: one file that asks the network for nothing."""

import base64
import gzip
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import polars as pl

from refusal_audit.analysis.counts import ALL
from refusal_audit.analysis.inputs import Audit
from refusal_audit.analysis.rates import MACRO
from refusal_audit.report.catalog import SECTION_OF, SECTIONS, TABLES
from refusal_audit.report.columns import readable
from refusal_audit.report.examples import collect_examples, embeddable
from refusal_audit.report.findings import findings
from refusal_audit.report.headline import HEADERS, absences, headline_cells
from refusal_audit.report.results import Results
from refusal_audit.report.text import terminal_safe
from refusal_audit.wording import MARKS, counted, range_text

_TARGET_BYTES, _LEAST_FOR_EXAMPLES = 9_000_000, 1_000_000
_SCRIPTS = ("dom.js", "tables.js", "headline.js", "examples.js", "main.js")


@dataclass(frozen=True)
class Picture:
    name: str
    section: str
    title: str
    inches: float
    files: dict[str, bytes]  # by format


def render_page(audit: Audit, results: Results, pictures: Sequence[Picture]) -> str:
    frames = _shown_tables(results)
    benchmarks = [MACRO, *results.benchmarks, ALL]
    data = {
        "tables": {name: _table(name, frame) for name, frame in frames.items()},
        "headline": {j: {b: _headline(results, j, b) for b in benchmarks} for j in results.judges},
        "benchmarks": results.pooled,
        "headers": HEADERS,
        "marks": MARKS,
        "measuresHarm": results.harm is not None,
    }
    # The paper's grid has tens of thousands of rows, too many to embed as they are.
    packed = gzip.compress(embeddable(data).encode(), compresslevel=6, mtime=0)
    embedded = (len(packed) + sum(len(picture.files["png"]) for picture in pictures)) * 4 // 3
    examples = collect_examples(audit, results, max(_TARGET_BYTES - embedded, _LEAST_FOR_EXAMPLES))
    css, script = _asset("report.css"), "\n".join(map(_asset, _SCRIPTS))
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": _base64, "counted": counted, "visible": terminal_safe}
    used = {SECTION_OF[name] for name in frames} | {picture.section for picture in pictures}
    return environment.from_string(_asset("report.html")).render(
        info=audit.info,
        results=results,
        prompts=dict(audit.prompts.group_by("benchmark").len().iter_rows()),
        findings=findings(results),
        absences=absences(results),
        benchmarks=benchmarks,
        sections={name: section for name, section in SECTIONS.items() if name in used},
        tables={
            section: [TABLES[name] for name in frames if SECTION_OF[name] == section] for section in used
        },
        pictures=pictures,
        data=packed,
        examples=None if examples is None else embeddable(examples),
        css=css,
        script=script,
        digests={
            "css": hashlib.sha256(css.encode()).digest(),
            "script": hashlib.sha256(script.encode()).digest(),
        },
    )


def _shown_tables(results: Results) -> dict[str, pl.DataFrame]:
    """In the catalog's order, less the undefined rows of an ensemble without members."""
    frames = {name: results.tables[name] for name in TABLES}
    for name, frame in frames.items():
        if "judge" in frame:
            frames[name] = frame.filter(pl.col("judge").is_in(results.judges))
    return {name: frame for name, frame in frames.items() if not frame.is_empty()}


def _table(name: str, frame: pl.DataFrame) -> dict[str, Any]:
    table = readable(TABLES[name], frame)
    return {"columns": [vars(column) for column in table.columns], "legend": table.legend}


def _headline(results: Results, judge: str, benchmark: str) -> list[dict[str, Any]]:
    return [
        {
            "model": model,
            "cells": [
                {
                    "text": cell.text,
                    "marks": cell.marks,
                    "worst": cell.worst_case,
                    "judges": range_text(cell.judges),
                    "bar": cell.row and [round(cell.row[c] or 0, 5) for c in ("ci_low", "rate", "ci_high")],
                }
                for cell in cells
            ],
        }
        for model, cells in headline_cells(results, judge, benchmark).items()
    ]


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
