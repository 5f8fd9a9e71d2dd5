"""A command about something stuck: it opens an incident, or points to the one that is open."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from bot.cluster.errors import ClusterError, Slow
from bot.incidents.record import Incident, Told
from bot.incidents.steps import status_of
from bot.incidents.thread import Account, Services, Thread
from bot.slack import answer
from bot.slack.answer import Occasion
from bot.slack.asker import PATIENCE, Asker
from bot.slack.delivery import DeliveryError
from diagnosis import Report

log = logging.getLogger(__name__)

# Short and renewed, so that the Lease holder soon takes over from a replica that has died.
_CLAIM = timedelta(seconds=8)
_STORE_PATIENCE = 2.5
_UNINVITED = "/invite me to this channel, and I can answer in a thread and follow the incident."
_UNFOLLOWED = "I could not store this incident yet. If that goes on, I will not follow it."


class Asked:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._ledger = services.ledger
        self._opening: dict[str, asyncio.Future[Told]] = {}

    async def answer(self, asker: Asker, report: Report, occasion: Occasion) -> None:
        name = self._ledger.name_for(asker.channel, report)
        if opening := self._opening.get(name):
            await self._point(asker, report, occasion, await asyncio.shield(opening))
            return
        opening = self._opening[name] = asyncio.get_running_loop().create_future()
        self._ledger.answering.add(name)
        try:
            await self._answer(name, asker, report, occasion, opening)
        finally:
            del self._opening[name]
            self._ledger.answering.discard(name)
            if not opening.done():
                opening.set_result(Told())

    async def _answer(
        self,
        name: str,
        asker: Asker,
        report: Report,
        occasion: Occasion,
        opening: asyncio.Future[Told],
    ) -> None:
        mine = stands = replace(
            Incident.about([report], asker.channel, datetime.now(UTC)),
            channel_name=asker.channel_name,
            pod=report.pod if report.target.startswith("pod/") else None,
            told=Told(claimed_until=datetime.now(UTC) + _CLAIM, attempted_at=datetime.now(UTC)),
        )
        held_by = name
        try:
            async with asyncio.timeout(_STORE_PATIENCE):
                held_by, stands = await self._claim(name, mine, report)
        except (TimeoutError, ClusterError) as error:
            # The answer matters more than the record, which the first note tries again to store.
            log.warning("cannot store an incident", extra={"error": str(error) or "timed out"})
            if not isinstance(error, TimeoutError | Slow) and not occasion.caveat:
                occasion = occasion.with_caveat(_UNFOLLOWED, str(error))
        if stands is mine:
            await self._open(
                Thread(self._services, name, mine, PATIENCE), asker, report, occasion, opening
            )
            return
        self._ledger.answering.discard(name)
        opening.set_result(await self._once_posted(held_by, stands.told))
        await self._point(asker, report, occasion, opening.result())

    async def _claim(self, name: str, mine: Incident, report: Report) -> tuple[str, Incident]:
        """Return the incident that has this subject in this channel: `mine`, if there was none."""
        # An alert may have been sent to the channel's name.
        alias = self._ledger.name_for(mine.channel_name, report)
        stored = await self._ledger.get(alias)
        same_channel = stored and stored.record.told.channel_id in ("", mine.channel)
        if stored and same_channel and stored.record.covers(report, mine.opened_at):
            name, stands = alias, stored.record
        else:
            stands = await self._ledger.open(name, mine, report)
        # A button that was withheld, as in a deny window, may be on offer by now.
        may_offer = stands is not mine and report.rollback and report.rollback.helps
        if stands.end or may_offer:
            await self._ledger.report_again(name)
        return name, stands

    async def _once_posted(self, name: str, told: Told) -> Told:
        """Give another replica a moment to post the thread that it is opening."""
        with suppress(TimeoutError, ClusterError):
            async with asyncio.timeout(_STORE_PATIENCE):
                while not told.thread_ts and (stored := await self._ledger.get(name)):
                    if not (told := stored.record.told).thread_ts:
                        await asyncio.sleep(0.25)
        return told

    async def _open(
        self,
        thread: Thread,
        asker: Asker,
        report: Report,
        occasion: Occasion,
        opening: asyncio.Future[Told],
    ) -> None:
        account = Account([report], occasion, status_of([report], occasion.now))
        renewal = asyncio.create_task(self._keep_claim(thread))
        try:
            await thread.open(account)
            opening.set_result(thread.incident.told)
            await thread.explain(account)
        except DeliveryError as failure:
            renewal.cancel()
            if not opening.done():
                await self._withdraw(thread)
            # Details that only failed for now are left for the Lease holder to post.
            if failure.permanent or not opening.done():
                if failure.error == "not_in_channel":
                    occasion = occasion.with_caveat(_UNINVITED)
                await self._respond(asker, report, occasion)
        finally:
            renewal.cancel()
            if opening.done():
                await thread.note(claimed_until=None)

    async def _keep_claim(self, thread: Thread) -> None:
        while True:
            await asyncio.sleep(_CLAIM.total_seconds() / 3)
            await thread.note(claimed_until=datetime.now(UTC) + _CLAIM)

    async def _withdraw(self, thread: Thread) -> None:
        with suppress(TimeoutError, ClusterError):
            async with asyncio.timeout(_STORE_PATIENCE):
                await self._ledger.saved(thread.name)
                stored = await self._ledger.get(thread.name)
                if stored and stored.record.opened_at == thread.incident.opened_at:
                    await self._ledger.delete(stored)

    async def _point(self, asker: Asker, report: Report, occasion: Occasion, told: Told) -> None:
        if not told.thread_ts:
            await self._respond(asker, report, occasion)
            return
        link = self._services.delivery.link(told.channel_id, told.thread_ts)
        await asker.whisper(answer.head(report, occasion, f"Details are in <{link}|its thread>."))

    async def _respond(self, asker: Asker, report: Report, occasion: Occasion) -> None:
        offer = await self._services.rollbacks.offer(report, threaded=False)
        details = answer.details(report, occasion.now, after=offer.blocks)
        await asker.respond(answer.head(report, occasion), details)
