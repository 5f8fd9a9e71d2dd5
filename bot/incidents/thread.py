"""One incident's thread. Each method delivers first, and then records that it did."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from bot.diagnoser import Diagnoser
from bot.incidents.ledger import Ledger
from bot.incidents.record import Incident
from bot.incidents.rollbacks import Rollbacks
from bot.incidents.steps import ENDED, causes_of, news_in
from bot.settings import Settings
from bot.slack import answer, blocks, news, overview
from bot.slack.answer import Occasion
from bot.slack.blocks import Block, Message
from bot.slack.delivery import Delivery, DeliveryError
from diagnosis import Report

# No later attempt could edit such a message, and the incident must go on without it.
_PAST_EDITING = {"message_not_found", "cant_update_message", "edit_window_closed"}


@dataclass(frozen=True)
class Services:
    settings: Settings
    diagnoser: Diagnoser
    delivery: Delivery
    ledger: Ledger
    rollbacks: Rollbacks


@dataclass(frozen=True)
class Account:
    """What there is to tell: a full report, or a brief one for each workload of a storm."""

    reports: list[Report]
    occasion: Occasion
    status: str


class Thread:
    def __init__(self, services: Services, name: str, incident: Incident, patience: float) -> None:
        self._services = services
        self._delivery = services.delivery
        self._patience = patience
        self.name = name
        self.incident = incident

    async def note(self, **changes: Any) -> None:
        self.incident = replace(self.incident, told=replace(self.incident.told, **changes))
        await self._services.ledger.note(self.name, self.incident)

    async def find(self, since: datetime) -> bool:
        """Adopt the first message, if an attempt that nobody recorded did post it."""
        found = await self._delivery.find(self.incident.channel, self._marker, since)
        if found:
            await self.note(channel_id=found.channel, thread_ts=found.ts)
        return found is not None

    async def open(self, account: Account | None) -> None:
        """Post the first message. Without an account, the incident ended before it could be."""
        message = self._head(account) if account else self._ended(with_cause=True)
        posted = await self._delivery.post(
            self.incident.channel, message, marker=self._marker, patience=self._patience
        )
        await self.note(
            channel_id=posted.channel,
            thread_ts=posted.ts,
            status=account.status if account else ENDED,
            status_at=datetime.now(UTC),
            ending=not account,
        )

    async def explain(self, account: Account) -> None:
        told, button, offered_at, failed = self.incident.told, None, None, False
        if self.incident.storm:
            before = news.preface(told.news, "")
            pages = overview.details(account.reports, account.occasion, before=before)
        else:
            (report,) = account.reports
            offer, failed = await self._services.rollbacks.offer(report, threaded=True)
            offered_at = datetime.now(UTC)
            if blocks.has_button(offer):
                button = self._offer(offer)
            before = news.preface(told.news, report.summary)
            after = () if button else offer
            pages = answer.details(report, account.occasion.now, before=before, after=after)
        messages = [*pages, button] if button else pages
        last = ""
        for number in range(min(told.pages, max(0, len(messages) - 1)), len(messages)):
            last = await self._reply(messages[number])
            if number + 1 < len(messages):
                await self.note(pages=number + 1)
        causes = causes_of(self.incident, account.reports)
        await self.note(
            causes=causes,
            pages=0,
            news=None,
            button_ts=last if button else "",
            offered_at=offered_at,
            failed_offers=int(failed),
        )

    async def offer_again(self, account: Account) -> None:
        """Add the button if it is now on offer, or replace it with the reason if it is not."""
        offer, failed = await self._services.rollbacks.offer(account.reports[0], threaded=True)
        offered_at = max(datetime.now(UTC), self.incident.reported_at or account.occasion.now)
        told = self.incident.told
        if failed:  # A button that is there stays: a click checks everything again.
            await self.note(offered_at=offered_at, failed_offers=told.failed_offers + 1)
            return
        ts, has_button = told.button_ts, blocks.has_button(offer)
        if ts and offer:
            await self._edit(ts, self._offer(offer))
        elif has_button:
            ts = await self._reply(self._offer(offer))
        ts = ts if has_button or not offer else ""
        await self.note(button_ts=ts, offered_at=offered_at, failed_offers=0)

    async def refresh(self, account: Account) -> None:
        """Bring the first message up to date, and owe the thread a reply if there is news."""
        told = self.incident.told
        await self._edit(told.thread_ts, self._head(account))
        latest = news_in(causes_of(self.incident, account.reports), told.causes or ())
        owed = {"news": latest, "causes": None} if latest else {}
        await self.note(status=account.status, status_at=datetime.now(UTC), **owed)

    async def remove_button(self) -> None:
        replacement = news.button_removed(ended=self.incident.end is not None)
        await self._edit(self.incident.told.button_ts, replacement)
        await self.note(button_ts="")

    async def show_end(self) -> None:
        await self._edit(self.incident.told.thread_ts, self._ended(with_cause=True))
        await self.note(status=ENDED)

    async def announce_end(self) -> None:
        await self._reply(self._ended(with_cause=False))
        await self.note(ending=True)

    @property
    def _marker(self) -> str:
        return f"{self.name}@{self.incident.opened_at.timestamp()}"

    def _head(self, account: Account) -> Message:
        if not self.incident.storm:
            return answer.thread_head(account.reports[0], account.occasion)
        recovered = len(self.incident.subjects) - len(account.reports)
        command = self._services.settings.command
        return overview.head(account.reports, account.occasion, command, recovered=recovered)

    def _offer(self, offer: list[Block]) -> Message:
        return blocks.message(f"Rollback of {answer.label(self.incident.subject)}", offer)

    def _ended(self, *, with_cause: bool) -> Message:
        return news.ended(self.incident, self._services.settings.cluster, with_cause=with_cause)

    async def _reply(self, message: Message) -> str:
        told = self.incident.told
        posted = await self._delivery.post(
            told.channel_id, message, told.thread_ts, patience=self._patience
        )
        return posted.ts

    async def _edit(self, ts: str, message: Message) -> None:
        try:
            channel = self.incident.told.channel_id
            await self._delivery.update(channel, ts, message, patience=self._patience)
        except DeliveryError as failure:
            if failure.error not in _PAST_EDITING:
                raise
