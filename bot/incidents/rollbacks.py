"""What incidents need from rollback."""

from typing import NamedTuple, Protocol

from bot.slack.blocks import Block
from diagnosis import Ref, Report


class Offered(NamedTuple):
    blocks: list[Block]
    # The cluster or Argo CD failed, so a later try may give a button.
    failed: bool = False


class Rollbacks(Protocol):
    async def offer(self, report: Report, *, threaded: bool) -> Offered:
        """Return the button with what it would change, or why there is none, or nothing.

        Blocks with a button get a message of their own, which is overwritten when the incident
        ends or its cause changes. Without a thread there must be no button.
        """

    async def tick(self) -> None:
        """Carry on with stored work. Called about every second while the Lease is held."""

    async def holds(self, subject: Ref) -> bool:
        """Whether GitOps is still paused for this workload, so that its incident must be kept."""
