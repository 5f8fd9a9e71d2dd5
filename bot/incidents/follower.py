"""The Lease holder's loop over the incidents."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from bot import metrics
from bot.cluster.errors import ClusterError, Conflict, NotFound
from bot.errors import DeliveryError
from bot.incidents.chat import Findings
from bot.incidents.observer import Observer
from bot.incidents.record import Incident
from bot.incidents.steps import Observation, Step, next_step
from bot.incidents.thread import IncidentServices, Thread
from bot.state.store import Stored
from diagnosis import Pod, Ref

log = logging.getLogger(__name__)

# Every tick lists all the records, and they fit in one page.
MOST_INCIDENTS = 500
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
        self._store = services.store
        self._observer = observer
        self._working: dict[str, asyncio.Task[None]] = {}
        self._backoff: dict[str, _Backoff] = {}
        self._draining = False

    async def tick(self) -> None:
        """Start a task for each incident, so that none delays another."""
        incidents = {stored.name: stored for stored in await self._store.list()}
        self._observer.keep_only(incidents)
        metrics.OPEN_INCIDENTS.set(sum(not stored.record.end for stored in incidents.values()))
        self._backoff = {name: b for name, b in self._backoff.items() if name in incidents}
        self._working = {name: task for name, task in self._working.items() if not task.done()}
        for name, stored in incidents.items():
            if not (self._draining or name in self._working or self._store.is_busy(name)):
                self._working[name] = asyncio.create_task(self._follow(stored))
        ended_first = sorted(
            incidents.values(), key=lambda s: (not s.record.end, s.record.opened_at)
        )
        for stored in ended_first[:-MOST_INCIDENTS]:
            log.warning("too many incidents, so one is dropped", extra=_fields(stored))
            await self._forget(stored)

    def retry_now(self, name: str) -> None:
        """Try an incident's failed delivery again now."""
        if name in self._backoff and self._backoff[name].seconds >= _FIRST_REFUSAL_BACKOFF:
            del self._backoff[name]

    def abandon(self) -> None:
        """Stop at once: another replica may be about to take over."""
        metrics.OPEN_INCIDENTS.set(0)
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
            self._back_off(name, permanent=failure.permanent)
        except ClusterError as error:
            log.warning("cannot follow an incident", extra=_fields(listed) | {"error": str(error)})
            self._back_off(name, permanent=False)
        except Exception:
            log.exception("cannot follow an incident", extra=_fields(listed))
            self._back_off(name, permanent=True)

    def _next(self, stored: Stored[Incident], observed: Observation) -> Step | None:
        step = next_step(stored.record, observed, datetime.now(UTC))
        waiting = time.monotonic() < self._backoff.get(stored.name, _Backoff()).until
        # The time of an ending is recorded even while Slack cannot be told of it.
        return None if waiting and step not in (Step.CLOSE, Step.REOPEN) else step

    def _back_off(self, name: str, *, permanent: bool) -> None:
        doubled = 2 * self._backoff.get(name, _Backoff()).seconds
        if permanent:
            seconds = min(max(doubled, _FIRST_REFUSAL_BACKOFF), _LONGEST_REFUSAL_BACKOFF)
        else:
            seconds = min(max(doubled, _FIRST_BACKOFF), _LONGEST_BACKOFF)
        self._backoff[name] = _Backoff(seconds, time.monotonic() + seconds)

    async def _take_step(self, step: Step, stored: Stored[Incident], observed: Observation) -> bool:
        """Take one step, and return whether another may follow at once."""
        incident = stored.record
        # One attempt at each delivery: a retry starts from a new look at the cluster.
        thread = Thread(self._services, stored.name, incident, retry_for=0)
        match step:
            case Step.CLOSE:
                await self._store.replace(stored, replace(incident, end=observed.end))
                return True
            case Step.REOPEN:
                await self._store.replace(stored, _reopened(incident, observed))
                return True
            case Step.FORGET:
                await self._forget(stored)
                return False
            case Step.REMOVE_BUTTON:
                await thread.remove_button()
            case Step.SHOW_END:
                await thread.show_end()
            case Step.ANNOUNCE_END:
                await thread.announce_end()
            case Step.OPEN_THREAD if incident.end:
                await self._open(thread, stored, None)
            case _:
                findings = await self._findings(incident, observed)
                if not all(report.stuck or report.down for report in findings.reports):
                    return False  # The cache is about to catch up with the recovery.
                await self._post(step, thread, stored, findings)
        self._backoff.pop(stored.name, None)
        return True

    async def _post(
        self, step: Step, thread: Thread, stored: Stored[Incident], findings: Findings
    ) -> None:
        if step is Step.OPEN_THREAD:
            await self._open(thread, stored, findings)
        elif step is Step.REFRESH:
            await thread.refresh(findings)
        elif step is Step.OFFER_AGAIN:
            await thread.offer_again(findings)
        state = thread.incident.state
        if state.causes is None and not state.button_ts:
            await thread.explain(findings)

    async def _open(
        self, thread: Thread, stored: Stored[Incident], findings: Findings | None
    ) -> None:
        incident, now = stored.record, datetime.now(UTC)
        attempted_at = incident.state.attempted_at
        if attempted_at and await thread.find(attempted_at):
            return
        # This write fails for all but one of any replicas that believe they hold the Lease.
        thread.incident = replace(incident, state=replace(incident.state, attempted_at=now))
        await self._store.replace(stored, thread.incident)
        await thread.open(findings)
        metrics.ALERT_SECONDS.observe((datetime.now(UTC) - incident.opened_at).total_seconds())

    async def _findings(self, incident: Incident, observed: Observation) -> Findings:
        cluster = self._services.cluster
        if incident.storm:
            return Findings(list(observed.stuck), cluster.context(), observed.status)
        ref = incident.subject
        pod = cluster.cache.snapshot.get(Pod, ref.namespace, incident.pod or "")
        if pod and pod.status.phase == "Pending" and not pod.deleting:
            ref = pod.ref
        report, context = await cluster.diagnose(ref, "incident")
        return Findings([report], context, observed.status)

    async def _forget(self, stored: Stored[Incident]) -> None:
        incident = stored.record
        if not incident.storm and await self._keep(incident.subject):
            self._back_off(stored.name, permanent=True)
            return
        with suppress(Conflict):
            await self._store.delete(stored)


def _reopened(incident: Incident, observed: Observation) -> Incident:
    state = incident.state
    if state.end_announced:
        state = replace(state, end_announced=False, causes=None, pages=0, update="relapse")
    since = min(report.health.since or observed.since for report in observed.stuck)
    return replace(incident, end=None, stuck_since=since, state=state)


def _fields(stored: Stored[Incident]) -> dict[str, object]:
    incident = stored.record
    ref: Ref = incident.subject
    subject = "storm" if incident.storm else f"{ref.namespace}/{ref}"
    return {"record": stored.name, "subject": subject, "channel": incident.channel}
