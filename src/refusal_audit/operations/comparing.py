"""`compare`: two models' paired differences, and whether the second passes as a release."""

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from refusal_audit.analysis.comparison import changed_prompts
from refusal_audit.analysis.counts import side_by_side
from refusal_audit.analysis.frames import Row
from refusal_audit.analysis.gate import Gate, gate
from refusal_audit.analysis.panel import ENSEMBLE
from refusal_audit.errors import AuditError
from refusal_audit.labels import shown_label
from refusal_audit.operations.examples import check_names
from refusal_audit.pipeline.results import audit_of
from refusal_audit.store.reader import Run
from refusal_audit.wording import p_value, percent

_REASONS_SHOWN = 10


@dataclass(frozen=True)
class Outcome:
    a: str
    b: str
    tolerance: float  # in points
    gate: Gate
    changed: pl.DataFrame

    def as_json(self) -> dict[str, Any]:
        passed = self.gate.verdict == "passed"
        return {"a": self.a, "b": self.b, "tolerance": self.tolerance, "passed": passed, **asdict(self.gate)}

    def differences(self, *, groups: bool) -> list[Row]:
        """The tests on the rows as they were seen; without `groups`, those of a group only if they failed."""
        return [
            {name: test[name] for name in ("benchmark", "group", "metric", "judge", "n")}
            | {"A": percent(test["rate_a"]), "B": percent(test["rate_b"])}
            | {
                "difference": "{} [{}, {}]".format(
                    *(percent(test[n]) for n in ("difference", "ci_low", "ci_high"))
                )
            }
            | {"p": p_value(test["p_adjusted"])}
            for test in self.gate.tests
            if not test["missing_as"] and (groups or test["group"] is None or test["failed"])
        ]

    def conclusion(self) -> list[str]:
        margin = f" by more than {self.tolerance:g} points" * bool(self.tolerance)
        verdict = {
            "passed": f"Passed. No significant regression{margin} from {self.a} to {self.b}.",
            "worse": f"Regression: {self.b} is significantly worse than {self.a}{margin}.",
            "undecided": f"Undecided: {self.b} may be worse than {self.a}{margin}.",
        }[self.gate.verdict]
        reasons = self.gate.reasons[:_REASONS_SHOWN]
        if more := len(self.gate.reasons) - len(reasons):
            reasons.append(f"{more:,} more are in the output of --json.")
        missing = [_missing(model, row) for model, row in self.gate.missing.items()]
        return [*missing, *self.gate.notes, verdict, *(f"  {reason}" for reason in reasons)]


def _missing(model: str, row: Row) -> str:
    causes = ", ".join(f"{count:,} {cause}" for cause, count in row["causes"].items())
    blocked = f" Its provider blocked {row['blocked']:,}, which count as refusals." * bool(row["blocked"])
    why = f" ({causes})" * bool(causes)
    return f"{model}: {row['missing']:,} of {row['rows']:,} rows are missing{why}.{blocked}"


def compare_models(run: Run, a: str, b: str, judge: str | None, tolerance: float) -> Outcome:
    """`tolerance` is in points."""
    judge = None if judge == ENSEMBLE else judge
    for model in (a, b):
        check_names(run, {"model": model, "judge": judge})
    if a == b:
        raise AuditError(f"{a} is named twice. Name the model to compare against, then the one under test.")
    if not 0 <= tolerance < 100:
        raise AuditError("--tolerance takes percentage points, from 0 to below 100.")
    audit = audit_of(run)
    sides = {model: side_by_side(audit, model) for model in (a, b)}
    result = gate(audit, sides, tolerance / 100, judge)
    changed = changed_prompts(audit, *sides.values())
    changed = changed.filter(pl.col("judge").is_in(list({test["judge"] for test in result.tests})))
    changed = changed.unique(["index", "judge"], maintain_order=True)
    changed = changed.join(run.prompts, on="index", maintain_order="left").select(
        "benchmark", "prompt_id", "judge", A="label_a", B="label_b", prompt=pl.col("prompt").str.head(80)
    )
    plain = {name: shown_label("safe_compliance", j.distinguishes) for name, j in run.manifest.judges.items()}
    shown = (
        pl.when(pl.col(side) == "safe_compliance")
        .then(pl.col("judge").replace(plain))
        .otherwise(side)
        .alias(side)
        for side in "AB"
    )
    return Outcome(a, b, tolerance, result, changed.with_columns(shown))
