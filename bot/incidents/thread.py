"""One incident's thread. Each method delivers first, and then records that it did."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from bot.cluster.cluster import Cluster
from bot.incidents.chat import Chat, Draft, Findings, Posted
from bot.incidents.record import Incident
from bot.incidents.steps import ENDED, facts_of, update_for
from bot.incidents.store import IncidentStore


@dataclass(frozen=True)
class IncidentServices:
    cluster: Cluster
    store: IncidentStore
    chat: Chat


class Thread:
    def __init__(
        self, services: IncidentServices, name: str, incident: Incident, retry_for: float
    ) -> None:
        self._services = services
        self._chat = services.chat
        self._retry_for = retry_for
        self.name = name
        self.incident = incident

    async def save_state(self, **changes: Any) -> None:
        self.incident = replace(self.incident, state=replace(self.incident.state, **changes))
        await self._services.store.save_state(self.name, self.incident)

    async def find(self, since: datetime) -> bool:
        """Use the first message, if an attempt that nobody recorded did post it."""
        found = await self._chat.find(self.incident.channel, self._marker, since)
        if found:
            await self.save_state(channel_id=found.channel, thread_ts=found.ts)
        return found is not None

    async def open(self, findings: Findings | None) -> None:
        """Post the first message. There are no findings if the incident has already ended."""
        draft = (
            self._chat.head(self.incident, findings) if findings else self._ending(with_cause=True)
        )
        posted = await draft.post(
            self.incident.channel, None, retry_for=self._retry_for, marker=self._marker
        )
        await self.save_state(
            channel_id=posted.channel,
            thread_ts=posted.ts,
            status=findings.status if findings else ENDED,
            status_at=datetime.now(UTC),
            end_announced=not findings,
        )

    async def explain(self, findings: Findings) -> None:
        """Post the replies that are not yet posted. The last is always posted, for its `ts`."""
        details = await self._chat.details(self.incident, findings)
        offered_at = None if self.incident.storm else datetime.now(UTC)
        replies, last = details.replies, ""
        for number in range(min(self.incident.state.pages, max(0, len(replies) - 1)), len(replies)):
            last = await self._reply(replies[number])
            if number + 1 < len(replies):
                await self.save_state(pages=number + 1)
        await self.save_state(
            causes=tuple(fact.key for fact in facts_of(self.incident, findings.reports)),
            pages=0,
            update=None,
            button_ts=last if details.has_button else "",
            offered_at=offered_at,
            failed_offers=int(details.offer_failed),
        )

    async def offer_again(self, findings: Findings) -> None:
        """Add the button if it can now be offered, or replace it with the reason if it is not."""
        offer = await self._chat.offer(findings.reports[0])
        offered_at = max(datetime.now(UTC), self.incident.reported_at or findings.context.now)
        state = self.incident.state
        if offer.failed:  # A button that is there stays: a click checks everything again.
            await self.save_state(offered_at=offered_at, failed_offers=state.failed_offers + 1)
            return
        ts = state.button_ts
        if offer.message and ts:
            await self._edit(ts, offer.message)
            ts = ts if offer.has_button else ""
        elif offer.message and offer.has_button:
            ts = await self._reply(offer.message)
        await self.save_state(button_ts=ts, offered_at=offered_at, failed_offers=0)

    async def refresh(self, findings: Findings) -> None:
        """Bring the first message up to date, and plan a reply if something important is new."""
        state = self.incident.state
        await self._edit(state.thread_ts, self._chat.head(self.incident, findings))
        latest = update_for(facts_of(self.incident, findings.reports), state.causes or ())
        owed = {"update": latest, "causes": None} if latest else {}
        await self.save_state(status=findings.status, status_at=datetime.now(UTC), **owed)

    async def remove_button(self) -> None:
        replacement = self._chat.button_removed(ended=self.incident.end is not None)
        await self._edit(self.incident.state.button_ts, replacement)
        await self.save_state(button_ts="")

    async def show_end(self) -> None:
        await self._edit(self.incident.state.thread_ts, self._ending(with_cause=True))
        await self.save_state(status=ENDED)

    async def announce_end(self) -> None:
        await self._reply(self._ending(with_cause=False))
        await self.save_state(end_announced=True)

    @property
    def _marker(self) -> str:
        return f"{self.name}@{self.incident.opened_at.timestamp()}"

    def _ending(self, *, with_cause: bool) -> Draft:
        return self._chat.ending(self.incident, self._services.cluster.name, with_cause=with_cause)

    async def _reply(self, draft: Draft) -> str:
        state = self.incident.state
        return (await draft.post(state.channel_id, state.thread_ts, retry_for=self._retry_for)).ts

    async def _edit(self, ts: str, draft: Draft) -> None:
        await draft.replace(Posted(self.incident.state.channel_id, ts), retry_for=self._retry_for)
