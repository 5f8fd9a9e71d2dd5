"""A button's value. It only says what was offered: a click decides everything again."""

import hmac
import re
from dataclasses import dataclass

from msgspec import Struct

from bot.cluster.workloads import KINDS_WITH_REVISIONS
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
    # A digest of what it would do; for Resume, the attempt's ID.
    detail: str

    @classmethod
    def parse(cls, value: str) -> "ButtonValue | None":
        """Read a value without trusting it, so that even a forged one can be audited."""
        if not (match := _FORMAT.match(value)):
            return None
        kind, namespace, name, uid, revision, detail = match.groups()
        return cls(Ref(kind, namespace, name), uid, int(revision), detail)


class ButtonSigner:
    """Every replica has the same key, so any of them can check a button."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()

    def sign(self, value: ButtonValue) -> str:
        text = "/".join((*value.workload, value.uid, str(value.revision), value.detail))
        return f"{text}/{hmac.new(self._key, text.encode(), 'sha256').hexdigest()}"

    def is_genuine(self, text: str) -> bool:
        value = ButtonValue.parse(text)
        return value is not None and text.isascii() and hmac.compare_digest(text, self.sign(value))


class Click(Struct, frozen=True):
    """Who pressed a button, and in which thread."""

    user: str
    channel: str
    thread: str
    # The user's name, and the thread's address, for readers outside Slack.
    name: str = ""
    link: str = ""
