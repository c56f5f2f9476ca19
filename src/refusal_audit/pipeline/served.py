"""Keep the replies of two models behind one address from being pooled unasked."""

import json
from collections.abc import Iterable

from refusal_audit.errors import AuditError


class ServedNames:
    """The names that a server has given its model, in the rows of one fingerprint."""

    def __init__(self, name: str, accepted: list[str] | None, stored: Iterable[str]) -> None:
        self._name, self._accepted = name, accepted
        self._seen = set(accepted or stored)

    def admit(self, served: str | None) -> bool:
        """Note a reply's name. False if the config rules it out."""
        self._seen |= {served} if served else set()
        return not (served and self._accepted) or served in self._accepted

    @property
    def mixed(self) -> bool:
        return len(self._seen) > len(set(self._accepted or [""]))

    def refuse_mixing(self) -> None:
        if self.mixed:
            names = sorted(self._seen)
            raise AuditError(
                f"The server of {self._name} has answered as different models: {json.dumps(names)}. To keep "
                "one model's rows and ask for the others again, name it in `served_as: [NAME]`. To pool "
                "them, name them all."
            )
