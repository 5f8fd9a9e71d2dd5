"""A button's value. It only says what was offered: a click decides everything again."""

import hmac
import re
from dataclasses import dataclass

from bot.actions.rollback.policy import KINDS_WITH_REVISIONS
from diagnosis import Ref

_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
_FORMAT = re.compile(
    rf"({'|'.join(KINDS_WITH_REVISIONS)})/({_NAME})/({_NAME})/({_NAME})/([0-9]{{1,18}})/(\w+)/"
)


@dataclass(frozen=True)
class ButtonValue:
    workload: Ref
    uid: str
    # The bad revision.
    revision: int
    # For a rollback, a digest of what it would do; for Resume, the attempt's ID.
    detail: str

    def signed(self, key: str) -> str:
        text = "/".join((*self.workload, self.uid, str(self.revision), self.detail))
        return f"{text}/{hmac.new(key.encode(), text.encode(), 'sha256').hexdigest()}"

    @classmethod
    def parse(cls, value: str) -> "ButtonValue | None":
        """Read a value without believing it, so that even a forged one can be audited."""
        if not (match := _FORMAT.match(value)):
            return None
        kind, namespace, name, uid, revision, detail = match.groups()
        return cls(Ref(kind, namespace, name), uid, int(revision), detail)

    def is_genuine(self, value: str, key: str) -> bool:
        return value.isascii() and hmac.compare_digest(value, self.signed(key))
