"""Offers a rollback, and decides a click on it or on Resume."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from bot.cluster.errors import NotFound, Slow, Unreachable
from bot.incidents.store import Store, Stored
from bot.rollback import policy
from bot.rollback.errors import FAILURES, ArgoError, Outdated, Refusal
from bot.rollback.follower import ACT_SECONDS, Follower
from bot.rollback.manager import Plan
from bot.rollback.managers import Managers
from bot.rollback.record import Attempt, Click
from bot.rollback.ticket import Ticket
from bot.rollback.workload import (
    Undo,
    Workload,
    digest,
    restart_time,
    revisions_of_pods,
    template_digest,
)
from diagnosis import Ref, Report

log = logging.getLogger(__name__)


class Unsettled(Exception):
    """A click was stored and did not finish. The follower will finish or undo it."""


@dataclass(frozen=True)
class Offer:
    undo: Undo
    plan: Plan
    closes_at: datetime

    @property
    def ticket(self) -> Ticket:
        plan, deleted = self.plan, len(self.undo.rollback.delete_pods)
        return self._ticket(plan.changes, plan.annotation_changes, deleted, plan.policy is not None)

    def matches(self, ticket: Ticket) -> bool:
        """Whether the button with this value listed what would change now."""
        # Release 0.1.0 put less in the digest, and its buttons must keep working.
        return ticket in (self.ticket, self._ticket())

    def _ticket(self, *more: object) -> Ticket:
        workload, rollback = self.undo.workload, self.undo.rollback
        shown = [rollback.to_revision, self.plan.lock, self.plan.objects, *more]
        return Ticket(workload.ref, workload.uid, rollback.from_revision, digest(shown))


@dataclass(frozen=True)
class Desk:
    """Methods raise `Refusal`, or one of `FAILURES`, only while nothing has been changed."""

    store: Store[Attempt]
    managers: Managers
    follower: Follower
    diagnose: Callable[[Ref], Awaitable[Report]]

    async def offer(self, report: Report) -> Offer:
        policy.require_configured(self.managers.settings, report.subject.namespace)
        policy.helpful_rollback(report)
        return await self._decide(report, await self._read(report.subject, report.subject_uid))

    async def roll_back(self, ticket: Ticket, click: Click) -> None:
        policy.require_configured(self.managers.settings, ticket.workload.namespace)
        # Read before the diagnosis, and unchanged at the write: so it is what was diagnosed.
        workload = await self._read(ticket.workload, ticket.uid)
        await self._require_first(ticket)
        if not workload.observed:
            raise Refusal(f"{workload.ref} changed a moment ago. Try again.")
        try:
            report = await self.diagnose(ticket.workload)
        except NotFound:
            raise Refusal(f"{ticket.workload} has been deleted.") from None
        if report.rollback and report.rollback.from_revision != ticket.revision:
            raise Outdated(
                f"{workload.ref} has changed since this message: it is at revision "
                f"{report.rollback.from_revision}, not {ticket.revision}."
            )
        offer = await self._decide(report, workload)
        if not offer.matches(ticket):
            raise Outdated("What a rollback would change is no longer what this message listed.")
        await self._act(await self._claim(offer, click), offer)

    async def resume(self, ticket: Ticket, click: Click) -> None:
        stored = next((s for s in await self.store.list() if s.record.id == ticket.detail), None)
        aftercare = self.managers.aftercare(stored.record) if stored else None
        if not stored or not aftercare or stored.record.phase not in ("following", "paused"):
            raise Refusal("This pause has already ended.")
        await aftercare.require_fixed_source()

        def claim(latest: Attempt | None) -> Attempt:
            if not latest or latest.id != ticket.detail or latest.phase in ("resuming", "closed"):
                raise Refusal("This pause has already ended.")
            return replace(latest.then("resuming", _now()), resumed_by=click.user)

        claimed = await self.store.update(stored.name, claim)
        assert claimed
        try:
            await self._save(claimed, await self.follower.finish_resuming(claimed.record, _now()))
        except FAILURES as error:
            raise Unsettled(f"{error} I will keep trying to resume it.") from None

    async def _read(self, ref: Ref, uid: str) -> Workload:
        workload = await Workload.read(self.managers.cluster, ref, uid)
        if not workload:
            raise Refusal(f"{ref} has been deleted, or replaced by another of the same name.")
        return workload

    async def _require_first(self, ticket: Ticket) -> None:
        for stored in await self.store.list():
            earlier = stored.record
            same = (earlier.uid, earlier.from_revision) == (ticket.uid, ticket.revision)
            if same and earlier.phase != "closed":
                raise Refusal(f"{ticket.workload} is already being rolled back, or has been.")

    async def _decide(self, report: Report, workload: Workload) -> Offer:
        window = self.managers.settings.rollback_window
        rollback = policy.helpful_rollback(report)
        undo = await Undo.read(self.managers.cluster, workload, rollback)
        plan = await self.managers.plan(undo, report.manager)
        dates = [date for date in (rollback.rolled_out_at, plan.deployed_at) if date]
        return Offer(undo, plan, policy.window_closes(min(dates, default=None), window, _now()))

    async def _claim(self, offer: Offer, click: Click) -> Stored[Attempt]:
        """Store the attempt, which takes the lock."""
        plan, workload, rollback = offer.plan, offer.undo.workload, offer.undo.rollback
        cluster, namespace = self.managers.cluster, workload.ref.namespace
        attempt = Attempt(
            version=1,
            id=secrets.token_hex(8),
            click=click,
            workload=workload.ref,
            uid=workload.uid,
            from_revision=rollback.from_revision,
            to_revision=rollback.to_revision,
            bad_template=template_digest(workload.template),
            good_template=plan.good_template,
            bad_restart=restart_time(workload.template),
            good_restart=restart_time(offer.undo.template),
            stuck_pods=await revisions_of_pods(cluster, namespace, rollback.delete_pods),
            via=plan.via,
            owner=plan.owner,
            policy=plan.policy,
            lasting_fix=plan.lasting_fix,
            started_at=_now(),
            since=_now(),
        )

        def take(held: Attempt | None) -> Attempt:
            if held and held.phase != "closed":
                raise Refusal(f"A rollback of {plan.owner or workload.ref} is already under way.")
            # A finished attempt may still hold the name, with its last words unposted.
            return replace(attempt, unsent=held.unsent) if held else attempt

        claimed = await self.store.update(self.store.name(*plan.lock), take)
        assert claimed
        return claimed

    async def _act(self, stored: Stored[Attempt], offer: Offer) -> None:
        attempt, decided = stored.record, offer.undo.workload
        try:
            async with asyncio.timeout(ACT_SECONDS):
                # Another click may have come and gone between the decision and the lock.
                if (await self._read(decided.ref, decided.uid)).generation != decided.generation:
                    raise Refusal(f"{decided.ref} changed a moment ago. Try again.")
                await offer.plan.act(attempt)
        except Refusal:
            await self._save(stored, attempt.then("closed", _now()))
            raise
        except (*FAILURES, TimeoutError) as error:
            why = str(error) or "It took too long."
            if not _may_yet_land(error):
                with suppress(*FAILURES):
                    await self._save(stored, await self.follower.recover(attempt, why, _now()))
            raise Unsettled(f"{why} The thread will say how it ended.") from None
        await self._save(stored, await self.follower.begun(attempt, _now()))

    async def _save(self, claimed: Stored[Attempt], changed: Attempt) -> None:
        """Record a step that is already taken. If this fails, the follower finds out by itself."""
        before = claimed.record

        def merge(latest: Attempt | None) -> Attempt | None:
            if not latest or (latest.id, latest.phase) != (before.id, before.phase):
                return None
            # The follower may have posted older notices meanwhile.
            return replace(changed, unsent=latest.unsent + changed.unsent[len(before.unsent) :])

        try:
            await self.store.update(claimed.name, merge)
        except FAILURES as error:
            log.warning("cannot record a rollback", extra={"id": before.id, "error": str(error)})


def _may_yet_land(error: Exception) -> bool:
    """Whether a write went unanswered, so that undoing it now could be too early."""
    unanswered = isinstance(error, ArgoError) and error.status in (0, 504)
    return unanswered or isinstance(error, Slow | Unreachable | TimeoutError)


def _now() -> datetime:
    return datetime.now(UTC)
