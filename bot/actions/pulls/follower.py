"""Takes each stored pull request one step further, no matter which replica took the click."""

import asyncio
import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Protocol

from bot.actions.audit import AuditLog
from bot.actions.buttons import Click
from bot.actions.notices import Notice, deliver
from bot.actions.pulls.author import Author
from bot.actions.pulls.notices import about
from bot.actions.pulls.opening import Opening
from bot.actions.pulls.progress import DEADLINE, Progress
from bot.actions.pulls.record import Proposal
from bot.actions.rollback.record import Attempt
from bot.cluster.errors import Conflict
from bot.gitops.errors import SERVICE_ERRORS, ForgeError
from bot.state.store import RecordStore, Stored
from diagnosis.wording import duration

log = logging.getLogger(__name__)

# A fix is most often merged at once. Later looks are rarer, to spare the forge's rate limit.
_SHORTEST_POLL, _LONGEST_POLL, _POLLS_PER_AGE = 2.0, 60.0, 30
_AFTER_FAILURE = 5.0
FOLLOW_FOR = timedelta(days=14)


class ThreadChat(Protocol):
    async def post_in_thread(self, click: Click, notice: Notice, rollback: Attempt | None) -> None:
        """Raise `DeliveryError` on failure. The notice's buttons are about the rollback."""


@dataclass
class PullFollower:
    store: RecordStore[Proposal]
    author: Author
    progress: Progress
    audit: AuditLog
    chat: ThreadChat
    # A proof takes a while, and must keep no other record waiting.
    _tasks: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    async def tick(self) -> None:
        busy = {name: task for name, task in self._tasks.items() if not task.done()}
        self._tasks = busy
        for stored in await self.store.poll():
            if stored.name not in busy:
                busy[stored.name] = asyncio.create_task(self._advance(stored))

    def abandon(self) -> None:
        """The next leader goes on from what is stored."""
        for task in self._tasks.values():
            task.cancel()

    async def _advance(self, stored: Stored[Proposal]) -> None:
        async def save(changed: Proposal) -> None:
            nonlocal stored
            if changed != stored.record:
                stored = await self.store.replace(stored, changed)
            stored = await deliver(self.store, stored, self._post)

        try:
            await save(stored.record)
            before = stored.record
            if before.phase == "asked":
                await save(await Opening(self.author, self.audit, before, save).run())
            elif before.phase != "closed":
                await save(await self._step(before, datetime.now(UTC)))
            if stored.record.phase == "closed" and not stored.record.unsent:
                await self.store.delete(stored)
            elif stored.record.phase == before.phase == "open":
                age = (datetime.now(UTC) - before.since).total_seconds()
                await asyncio.sleep(min(max(age / _POLLS_PER_AGE, _SHORTEST_POLL), _LONGEST_POLL))
        except Conflict:
            return  # The record has changed, and the next tick sees that.
        except (*SERVICE_ERRORS, TimeoutError) as error:
            log.warning("cannot follow a pull request", extra={"error": str(error)})
            await asyncio.sleep(
                max(error.wait if isinstance(error, ForgeError) else 0, _AFTER_FAILURE)
            )
        except Exception:
            log.exception("cannot follow a pull request")
            await asyncio.sleep(_LONGEST_POLL)

    async def _step(self, proposal: Proposal, now: datetime) -> Proposal:
        progress, age = self.progress, now - proposal.since
        if proposal.phase == "paused":
            return await progress.while_paused(proposal, now)
        is_open = proposal.phase == "open"
        why = f"It has been open for {duration(age)}."
        try:
            changed = await (progress.while_open if is_open else progress.while_merged)(
                proposal, now
            )
            if changed.phase != "open" or age < FOLLOW_FOR:
                return changed
        except SERVICE_ERRORS as error:
            if age < (FOLLOW_FOR if is_open else DEADLINE):
                raise
            why = str(error)
        return proposal.then("closed", now, about(proposal, f"is no longer followed. {why}"))

    async def _post(self, proposal: Proposal, notice: Notice) -> None:
        rollback = await self.progress.pause_of(proposal) if notice.resume_button else None
        await self.chat.post_in_thread(proposal.click, notice, rollback)
