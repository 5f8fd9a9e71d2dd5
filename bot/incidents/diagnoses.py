"""Brief diagnoses from the cache, which are made again only when something may have changed."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from bot.cluster.cluster import Cluster
from bot.cluster.errors import NotFound
from bot.incidents.teams import Team, team_of
from bot.settings import Settings
from diagnosis import Ref, Report, Snapshot, awaits_next_run, pods_of, subject_of

# Time and other workloads change a diagnosis too. So it is repeated, after pauses that double.
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 120.0
# Events are not watched, so they are read again this often where the cause may be in them.
_EVENTS_EVERY = 30.0
# The more subjects there are, the longer each diagnosis lasts, so the total work is bounded.
_PAUSE_PER_SUBJECT, _PAUSE_PER_READ = 0.1, 0.5
# One that nobody has asked for in this time is dropped.
_KEPT_SECONDS = 60.0


class _Outline(NamedTuple):
    """What a subject looks like, found in far less time than a diagnosis takes."""

    versions: int
    nodes: int
    team: Team
    between_runs: bool


@dataclass(frozen=True)
class Diagnosis:
    report: Report
    outline: _Outline
    at: float
    pause: float

    @property
    def team(self) -> Team:
        return self.outline.team

    @property
    def between_runs(self) -> bool:
        return self.outline.between_runs


class Diagnoses:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster = cluster
        self._settings = settings
        self.snapshot = cluster.cache.snapshot
        self.changed_at = time.monotonic()
        self._outlines: dict[Ref, _Outline | None] = {}
        self._known: dict[Ref, Diagnosis] = {}
        self._asked: dict[Ref, float] = {}
        # So that a subject's incidents in several channels share one diagnosis.
        self._running: dict[Ref, asyncio.Task[None]] = {}

    def advance(self) -> Snapshot:
        """Take the cache's present state, for all questions until the next call."""
        if (latest := self._cluster.cache.snapshot) is not self.snapshot:
            self.snapshot, self._outlines, self.changed_at = latest, {}, time.monotonic()
        return latest

    def forget_unused(self) -> None:
        recent = time.monotonic() - _KEPT_SECONDS
        self._asked = {ref: at for ref, at in self._asked.items() if at > recent}
        self._known = {ref: each for ref, each in self._known.items() if ref in self._asked}

    def clear(self) -> None:
        """A replica that has lost the Lease must not keep an old snapshot alive."""
        self.snapshot, self._outlines, self._known = Snapshot(), {}, {}

    async def of(self, refs: Sequence[Ref]) -> dict[Ref, Diagnosis]:
        """Leave out those that do not exist. Raises whatever the engine raises."""
        snapshot, outlines = self.snapshot, self._outlines
        if missing := [ref for ref in refs if ref not in outlines]:
            outlines |= await self._cluster.in_background(
                lambda: {ref: self._outline(snapshot, ref) for ref in missing}
            )
        self._asked |= dict.fromkeys(refs, time.monotonic())
        present = {ref: outline for ref in refs if (outline := outlines[ref])}
        due = [ref for ref, outline in present.items() if self._is_due(ref, outline)]
        for ref in due:
            if ref not in self._running:
                work = self._diagnose(snapshot, ref, present[ref])
                self._running[ref] = asyncio.create_task(work)
        if due:
            await asyncio.shield(asyncio.gather(*(self._running[ref] for ref in due)))
        return {ref: self._known[ref] for ref in present if ref in self._known}

    def _is_due(self, ref: Ref, outline: _Outline) -> bool:
        known = self._known.get(ref)
        if not known or known.outline._replace(nodes=outline.nodes) != outline:
            return True
        age = time.monotonic() - known.at
        each = _PAUSE_PER_READ if _needs_events(known.report) else _PAUSE_PER_SUBJECT
        nodes_changed = known.report.stuck and known.outline.nodes != outline.nodes
        return (nodes_changed or age >= known.pause) and age >= each * len(self._known)

    async def _diagnose(self, snapshot: Snapshot, ref: Ref, outline: _Outline) -> None:
        cluster, known = self._cluster, self._known.get(ref)
        try:
            report = await cluster.diagnose_briefly(snapshot, ref)
            if _needs_events(report):
                # Without its events, it would seem to have another culprit.
                report = known.report if known and known.report.stage == report.stage else report
                with suppress(NotFound):
                    read, context = await cluster.diagnose(ref, "poll")
                    report = report if context.caveat else read
        finally:
            del self._running[ref]
        longest = _EVENTS_EVERY if _needs_events(report) else _LONGEST_PAUSE
        same = known and known.outline.versions == outline.versions
        pause = min(2 * known.pause, longest) if known and same else _FIRST_PAUSE
        self._known[ref] = Diagnosis(report, outline, time.monotonic(), pause)

    def _outline(self, snapshot: Snapshot, ref: Ref) -> _Outline | None:
        found = snapshot.lookup(ref)
        if found is None:
            return None
        parts = (found, *snapshot.members(ref), *pods_of(snapshot, found))
        subject = subject_of(snapshot, ref)
        return _Outline(
            hash(tuple((each.metadata.uid, each.metadata.resource_version) for each in parts)),
            snapshot.remember("outline of nodes", lambda: _outline_of_nodes(snapshot)),
            team_of(snapshot, subject, self._settings),
            awaits_next_run(snapshot, subject),
        )


def _outline_of_nodes(snapshot: Snapshot) -> int:
    """A node's version also changes with each heartbeat, so it is of no use here."""
    return hash(tuple((name, n.node.spec, n.unreachable) for name, n in snapshot.nodes.items()))


def _needs_events(report: Report) -> bool:
    return report.needs_events and not report.settling
