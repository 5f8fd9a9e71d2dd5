"""A button's value. It only says what was offered: a click decides everything again."""

import hmac
import re
from dataclasses import dataclass

from msgspec import Struct

from bot.cluster.identity import ClusterId
from bot.cluster.workloads import KINDS_WITH_REVISIONS
from diagnosis import Ref

_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
_TAG = re.compile(r"([A-Za-z0-9._-]{1,63}):")
_FORMAT = re.compile(
    rf"({'|'.join(KINDS_WITH_REVISIONS)})/({_NAME})/({_NAME})/({_NAME})/([0-9]{{1,18}})/(\w+)/"
)


def tag_of(value: str) -> str:
    """Return the cluster that a value names. Outside a fleet it names none."""
    return found[1] if (found := _TAG.match(value)) else ""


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
        if not (match := _FORMAT.match(value.removeprefix(f"{tag_of(value)}:"))):
            return None
        kind, namespace, name, uid, revision, detail = match.groups()
        return cls(Ref(kind, namespace, name), uid, int(revision), detail)


class ButtonSigner:
    """Signs one cluster's buttons. Every replica has the same key, so any can check them."""

    def __init__(self, key: str, cluster: ClusterId) -> None:
        self._key, self.cluster = key.encode(), cluster

    def sign(self, value: ButtonValue) -> str:
        return self._signed(value, self.cluster.tag)

    def is_genuine(self, text: str) -> bool:
        value, tag = ButtonValue.parse(text), tag_of(text)
        if value is None or not text.isascii() or not self.cluster.owns(tag):
            return False
        return hmac.compare_digest(text, self._signed(value, tag))

    def _signed(self, value: ButtonValue, tag: str) -> str:
        text = "/".join((*value.workload, value.uid, str(value.revision), value.detail))
        text = f"{tag}:{text}" if tag else text
        return f"{text}/{hmac.new(self._key, text.encode(), 'sha256').hexdigest()}"


class Click(Struct, frozen=True):
    """Who pressed a button, and in which thread."""

    user: str
    channel: str
    thread: str
    # The user's name, and the thread's address, for readers outside Slack.
    name: str = ""
    link: str = ""
