"""Finds the stuck workloads that stored alerts are about, and has their incidents opened."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from bot.alerts.queue import AlertQueue, QueuedAlert, record_outcome
from bot.alerts.subjects import workload_of
from bot.alerts.webhook import ANYTHING
from bot.cluster.cluster import Cluster
from bot.incidents.observer import Observer
from bot.incidents.opener import IncidentOpener
from bot.incidents.record import Incident
from bot.incidents.steps import is_blocked
from bot.incidents.store import IncidentStore
from bot.state.store import Stored
from diagnosis import Ref, Report

log = logging.getLogger(__name__)

# A storm comes as many webhooks. Waiting until they stop also lets the cache catch up.
_QUIET_PERIOD = timedelta(seconds=1.5)
# Alerts that never stop coming must still get their threads.
_LONGEST_WAIT = timedelta(seconds=3)


def is_due(entries: Sequence[QueuedAlert], now: datetime) -> bool:
    ages = [abs(now - entry.received_at) for entry in entries]
    return bool(ages) and (min(ages) >= _QUIET_PERIOD or max(ages) >= _LONGEST_WAIT)


class AlertDispatcher:
    def __init__(
        self,
        cluster: Cluster,
        queue: AlertQueue,
        store: IncidentStore,
        observer: Observer,
        opener: IncidentOpener,
    ) -> None:
        self._cluster = cluster
        self._queue = queue
        self._store = store
        self._observer = observer
        self._opener = opener

    async def tick(self) -> bool:
        """Handle the alerts that are due, and return whether there were any."""
        entries = await self._queue.waiting()
        if not is_due(entries, datetime.now(UTC)):
            return False
        incidents = await self._store.list()
        outcomes: dict[QueuedAlert, str] = {}
        for channel in dict.fromkeys(entry.channel for entry in entries):
            here = [stored for stored in incidents if stored.record.is_in(channel)]
            outcomes |= await self._dispatch([e for e in entries if e.channel == channel], here)
        # Only now: after a crash before this line, they are found to be repeats.
        await self._queue.remove(outcomes)
        for entry, outcome in outcomes.items():
            subject = f"{entry.ref.namespace}/{entry.ref}"
            record_outcome(outcome, subject=subject, channel=entry.channel)
        return bool(outcomes)

    async def _dispatch(
        self, entries: list[QueuedAlert], here: list[Stored[Incident]]
    ) -> dict[QueuedAlert, str]:
        outcomes: dict[QueuedAlert, str] = {}
        stuck: list[Report] = []
        first_alert: dict[Ref, QueuedAlert] = {}
        for entry in entries:
            reliable = self._cluster.cache.reliable
            try:
                reports, otherwise = await self._stuck(entry)
            except Exception:  # One unusual workload must not block the other alerts.
                log.exception("cannot diagnose an alert's subject")
                reports, otherwise = [], "failed"
            # While the cache may be missing something, an alert waits and is not dismissed.
            if reports or reliable:
                outcomes[entry] = "repeat" if reports else otherwise
            stuck += reports
            for report in reports:
                first_alert.setdefault(report.subject, entry)
        channel, received = entries[0].channel, min(entry.received_at for entry in entries)
        opened = await self._opener.open(channel, stuck, received, here)
        return outcomes | {first_alert[subject]: how for subject, how in opened.items()}

    async def _stuck(self, entry: QueuedAlert) -> tuple[list[Report], str]:
        """Return the stuck workloads that an alert is about, and the reason if there are none."""
        cluster, visible = self._cluster, self._cluster.visible
        snapshot, ref = cluster.cache.snapshot, entry.ref
        if ref.kind == ANYTHING:
            stuck = await cluster.list_stuck(snapshot)
            refs = [r for r in stuck if visible(r.namespace) and ref.namespace in ("", r.namespace)]
            reports = await self._observer.reports(snapshot, refs)
            return list(filter(is_blocked, reports)), "not_stuck"
        subject = await cluster.workers.in_background(lambda: workload_of(snapshot, ref))
        if not subject:
            return [], "not_found"
        if not visible(subject.namespace):
            return [], "namespace_not_allowed"
        (report,) = await self._observer.reports(snapshot, [subject])
        return [report] if report.stuck else [], "not_stuck"
