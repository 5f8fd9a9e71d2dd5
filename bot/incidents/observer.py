"""Watches incidents' subjects in the cache, diagnosing no more often than it must."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from bot.cluster.cluster import Cluster
from bot.incidents.record import LONGEST_SUMMARY, End, Incident, Subject
from bot.incidents.steps import Observation, is_blocked, status_of
from diagnosis import TARGET_KINDS, Ref, Report, Snapshot, adapter_for, pods_of

# The more subjects there are, the longer each diagnosis is reused, so the total work is bounded.
_REUSE_AT_LEAST = 1.5
_REUSE_PER_SUBJECT = 0.1
# Kept past its reuse, since the number of diagnoses that are kept sets how long each is reused.
_KEEP_FACTOR = 2


@dataclass(frozen=True)
class _Diagnosed:
    report: Report
    at: float
    outline: object


class Observer:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._diagnosed: dict[Ref, _Diagnosed] = {}
        self._observed: dict[str, Observation] = {}
        self._diagnosing = asyncio.Lock()

    def keep_only(self, incidents: Collection[str]) -> None:
        self._observed = {
            name: observed for name, observed in self._observed.items() if name in incidents
        }
        recent = time.monotonic() - _KEEP_FACTOR * self._reuse_for()
        self._diagnosed = {ref: d for ref, d in self._diagnosed.items() if d.at > recent}

    async def reports(self, snapshot: Snapshot, refs: list[Ref]) -> list[Report]:
        """Diagnose cheaply, reusing a recent diagnosis where a subject's pods look the same."""
        outlines = await self._cluster.workers.in_background(
            lambda: [_outline(snapshot, ref) for ref in refs]
        )
        return [await self._report(snapshot, *each) for each in zip(refs, outlines, strict=True)]

    async def _report(self, snapshot: Snapshot, ref: Ref, outline: object) -> Report:
        # One at a time, so that a subject's incidents in several channels share a diagnosis.
        async with self._diagnosing:
            known = self._diagnosed.get(ref)
            recent = known and time.monotonic() - known.at < self._reuse_for()
            if not (known and recent and known.outline == outline):
                report = await self._cluster.diagnose_briefly(snapshot, ref)
                known = self._diagnosed[ref] = _Diagnosed(report, time.monotonic(), outline)
            return known.report

    async def look(self, name: str, incident: Incident) -> Observation:
        cache = self._cluster.cache
        snapshot, now = cache.snapshot, datetime.now(UTC)
        watched = incident.subjects if incident.is_live(now) else ()
        reports = await self.reports(snapshot, [s.ref for s in watched if _exists(snapshot, s)])
        # Pods that run and crash do not end an incident, but neither do they open it again.
        stuck = [r for r in reports if r.stuck or (r.down and not incident.end)]
        now = datetime.now(UTC)
        status, before = status_of(stuck, now), self._observed.get(name)
        since = before.since if before and before.status == status else now
        blocked_since = (before and before.blocked_since) or now
        # If a kind could not be read, a missing object may still exist.
        blind = any(kind in snapshot.unread for kind in {"Pod", *(s.ref.kind for s in watched)})
        observed = self._observed[name] = Observation(
            stuck=stuck,
            end=None if stuck else _end(incident, reports, since),
            status=status,
            since=since,
            blocked_since=blocked_since if any(map(is_blocked, stuck)) else None,
            stale=not cache.reliable or blind,
        )
        return observed

    def _reuse_for(self) -> float:
        return max(_REUSE_AT_LEAST, _REUSE_PER_SUBJECT * len(self._diagnosed))


def _outline(snapshot: Snapshot, ref: Ref) -> object:
    """Summarize a subject and its pods, in far less time than a diagnosis takes."""
    subject = snapshot.lookup(ref)
    return subject and (
        subject.metadata.resource_version,
        hash(tuple(pod.metadata.resource_version for pod in pods_of(snapshot, subject))),
    )


def _exists(snapshot: Snapshot, subject: Subject) -> bool:
    found = snapshot.lookup(subject.ref)
    return found is not None and found.metadata.uid == subject.uid and not found.deleting


def _end(incident: Incident, reports: list[Report], at: datetime) -> End:
    if incident.storm:
        return End(at, "storm-over")
    if not reports:
        return End(at, "deleted")
    (report,) = reports
    kind = incident.subject.kind
    if report.stage == "finished" and (
        kind not in TARGET_KINDS or adapter_for(kind).runs_to_completion
    ):
        return End(at, "finished", report.summary[:LONGEST_SUMMARY])
    ready, wanted = report.health.ready, report.health.wanted
    if not wanted:
        return End(at, "scaled-down")
    # A pod that is no longer Pending may not be ready yet.
    return End(at, "running", f"At that moment, {ready} of {wanted} were ready." * (ready < wanted))
