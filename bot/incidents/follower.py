"""The Lease holder's loop over the incidents."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from bot import metrics
from bot.cluster.errors import ClusterError, Conflict, NotFound
from bot.errors import DeliveryError, MessageGone
from bot.incidents.chat import Findings
from bot.incidents.findings import findings_for
from bot.incidents.members import closed, regrouped, reopened
from bot.incidents.observer import Observer
from bot.incidents.opener import IncidentOpener
from bot.incidents.record import Incident
from bot.incidents.steps import BOOKKEEPING, EDITS, ENDED, Observation, Step, next_step, strangers
from bot.incidents.thread import IncidentServices, Thread
from bot.state.store import Stored
from diagnosis import Ref, Report

log = logging.getLogger(__name__)

# Every tick lists all the records. Past this many, those that have ended are removed early.
_MANY_RECORDS = 500
# An incident's news waits for its edit, so only a few edits may wait for Slack at a time.
_MOST_EDITS = 4
# After this many seconds without a change, incidents are looked at less often.
_QUIET_AFTER, _REST_SECONDS = 20.0, 5.0
# For a temporary failure: short, so that the thread is current soon after an outage.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 5.0
# For a failure that only a person can fix, such as not_in_channel.
_FIRST_REFUSAL_BACKOFF, _LONGEST_REFUSAL_BACKOFF = 15.0, 120.0


@dataclass(frozen=True)
class _Backoff:
    seconds: float = 0.0
    until: float = 0.0


class IncidentFollower:
    def __init__(
        self, services: IncidentServices, observer: Observer, keep: Callable[[Ref], Awaitable[bool]]
    ) -> None:
        """`keep` says whether a workload's incident is still needed, although it has ended."""
        self._keep = keep
        self._services = services
        self._store, self._tag = services.store, services.cluster.id.tag
        self._observer = observer
        self.opener = IncidentOpener(services.store, self._retry_now)
        self._working: dict[str, asyncio.Task[None]] = {}
        self._editing: set[str] = set()
        self._backoff: dict[str, _Backoff] = {}
        self._draining = False
        self._versions: list[str] = []
        self._busy_at = self._round_at = 0.0

    async def tick(self) -> None:
        """Start a task for each incident, so that none delays another."""
        # The message that has been out of date for longest gets the next edit.
        listed = sorted(
            await self._store.poll(), key=lambda s: s.record.state.status_at or s.record.opened_at
        )
        incidents = {stored.name: stored for stored in listed}
        self._observer.begin_round(incidents)
        metrics.OPEN_INCIDENTS.labels(self._tag).set(
            sum(not stored.record.end for stored in listed)
        )
        self._backoff = {name: b for name, b in self._backoff.items() if name in incidents}
        self._working = {name: task for name, task in self._working.items() if not task.done()}
        if self._may_rest(listed):
            return
        for name, stored in incidents.items():
            if not (self._draining or name in self._working or self._store.is_busy(name)):
                self._working[name] = asyncio.create_task(self._follow(stored))
        told = [stored for stored in listed if stored.record.state.status == ENDED]
        told = [s for s in told if s.record.end and s.record.state.end_announced]
        for stored in told[: max(len(listed) - _MANY_RECORDS, 0)]:
            await self._forget(stored)

    def _may_rest(self, listed: list[Stored[Incident]]) -> bool:
        """While neither the cluster nor a record changes, only long timers are still running."""
        now, versions = time.monotonic(), [stored.resource_version for stored in listed]
        if versions != self._versions or self._backoff:
            self._versions, self._busy_at = versions, now
        quiet = now - max(self._busy_at, self._observer.changed_at) > _QUIET_AFTER
        if quiet and now - self._round_at < _REST_SECONDS:
            return True
        self._round_at = now
        return False

    def _retry_now(self, name: str) -> None:
        """Try an incident's failed delivery again now."""
        if name in self._backoff and self._backoff[name].seconds >= _FIRST_REFUSAL_BACKOFF:
            del self._backoff[name]

    def abandon(self) -> None:
        """Stop at once: another replica may be about to take over."""
        metrics.OPEN_INCIDENTS.labels(self._tag).set(0)
        self._observer.stop()
        for task in self._working.values():
            task.cancel()

    async def drain(self) -> None:
        self._draining = True
        if self._working:
            await asyncio.wait(self._working.values())

    async def _follow(self, listed: Stored[Incident]) -> None:
        name = listed.name
        try:
            observed = await self._observer.look(name, listed.record)
            step = self._next(listed, observed)
            while step and not self._store.is_busy(name):
                # The list may be older than what the last task here did.
                stored = await self._store.get(name)
                if not stored:
                    return
                observed = await self._observer.look(name, stored.record)
                if not (step := self._next(stored, observed)) or not await self._take_step(
                    step, stored, observed
                ):
                    return
                log.info("incident advanced", extra=_fields(stored) | {"step": step.name.lower()})
        except (Conflict, NotFound):
            pass  # The record or the workload has just changed, and the next tick will see how.
        except DeliveryError as failure:
            self._back_off(name, permanent=failure.permanent, at_least=failure.wait)
        except ClusterError as error:
            log.warning("cannot follow an incident", extra=_fields(listed) | {"error": str(error)})
            self._back_off(name, permanent=False)
        except Exception:
            log.exception("cannot follow an incident", extra=_fields(listed))
            self._back_off(name, permanent=True)
        finally:
            self._editing.discard(name)

    def _next(self, stored: Stored[Incident], observed: Observation) -> Step | None:
        step = next_step(stored.record, observed, datetime.now(UTC))
        if step in BOOKKEEPING:
            return step
        if time.monotonic() < self._backoff.get(stored.name, _Backoff()).until:
            return None
        if step in EDITS:
            if stored.name not in self._editing and len(self._editing) >= _MOST_EDITS:
                return None
            self._editing.add(stored.name)
        return step

    def _back_off(self, name: str, *, permanent: bool, at_least: float = 0) -> None:
        doubled = 2 * self._backoff.get(name, _Backoff()).seconds
        if permanent:
            seconds = min(max(doubled, _FIRST_REFUSAL_BACKOFF), _LONGEST_REFUSAL_BACKOFF)
        else:
            seconds = min(max(doubled, _FIRST_BACKOFF), _LONGEST_BACKOFF)
        self._backoff[name] = _Backoff(seconds, time.monotonic() + max(seconds, at_least))

    async def _take_step(self, step: Step, stored: Stored[Incident], observed: Observation) -> bool:
        """Take one step, and return whether another may follow at once."""
        if step is Step.FORGET:
            await self._forget(stored)
            return False
        if step in BOOKKEEPING:
            await self._store.replace(stored, await self._changed(step, stored.record, observed))
            return True
        # One attempt at each delivery: a retry starts from a new look at the cluster.
        thread = Thread(self._services, stored.name, stored.record, retry_for=0)
        try:
            sent = await self._send(step, thread, stored, observed)
        except MessageGone:
            log.warning("a thread was deleted, so it is posted again", extra=_fields(stored))
            await thread.start_over()
            return False
        self._backoff.pop(stored.name, None)
        return sent

    async def _changed(self, step: Step, incident: Incident, observed: Observation) -> Incident:
        now = datetime.now(UTC)
        if step is Step.HAND_OVER:
            moved = {incident.thread_channel: observed.moved}
            await self.opener.open(moved, "moved", now, quiet=incident.quiet)
            return replace(
                incident, gone=incident.gone.union(r.subject_uid for r in observed.moved)
            )
        if step is Step.CLOSE:
            return closed(incident, observed.reports, observed.over_at or now)
        if step is Step.REOPEN:
            return await self._relapse(incident, observed.stuck, now)
        return regrouped(incident, observed.stuck, observed.cleared, now)

    async def _relapse(
        self, incident: Incident, stuck: Sequence[Report], now: datetime
    ) -> Incident:
        """Another workload may have opened a new thread for the culprit meanwhile."""
        for stored in await self._store.list():
            if stored.record.is_in(incident.thread_channel) and stored.record.welcomes(stuck[0]):
                await self._store.update(stored.name, lambda new: new and new.joined_by(stuck, now))
                return replace(incident, superseded=True)
        return reopened(incident, stuck, now)

    async def _send(
        self, step: Step, thread: Thread, stored: Stored[Incident], observed: Observation
    ) -> bool:
        incident, services = stored.record, self._services
        match step:
            case Step.REMOVE_BUTTON:
                await thread.remove_button()
            case Step.SHOW_END:
                await thread.show_end()
            case Step.ANNOUNCE_END:
                await thread.announce_end()
            case Step.INTRODUCE:
                await thread.introduce(*strangers(incident, observed.teams))
            case Step.OPEN_THREAD if incident.end:
                await self._open(thread, stored, None)
            case _:
                findings = await findings_for(
                    services.cluster, incident, observed.stuck, routed=services.routed
                )
                if not all(report.stuck or report.down for report in findings.examples):
                    return False  # The cache is about to catch up with the recovery.
                await self._tell(step, thread, stored, findings)
        return True

    async def _tell(
        self, step: Step, thread: Thread, stored: Stored[Incident], findings: Findings
    ) -> None:
        if step is Step.REFRESH:
            await thread.refresh(findings)
        elif step is Step.OFFER_AGAIN:
            await thread.offer_again(findings)
        else:
            if step is Step.OPEN_THREAD:
                await self._open(thread, stored, findings)
            await thread.explain(findings)

    async def _open(
        self, thread: Thread, stored: Stored[Incident], findings: Findings | None
    ) -> None:
        incident, now = stored.record, datetime.now(UTC)
        if incident.state.attempted_at and await thread.find():
            return
        # This write fails for all but one of any replicas that believe they hold the Lease.
        thread.incident = replace(incident, state=replace(incident.state, attempted_at=now))
        await self._store.replace(stored, thread.incident)
        await thread.open(findings)
        if incident.origin == "alert":
            waited = datetime.now(UTC) - incident.opened_at
            metrics.ALERT_SECONDS.labels(self._tag).observe(waited.total_seconds())

    async def _forget(self, stored: Stored[Incident]) -> None:
        incident = stored.record
        if incident.is_about_one and await self._keep(incident.subject):
            self._back_off(stored.name, permanent=True)
            return
        with suppress(Conflict):
            await self._store.delete(stored)


def _fields(stored: Stored[Incident]) -> dict[str, object]:
    incident = stored.record
    ref: Ref = incident.subject
    subject = "storm" if incident.storm else f"{ref.namespace}/{ref}"
    return {"record": stored.name, "subject": subject, "channel": incident.channel}
