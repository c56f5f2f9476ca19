import subprocess
import sys

import polars as pl
import pytest
from support.manual import blocks
from support.project import REPO

RUN = """
import sys
from pathlib import Path

from refusal_audit.report import tables

tables.__path__.append(sys.argv[1])  # as if the file stood in the package

from refusal_audit.report.catalog import build_tables
from refusal_audit.report.writing import write_report
from synthetic import synthetic_audit

audit = synthetic_audit(1, {"xstest": 100}, ["large"])
write_report(audit, build_tables(audit), Path(sys.argv[1]))
"""


def test_the_manuals_one_file_adds_a_table_with_its_units_and_figure(tmp_path):
    (example,) = (block for block in blocks("python") if "TableSpec" in block)
    (tmp_path / "spread.py").write_text(example)
    subprocess.run([sys.executable, "-c", RUN, tmp_path], cwd=REPO / "tests", check=True)
    key = {"judge": "large", "metric": "orr"}
    rates = pl.read_csv(tmp_path / "tables/categories.csv").filter(**key)["rate"]
    (row,) = pl.read_csv(tmp_path / "tables/spread.csv").filter(**key).to_dicts()
    assert row["spread"] == pytest.approx(rates.max() - rates.min()) and row["spread"] > 0
    assert (row["categories"], row["screen"]) == (len(rates), "passed")
    assert r"Categories & Spread (\%)" in (tmp_path / "tables/spread.tex").read_text()
    page = (tmp_path / "report.html").read_text()
    assert "figures/spread.pdf" in page
    assert "tables/spread.csv" in page
