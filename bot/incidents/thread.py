"""One incident's thread. Each method delivers first, and then records that it did."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from bot.cluster.cluster import Cluster
from bot.incidents.record import Incident
from bot.incidents.rollbacks import Rollbacks
from bot.incidents.steps import ENDED, causes_of, update_for
from bot.incidents.store import IncidentStore
from bot.settings import Settings
from bot.slack import answer, blocks, overview, updates
from bot.slack.answer import ReportContext
from bot.slack.blocks import Block, Message
from bot.slack.delivery import Delivery, DeliveryError
from diagnosis import Report

# No later attempt could edit such a message, and the incident must go on without it.
_PAST_EDITING = {"message_not_found", "cant_update_message", "edit_window_closed"}


@dataclass(frozen=True)
class Services:
    settings: Settings
    cluster: Cluster
    delivery: Delivery
    store: IncidentStore
    rollbacks: Rollbacks


@dataclass(frozen=True)
class Findings:
    """What there is to tell: a full report, or a brief one for each workload of a storm."""

    reports: list[Report]
    context: ReportContext
    status: str


class Thread:
    def __init__(self, services: Services, name: str, incident: Incident, patience: float) -> None:
        self._services = services
        self._delivery = services.delivery
        self._patience = patience
        self.name = name
        self.incident = incident

    async def save_state(self, **changes: Any) -> None:
        self.incident = replace(self.incident, state=replace(self.incident.state, **changes))
        await self._services.store.save_state(self.name, self.incident)

    async def find(self, since: datetime) -> bool:
        """Adopt the first message, if an attempt that nobody recorded did post it."""
        found = await self._delivery.find(self.incident.channel, self._marker, since)
        if found:
            await self.save_state(channel_id=found.channel, thread_ts=found.ts)
        return found is not None

    async def open(self, findings: Findings | None) -> None:
        """Post the first message. Without an account, the incident ended before it could be."""
        message = self._head(findings) if findings else self._ended(with_cause=True)
        posted = await self._delivery.post(
            self.incident.channel, message, marker=self._marker, patience=self._patience
        )
        await self.save_state(
            channel_id=posted.channel,
            thread_ts=posted.ts,
            status=findings.status if findings else ENDED,
            status_at=datetime.now(UTC),
            end_announced=not findings,
        )

    async def explain(self, findings: Findings) -> None:
        state, button, offered_at, failed = self.incident.state, None, None, False
        if self.incident.storm:
            before = updates.preface(state.update, "")
            pages = overview.details(findings.reports, findings.context, before=before)
        else:
            (report,) = findings.reports
            offer, failed = await self._services.rollbacks.offer(report, threaded=True)
            offered_at = datetime.now(UTC)
            if blocks.has_button(offer):
                button = self._offer(offer)
            before = updates.preface(state.update, report.summary)
            after = () if button else offer
            pages = answer.details(report, findings.context.now, before=before, after=after)
        messages = [*pages, button] if button else pages
        last = ""
        for number in range(min(state.pages, max(0, len(messages) - 1)), len(messages)):
            last = await self._reply(messages[number])
            if number + 1 < len(messages):
                await self.save_state(pages=number + 1)
        causes = causes_of(self.incident, findings.reports)
        await self.save_state(
            causes=causes,
            pages=0,
            update=None,
            button_ts=last if button else "",
            offered_at=offered_at,
            failed_offers=int(failed),
        )

    async def offer_again(self, findings: Findings) -> None:
        """Add the button if it is now on offer, or replace it with the reason if it is not."""
        offer, failed = await self._services.rollbacks.offer(findings.reports[0], threaded=True)
        offered_at = max(datetime.now(UTC), self.incident.reported_at or findings.context.now)
        state = self.incident.state
        if failed:  # A button that is there stays: a click checks everything again.
            await self.save_state(offered_at=offered_at, failed_offers=state.failed_offers + 1)
            return
        ts, has_button = state.button_ts, blocks.has_button(offer)
        if ts and offer:
            await self._edit(ts, self._offer(offer))
        elif has_button:
            ts = await self._reply(self._offer(offer))
        ts = ts if has_button or not offer else ""
        await self.save_state(button_ts=ts, offered_at=offered_at, failed_offers=0)

    async def refresh(self, findings: Findings) -> None:
        """Bring the first message up to date, and owe the thread a reply if there is news."""
        state = self.incident.state
        await self._edit(state.thread_ts, self._head(findings))
        latest = update_for(causes_of(self.incident, findings.reports), state.causes or ())
        owed = {"update": latest, "causes": None} if latest else {}
        await self.save_state(status=findings.status, status_at=datetime.now(UTC), **owed)

    async def remove_button(self) -> None:
        replacement = updates.button_removed(ended=self.incident.end is not None)
        await self._edit(self.incident.state.button_ts, replacement)
        await self.save_state(button_ts="")

    async def show_end(self) -> None:
        await self._edit(self.incident.state.thread_ts, self._ended(with_cause=True))
        await self.save_state(status=ENDED)

    async def announce_end(self) -> None:
        await self._reply(self._ended(with_cause=False))
        await self.save_state(end_announced=True)

    @property
    def _marker(self) -> str:
        return f"{self.name}@{self.incident.opened_at.timestamp()}"

    def _head(self, findings: Findings) -> Message:
        if not self.incident.storm:
            return answer.thread_head(findings.reports[0], findings.context)
        recovered = len(self.incident.subjects) - len(findings.reports)
        command = self._services.settings.command
        return overview.head(findings.reports, findings.context, command, recovered=recovered)

    def _offer(self, offer: list[Block]) -> Message:
        return blocks.message(f"Rollback of {answer.label(self.incident.subject)}", offer)

    def _ended(self, *, with_cause: bool) -> Message:
        return updates.ended(self.incident, self._services.settings.cluster, with_cause=with_cause)

    async def _reply(self, message: Message) -> str:
        state = self.incident.state
        posted = await self._delivery.post(
            state.channel_id, message, state.thread_ts, patience=self._patience
        )
        return posted.ts

    async def _edit(self, ts: str, message: Message) -> None:
        try:
            channel = self.incident.state.channel_id
            await self._delivery.update(channel, ts, message, patience=self._patience)
        except DeliveryError as failure:
            if failure.error not in _PAST_EDITING:
                raise
