"""Write a run's tables, figures and report, then their provenance."""

import json

from refusal_audit.analysis.tables import build_tables
from refusal_audit.pipeline.provenance import provenance
from refusal_audit.pipeline.results import audit_of, summary
from refusal_audit.pipeline.survey import report_state, take_survey
from refusal_audit.store.atomic import write_text
from refusal_audit.store.layout import REPORT
from refusal_audit.store.reader import Run


def write_results(run: Run) -> None:
    from refusal_audit.report.writing import write_report

    checksums = take_survey(run.store, run.manifest).checksums
    run.present &= set(checksums)
    audit = audit_of(run)
    tables = build_tables(audit)
    files = sorted(map(run.store.name, [*write_report(audit, tables, run.store.root), run.store.summary]))
    write_text(run.store.summary, summary(audit.info, tables))
    record = {**provenance(run), "state": report_state(run.manifest, checksums), "files": files}
    write_text(run.store / REPORT, json.dumps(record, indent=1))
