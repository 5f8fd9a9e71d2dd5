"""Turns stored alerts into incidents: one for each workload, or one for a whole storm."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from bot.alerts.queue import AlertQueue, QueuedAlert, record_outcome
from bot.alerts.subjects import workload_of
from bot.alerts.webhook import ANYTHING
from bot.incidents.observer import Observer
from bot.incidents.record import MOST_SUBJECTS, Incident, Subject, report_code
from bot.incidents.steps import is_blocked
from bot.incidents.thread import Services
from bot.state.store import Stored, Unreadable
from diagnosis import Ref, Report

log = logging.getLogger(__name__)

STORM_SIZE = 10
# A storm comes as many webhooks. Waiting for a lull also lets the cache catch up with an alert.
_LULL = timedelta(seconds=1.5)
_LONGEST_WAIT = timedelta(seconds=3)
_BUILDS_OVER = timedelta(minutes=2)
_GROWS_FOR = timedelta(minutes=10)


def is_due(entries: Sequence[QueuedAlert], now: datetime) -> bool:
    ages = [abs(now - entry.received_at) for entry in entries]
    return bool(ages) and (min(ages) >= _LULL or max(ages) >= _LONGEST_WAIT)


def split_storm(
    new: list[Report], incidents: list[Incident], now: datetime
) -> tuple[list[Report], list[Report]]:
    """Return those of a channel's newly stuck workloads that are part of a storm, and the rest."""
    if len(new) >= STORM_SIZE:
        return new, []
    alike: defaultdict[str, int] = defaultdict(int)
    for report in new:
        alike[report_code(report)] += 1
    for incident in incidents:
        if _is_growing(incident, now) or (
            not incident.end and now - incident.opened_at < _BUILDS_OVER
        ):
            for code in incident.codes:
                alike[code] += STORM_SIZE if incident.storm else 1
    storm = [report for report in new if alike[report_code(report)] >= STORM_SIZE]
    return storm, [report for report in new if alike[report_code(report)] < STORM_SIZE]


def _is_growing(incident: Incident, now: datetime) -> bool:
    recent = now - (incident.grown_at or incident.opened_at) < _GROWS_FOR
    return incident.storm and not incident.end and recent


class AlertDispatcher:
    def __init__(
        self,
        services: Services,
        queue: AlertQueue,
        observer: Observer,
        retry_now: Callable[[str], None],
    ) -> None:
        self._services = services
        self._store = services.store
        self._queue = queue
        self._observer = observer
        self._retry_now = retry_now

    async def tick(self) -> bool:
        """Admit the alerts that are due, and return whether there were any."""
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
        now = datetime.now(UTC)
        known = {s: i for i in here if i.record.is_live(now) for s in i.record.subjects}
        outcomes: dict[QueuedAlert, str] = {}
        new: dict[Ref, tuple[QueuedAlert, Report]] = {}
        relapsed = set()
        cache = self._services.cluster.cache
        for entry in entries:
            reliable = cache.reliable
            try:
                reports, otherwise = await self._stuck(entry)
            except Exception:  # One odd workload must not hold up every alert behind it.
                log.exception("cannot diagnose an alert's subject")
                reports, otherwise = [], "failed"
            # An alert is never dismissed on the word of a stale cache: it waits.
            if reports or reliable:
                outcomes[entry] = "repeat" if reports else otherwise
            for report in reports:
                if stored := known.get(Subject.of(report)):
                    self._retry_now(stored.name)
                    if stored.record.end:
                        relapsed.add(stored.name)
                else:
                    new.setdefault(report.subject, (entry, report))
        for name in relapsed:
            await self._store.report_again(name)
        channel, received = entries[0].channel, min(entry.received_at for entry in entries)
        storm, alone = split_storm([r for _, r in new.values()], [s.record for s in here], now)
        await self._add_to_storm(storm, channel, received, here)
        for report in alone:
            name = self._store.name_for(channel, report)
            entry = new[report.subject][0]
            try:
                await self._store.open(name, Incident.about([report], channel, received), report)
                outcomes[entry] = "opened"
            except Unreadable:
                outcomes[entry] = "failed"
        return outcomes | {new[report.subject][0]: "storm" for report in storm}

    async def _stuck(self, entry: QueuedAlert) -> tuple[list[Report], str]:
        """Return the stuck workloads that an alert is about, and the reason if there are none."""
        cluster, visible = self._services.cluster, self._services.settings.visible
        snapshot, ref = cluster.cache.snapshot, entry.ref
        if ref.kind == ANYTHING:
            stuck = await cluster.stuck(snapshot)
            refs = [r for r in stuck if visible(r.namespace) and ref.namespace in ("", r.namespace)]
            reports = await self._observer.reports(snapshot, refs)
            return list(filter(is_blocked, reports)), "not_stuck"
        subject = await cluster.in_background(lambda: workload_of(snapshot, ref))
        if not subject:
            return [], "not_found"
        if not visible(subject.namespace):
            return [], "namespace_not_allowed"
        (report,) = await self._observer.reports(snapshot, [subject])
        return [report] if report.stuck else [], "not_stuck"

    async def _add_to_storm(
        self, reports: list[Report], channel: str, now: datetime, here: list[Stored[Incident]]
    ) -> None:
        for stored in here:
            room = MOST_SUBJECTS - len(stored.record.subjects)
            if reports and room and _is_growing(stored.record, now):
                joining, reports = Incident.about(reports[:room], channel, now), reports[room:]
                await self._store.update(stored.name, joining.added_to)
        for start in range(0, len(reports), MOST_SUBJECTS):
            storm = Incident.about(reports[start : start + MOST_SUBJECTS], channel, now)
            name = self._store.name(channel, now.isoformat(), *storm.subject)
            await self._store.update(name, storm.added_to)
