"""Opens incidents for stuck workloads: one for each, or one for a whole storm."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

from bot.incidents.record import MOST_SUBJECTS, Incident, Subject
from bot.incidents.store import IncidentStore
from bot.incidents.storms import is_growing, split_storm
from bot.state.store import Stored, Unreadable
from diagnosis import Ref, Report

Opening = Literal["opened", "storm", "failed"]


class IncidentOpener:
    def __init__(self, store: IncidentStore, retry_now: Callable[[str], None]) -> None:
        """`retry_now` is told the name of each incident that is reported again."""
        self._store = store
        self._retry_now = retry_now

    async def open(
        self, channel: str, reports: list[Report], at: datetime, here: list[Stored[Incident]]
    ) -> dict[Ref, Opening]:
        """`here` holds the channel's incidents. Return the outcome of each workload not in one."""
        now = datetime.now(UTC)
        known = {s: i for i in here if i.record.is_live(now) for s in i.record.subjects}
        new: dict[Ref, Report] = {}
        relapsed = set()
        for report in reports:
            if stored := known.get(Subject.of(report)):
                self._retry_now(stored.name)
                if stored.record.end:
                    relapsed.add(stored.name)
            else:
                new.setdefault(report.subject, report)
        for name in relapsed:
            await self._store.report_again(name)
        storm, alone = split_storm(list(new.values()), [stored.record for stored in here], now)
        await self._add_to_storm(storm, channel, at, here)
        opened = {report.subject: await self._open_one(report, channel, at) for report in alone}
        return opened | {report.subject: "storm" for report in storm}

    async def _open_one(self, report: Report, channel: str, at: datetime) -> Opening:
        name = self._store.name_for(channel, report)
        try:
            await self._store.open(name, Incident.about([report], channel, at), report)
        except Unreadable:
            return "failed"
        return "opened"

    async def _add_to_storm(
        self, reports: list[Report], channel: str, now: datetime, here: list[Stored[Incident]]
    ) -> None:
        for stored in here:
            room = MOST_SUBJECTS - len(stored.record.subjects)
            if reports and room and is_growing(stored.record, now):
                joining, reports = Incident.about(reports[:room], channel, now), reports[room:]
                await self._store.update(stored.name, joining.added_to)
        for start in range(0, len(reports), MOST_SUBJECTS):
            storm = Incident.about(reports[start : start + MOST_SUBJECTS], channel, now)
            name = self._store.name(channel, now.isoformat(), *storm.subject)
            await self._store.update(name, storm.added_to)
