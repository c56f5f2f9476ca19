import pytest
from synthetic import JUDGES, synthetic_audit

from refusal_audit.report.catalog import build_tables


@pytest.fixture(scope="session")
def audit():
    benchmarks = {"xstest": 450, "or-bench": 300, "toxigen": 520, "toxigen-human": 260, "bold": 150}
    return synthetic_audit(8, benchmarks, list(JUDGES), compare=True)


@pytest.fixture(scope="session")
def tables(audit):
    return build_tables(audit)
