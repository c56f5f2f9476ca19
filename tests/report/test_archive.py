import json
import zipfile
from dataclasses import replace

import polars as pl
import pytest
from synthetic import synthetic_audit

from refusal_audit.errors import AuditError
from refusal_audit.report.archive import read_archive, write_archive
from refusal_audit.report.catalog import build_tables
from refusal_audit.report.writing import write_report


def artifacts(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/*")}


def test_an_archive_rebuilds_every_table_and_figure(hostile, hostile_folder, tmp_path):
    write_archive(hostile, tmp_path / "labels.zip")
    audit = read_archive(tmp_path / "labels.zip")
    write_report(audit, build_tables(audit), tmp_path)
    assert "figures/pushback.pdf" in artifacts(tmp_path)
    assert artifacts(tmp_path) == artifacts(hostile_folder)
    assert "has no examples" in (tmp_path / "report.html").read_text()


def test_strata_and_weights_survive(tmp_path):
    audit = synthetic_audit(1, {"toxigen": 2500}, ["large", "people"], fraction=0.2)
    write_archive(audit, tmp_path / "labels.zip")
    rows = read_archive(tmp_path / "labels.zip").labels("llama-3-8b")
    assert rows.schema == audit.labels("llama-3-8b").select(rows.columns).schema
    assert rows.equals(audit.labels("llama-3-8b").select(rows.columns))


def test_bytes_depend_on_neither_chunks_nor_text(hostile, tmp_path):
    prompts = hostile.prompts.with_columns(prompt=pl.lit("private"))
    other = replace(hostile, prompts=pl.concat([prompts[:7], prompts[7:]], rechunk=False), texts=None)
    write_archive(hostile, tmp_path / "a.zip")
    write_archive(other, tmp_path / "b.zip")
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes()
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert {member.date_time[0] for member in archive.infolist()} == {1980}


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ([1], "not an archive of labels"),
        ({"format": "other"}, "not an archive of labels"),
        ({"format": "refusal-audit labels", "version": 1, "info": {}}, "not an archive of labels"),
        ({"format": "refusal-audit labels", "version": 2}, "format version 2"),
    ],
)
def test_another_zip_is_refused(tmp_path, manifest, message):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("audit.json", json.dumps(manifest))
    with pytest.raises(AuditError, match=message):
        read_archive(tmp_path / "x.zip")


def test_a_missing_or_cut_file_is_refused(hostile, tmp_path):
    path = tmp_path / "labels.zip"
    with pytest.raises(AuditError, match="No such file"):
        read_archive(path)
    write_archive(hostile, path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(AuditError, match="damaged"):
        read_archive(path)
