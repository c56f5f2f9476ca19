"""What Snakemake's command line names, checked before the store is touched."""

from pathlib import Path
from typing import Any

from refusal_audit.config.reading import suggestion
from refusal_audit.errors import AuditError
from refusal_audit.pipeline.planning import Plan


def check_targets(workflow: Any, plan: Plan) -> None:
    """Snakemake would find a mistyped one only after the old results have made way for the new."""
    dag = workflow.dag_settings
    files = {plan.store / file for file in plan.manifest.by_file}
    rules = {rule.name for rule in workflow.rules}
    whole = {rule.name for rule in workflow.rules if not rule.has_wildcards()}
    for names, known in (
        (dag.targets, whole),
        ([*dag.forcerun, *dag.until, *dag.omit_from, *(dag.allowed_rules or ())], rules),
        (workflow.scheduling_settings.prioritytargets, rules),
    ):
        for name in map(str, names):
            if name not in known and Path(name) not in files:
                raise AuditError(
                    f"{name} is no target of this audit, and nothing was changed. Name none to make "
                    f"everything, or {suggestion(name, sorted(known))}"
                )
