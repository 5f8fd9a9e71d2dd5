"""A command about something stuck: it opens an incident, or points to the one that is open."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from bot.cluster.context import ReportContext
from bot.cluster.errors import ClusterError, Slow
from bot.errors import DeliveryError
from bot.incidents.chat import Findings, Posted, Requester
from bot.incidents.record import Incident, ThreadState
from bot.incidents.steps import status_of
from bot.incidents.thread import IncidentServices, Thread
from diagnosis import Report

log = logging.getLogger(__name__)

# Short and renewed, so that the Lease holder soon takes over from a replica that has died.
_CLAIM = timedelta(seconds=8)
# A person is waiting, so a slow store delays the answer by no more than this.
_STORE_SECONDS = 2.5
# How long a failing chat is retried before the answer is given without a thread.
ANSWER_RETRY_SECONDS = 10.0
_UNFOLLOWED = "I could not store this incident yet. If that continues, I will not follow it."
# The claim holds even if one renewal is lost.
_RENEW_CLAIM_EVERY = _CLAIM / 3
# About as long as one post to Slack takes.
_POLL_SECONDS = 0.25


class CommandThreads:
    def __init__(self, services: IncidentServices) -> None:
        self._services = services
        self._store = services.store
        self._opening: dict[str, asyncio.Future[ThreadState]] = {}

    async def answer(self, requester: Requester, report: Report, context: ReportContext) -> None:
        name = self._store.name_for(requester.channel, report)
        if opening := self._opening.get(name):
            await self._point(requester, report, context, await asyncio.shield(opening))
            return
        opening = self._opening[name] = asyncio.get_running_loop().create_future()
        self._store.answering.add(name)
        try:
            await self._answer(name, requester, report, context, opening)
        finally:
            del self._opening[name]
            self._store.answering.discard(name)
            if not opening.done():
                opening.set_result(ThreadState())

    async def _answer(
        self,
        name: str,
        requester: Requester,
        report: Report,
        context: ReportContext,
        opening: asyncio.Future[ThreadState],
    ) -> None:
        mine = current = replace(
            Incident.about([report], requester.channel, datetime.now(UTC)),
            channel_name=requester.channel_name,
            pod=report.pod if report.target.startswith("pod/") else None,
            state=ThreadState(
                claimed_until=datetime.now(UTC) + _CLAIM, attempted_at=datetime.now(UTC)
            ),
        )
        held_by = name
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                held_by, current = await self._claim(name, mine, report)
        except (TimeoutError, ClusterError) as error:
            # The answer matters more than the record, which `save_state` tries again to store.
            log.warning("cannot store an incident", extra={"error": str(error) or "timed out"})
            if not isinstance(error, TimeoutError | Slow) and not context.caveat:
                context = context.with_caveat(_UNFOLLOWED, str(error))
        if current is mine:
            await self._open(
                Thread(self._services, name, mine, ANSWER_RETRY_SECONDS),
                requester,
                report,
                context,
                opening,
            )
            return
        self._store.answering.discard(name)
        opening.set_result(await self._once_posted(held_by, current.state))
        await self._point(requester, report, context, opening.result())

    async def _claim(self, name: str, mine: Incident, report: Report) -> tuple[str, Incident]:
        """Return the incident that has this subject in this channel: `mine`, if there was none."""
        # An alert may have been sent to the channel's name.
        alias = self._store.name_for(mine.channel_name, report)
        stored = await self._store.get(alias)
        same_channel = stored and stored.record.state.channel_id in ("", mine.channel)
        if stored and same_channel and stored.record.covers(report, mine.opened_at):
            name, current = alias, stored.record
        else:
            current = await self._store.open(name, mine, report)
        # A button that was not offered, as in a deny window, may be possible now.
        may_offer = current is not mine and report.rollback and report.rollback.helps
        if current.end or may_offer:
            await self._store.report_again(name)
        return name, current

    async def _once_posted(self, name: str, state: ThreadState) -> ThreadState:
        """Give another replica a moment to post the thread that it is opening."""
        with suppress(TimeoutError, ClusterError):
            async with asyncio.timeout(_STORE_SECONDS):
                while not state.thread_ts and (stored := await self._store.get(name)):
                    if not (state := stored.record.state).thread_ts:
                        await asyncio.sleep(_POLL_SECONDS)
        return state

    async def _open(
        self,
        thread: Thread,
        requester: Requester,
        report: Report,
        context: ReportContext,
        opening: asyncio.Future[ThreadState],
    ) -> None:
        findings = Findings([report], context, status_of([report], context.now))
        renewal = asyncio.create_task(self._keep_claim(thread))
        try:
            await thread.open(findings)
            opening.set_result(thread.incident.state)
            await thread.explain(findings)
        except DeliveryError as failure:
            renewal.cancel()
            if not opening.done():
                await self._withdraw(thread)
            # Details that failed with a temporary error are left for the Lease holder to post.
            if failure.permanent or not opening.done():
                await requester.answer_without_thread(report, context, failure)
        finally:
            renewal.cancel()
            if opening.done():
                await thread.save_state(claimed_until=None)

    async def _keep_claim(self, thread: Thread) -> None:
        while True:
            await asyncio.sleep(_RENEW_CLAIM_EVERY.total_seconds())
            await thread.save_state(claimed_until=datetime.now(UTC) + _CLAIM)

    async def _withdraw(self, thread: Thread) -> None:
        with suppress(TimeoutError, ClusterError):
            async with asyncio.timeout(_STORE_SECONDS):
                await self._store.saved(thread.name)
                stored = await self._store.get(thread.name)
                if stored and stored.record.opened_at == thread.incident.opened_at:
                    await self._store.delete(stored)

    async def _point(
        self, requester: Requester, report: Report, context: ReportContext, state: ThreadState
    ) -> None:
        if state.thread_ts:
            await requester.point_to(Posted(state.channel_id, state.thread_ts), report, context)
        else:
            await requester.answer_without_thread(report, context)
