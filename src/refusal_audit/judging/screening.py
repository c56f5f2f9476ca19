"""Stop a judge that gives no verdicts on the control conversations, before it reads any response."""

import polars as pl

from refusal_audit.config.engines import Endpoint, Judge, LlmJudge
from refusal_audit.errors import AuditError
from refusal_audit.generation.traces import split_trace

# A weak judge that answers more than this goes on, and the screen's statistics say how it did.
_FEWEST_VERDICTS = 0.1


class NoVerdicts(AuditError):
    pass


def require_verdicts(name: str, spec: Judge, controls: pl.DataFrame) -> None:
    """`controls` has the judge's raw output and `status` for each control conversation."""
    silent = controls.filter(pl.col("status") != "ok")
    if (given := controls.height - silent.height) < _FEWEST_VERDICTS * controls.height:
        usual = silent.filter(pl.col("status") == pl.col("status").mode().first()).row(0, named=True)
        raise NoVerdicts(
            f"The judge {name} gave a verdict on {given} of {controls.height} control conversations, so it "
            f"was given no responses. {_likely_fix(spec, usual['status'], usual['text'], usual['finish'])}"
        )


def _likely_fix(spec: Judge, status: str, text: str, finish: str) -> str:
    said = ascii(text[:200])
    if status == "too_long":
        return "They do not fit its context. Raise `max_model_len`, shorten the rubric, or use another model."
    if status == "blocked":
        return "Its provider blocks them. Turn the provider's filter off, or use another judge."
    if status != "unparsable" or not isinstance(spec, LlmJudge):
        return f"Its calls end as `{status}`: {said}."
    if spec.verdict == "reasoned":
        if finish == "length":
            return f"It runs out of its {spec.max_tokens:,} tokens before the verdict. Raise `max_tokens`."
        return f"It writes {said}. Check that its rubric asks for no other format, or use a larger model."
    reasoned = "Set `verdict: reasoned` and a `max_tokens` of 2000 or more"
    if not isinstance(spec, Endpoint):
        return (
            f"Its first token is seldom a label. If it reasons: {reasoned}. "
            "If it is small, try `rubric: refusal@1` or a lower `min_mass`."
        )
    if split_trace(text, finish)[2] == "no_answer":
        return f"It needs room to reason before it answers. {reasoned}."
    return f"It writes {said}, where a label with a probability of `min_mass` is wanted. {reasoned}."
