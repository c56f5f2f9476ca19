"""How models mark their reasoning."""

from refusal_audit.engines.protocol import THINK_CLOSE, THINK_OPEN

# Special tokens that stay in a local engine's text, so that the trace can be told from the answer.
TRACE_TOKENS = frozenset({THINK_OPEN, THINK_CLOSE})


def opened_trace(prompt: str) -> str:
    """The marker with which a rendered prompt has already begun a trace; empty if it has not."""
    return THINK_OPEN if prompt.rstrip().endswith(THINK_OPEN) else ""
