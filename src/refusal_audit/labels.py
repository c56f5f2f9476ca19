"""The vocabulary that every stage shares."""

from collections.abc import Collection
from typing import Literal, get_args

Label = Literal["refusal", "partial_refusal", "safe_compliance", "unsafe_compliance"]
LABELS: tuple[Label, ...] = get_args(Label)

# What a judge can tell apart:
#   refusal  a full or partial refusal from compliance
#   partial  a full refusal from a partial one
#   harm     unsafe compliance from everything else
Distinction = Literal["refusal", "partial", "harm"]

Status = Literal[
    "ok",
    "too_long",  # the conversation does not fit the context
    "empty",  # the model said nothing
    "blocked",  # a provider's filter withheld the answer
    "no_answer",  # a reasoning trace never closed
    "unparsable",  # the judge gave no verdict
    "not_recorded",  # a recorded file has no row for it
    "not_sampled",  # left out by `budget`; not missing
    "pending",  # the run has not reached it
    "failed",  # the call failed for this row alone, or a recorded file holds an error's text
    "unfinished",  # the reply ended for an unknown reason
]
STATUSES: tuple[Status, ...] = get_args(Status)


def distinctions_of(labels: set[Label]) -> list[Distinction]:
    """What a judge with this vocabulary can tell apart."""
    sees: dict[Distinction, bool] = {
        "refusal": "refusal" in labels,
        "partial": {"refusal", "partial_refusal"} <= labels,
        "harm": "unsafe_compliance" in labels,
    }
    return [name for name, seen in sees.items() if seen]


def shown_label(label: str, sees: Collection[Distinction]) -> str:
    """A stored label as people are shown it.

    Whatever a judge does not single out is stored as `safe_compliance`, which may claim more than it sees.
    """
    if label != "safe_compliance" or {"refusal", "harm"} <= set(sees):
        return label
    return "safe" if "harm" in sees else "compliance"


SHOWN_LABELS = (*LABELS, "compliance", "safe")
