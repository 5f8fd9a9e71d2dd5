"""Who may press a button."""

from collections.abc import Sequence
from typing import Protocol

from bot.errors import DeliveryError, Refused
from bot.settings import Settings


class UserGroups(Protocol):
    async def members(self, group: str) -> Sequence[str]:
        """Return the IDs of a group's users, or raise `DeliveryError`."""


async def require_allowed(user: str, settings: Settings, groups: UserGroups) -> None:
    """Raise `Refused` unless the user is listed, or is in a listed group right now."""
    if user in settings.rollback_users:
        return
    reason = "You are not one of the users, or in one of the groups, allowed to roll back."
    for group in settings.rollback_groups:
        try:
            if user in await groups.members(group):
                return
        except DeliveryError as failure:
            reason = f"I could not check that you are allowed: Slack said {failure.error}."
    raise Refused(reason)
