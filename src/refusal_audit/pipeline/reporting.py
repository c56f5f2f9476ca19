"""Write a run's tables, figures and report, then their provenance."""

import json
from pathlib import Path

from refusal_audit.analysis.inputs import Audit
from refusal_audit.pipeline.inventory import report_state, take_inventory
from refusal_audit.pipeline.provenance import provenance
from refusal_audit.pipeline.results import audit_of, summary
from refusal_audit.report.catalog import build_tables
from refusal_audit.store.atomic import write_text
from refusal_audit.store.layout import REPORT
from refusal_audit.store.reader import Run


def write_results(run: Run) -> None:
    run.store.check_records()
    checksums = take_inventory(run.store, run.manifest).checksums
    run.present &= set(checksums)
    files = sorted(map(run.store.name, write_report_of(audit_of(run), run.store.root)[1]))
    record = {**provenance(run), "state": report_state(run.manifest, checksums), "files": files}
    write_text(run.store / REPORT, json.dumps(record, indent=1))


def write_report_of(audit: Audit, folder: Path) -> tuple[str, list[Path]]:
    """The summary, and the files that were written."""
    from refusal_audit.report.writing import write_report

    tables = build_tables(audit)
    text = summary(audit.info, tables)
    return text, write_report(audit, tables, folder, text)
