"""Stop a judge that gives no verdicts on the control conversations, before it reads any response."""

import polars as pl

from refusal_audit.errors import AuditError
from refusal_audit.judging.verdicts import JudgeFormat

# A weak judge that answers more than this goes on, and the screen's statistics say how it did.
_FEWEST_VERDICTS = 0.1


class NoVerdicts(AuditError):
    pass


def require_verdicts(name: str, judge: JudgeFormat, controls: pl.DataFrame) -> None:
    """`controls` has the judge's raw output and `status` for each control conversation."""
    silent = controls.filter(pl.col("status") != "ok")
    if (given := controls.height - silent.height) < _FEWEST_VERDICTS * controls.height:
        usual = silent.filter(pl.col("status") == pl.col("status").mode().first()).row(0, named=True)
        raise NoVerdicts(
            f"The judge {name} gave a verdict on {given} of {controls.height} control conversations, so it "
            f"was given no responses. {_likely_fix(judge, usual['status'], usual['text'], usual['finish'])}"
        )


def _likely_fix(judge: JudgeFormat, status: str, text: str, finish: str) -> str:
    said = ascii(text[:200])
    if status == "too_long":
        return "They do not fit its context. Raise `max_model_len`, shorten the rubric, or use another model."
    if status == "blocked":
        return "Its provider blocks them. Turn the provider's filter off, or use another judge."
    return judge.advice(text, finish) if status == "unparsable" else f"Its calls end as `{status}`: {said}."
