"""The stored incidents, and the thread states that are not stored yet."""

import asyncio
import logging
from datetime import UTC, datetime

from msgspec.structs import replace
from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay, wait_exponential

from bot.cluster.errors import ClusterError, Rejected
from bot.incidents.record import Incident
from bot.state.location import StateLocation
from bot.state.store import RecordStore, Unreadable
from diagnosis import Report

log = logging.getLogger(__name__)

# Seconds: longer than nearly any outage of a control plane.
_KEEP_TRYING = 3600
# Short, so that the record is stored soon after an outage.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0


class IncidentStore(RecordStore[Incident]):
    def __init__(self, location: StateLocation) -> None:
        super().__init__(location, "incident", Incident)
        self._unsaved: dict[str, Incident] = {}
        self._savers: dict[str, asyncio.Task[None]] = {}
        self.answering: set[str] = set()
        """The incidents whose threads this replica is writing for a command."""

    def name_for(self, channel: str, report: Report) -> str:
        return self.name(channel.removeprefix("#"), *report.subject, report.subject_uid)

    async def open(self, name: str, incident: Incident, report: Report) -> Incident:
        """Store a new incident unless a live one has its subject. Return the stored one."""

        def unless_covered(stored: Incident | None) -> Incident:
            return stored if stored and stored.covers(report, datetime.now(UTC)) else incident

        current = await self.update(name, unless_covered)
        return current.record if current else incident

    async def report_again(self, name: str) -> None:
        await self.update(
            name, lambda stored: stored and replace(stored, reported_at=datetime.now(UTC))
        )

    def is_busy(self, name: str) -> bool:
        """Whether this replica knows more about an incident than its record says."""
        return name in self._unsaved or name in self.answering

    async def save_state(self, name: str, incident: Incident) -> None:
        """Store `incident.state`. A slow write continues in the background, even without the Lease.

        A message cannot be unsent, so forgetting that it was sent would send it twice.
        """
        self._unsaved[name] = incident
        if name not in self._savers:
            self._savers[name] = asyncio.create_task(self._save(name))
        await asyncio.wait([self._savers[name]], timeout=1)

    async def saved(self, only: str | None = None) -> None:
        """Wait until one incident's state is stored, or that of all."""
        if savers := [task for name, task in self._savers.items() if only in (None, name)]:
            await asyncio.wait(savers)

    async def _save(self, name: str) -> None:
        retrying = AsyncRetrying(
            retry=retry_if_exception(_may_pass),
            wait=wait_exponential(multiplier=_FIRST_PAUSE, max=_LONGEST_PAUSE),
            stop=stop_after_delay(_KEEP_TRYING),
            reraise=True,
        )
        try:
            await retrying(self._write, name)
        except ClusterError as error:
            log.error("cannot store an incident", extra={"record": name, "error": str(error)})
        finally:
            del self._unsaved[name], self._savers[name]

    async def _write(self, name: str) -> None:
        written = None
        while written is not self._unsaved[name]:
            written = self._unsaved[name]
            await self.update(name, lambda stored: _merged(stored, self._unsaved[name]))


def _may_pass(error: BaseException) -> bool:
    """Even a 401, 403 or 404 may be temporary: a starting API server gives them."""
    return isinstance(error, ClusterError) and not isinstance(error, Rejected | Unreadable)


def _merged(stored: Incident | None, mine: Incident) -> Incident | None:
    if stored and stored.opened_at == mine.opened_at:
        return replace(stored, state=mine.state)
    superseded = stored is None or (stored.end and stored.opened_at < mine.opened_at)
    return mine if superseded else None
