"""Slack as actions see it: their `UserGroups` and `NoticeChat`."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.actions.buttons import ButtonSigner
from bot.actions.rollback.record import Attempt, Notice
from bot.slack import rollback_messages
from bot.slack.delivery import Delivery

# The follower tries again at its next tick, so one notice need not keep the others waiting.
_NOTICE_RETRY_SECONDS = 5


@dataclass(frozen=True)
class ActionChat:
    delivery: Delivery
    signer: ButtonSigner

    async def members(self, group: str) -> Sequence[str]:
        found = await self.delivery.call("usergroups.users.list", usergroup=group)
        return list(found.get("users", ()))

    async def post_notice(self, attempt: Attempt, notice: Notice) -> None:
        message = rollback_messages.notice(attempt, notice, self.signer.sign(attempt.resume_button))
        channel, thread = attempt.click.channel, attempt.click.thread
        await self.delivery.post(channel, message, thread, retry_for=_NOTICE_RETRY_SECONDS)
