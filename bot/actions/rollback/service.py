"""Offers a rollback, and decides a click on it or on Resume."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from bot.actions.buttons import ButtonValue
from bot.actions.rollback import policy
from bot.actions.rollback.follower import ACT_SECONDS, RollbackFollower
from bot.actions.rollback.plan import RollbackPlan
from bot.actions.rollback.planner import Planner
from bot.actions.rollback.record import Attempt, Click
from bot.actions.rollback.target import (
    LiveWorkload,
    RollbackTarget,
    digest,
    restart_time,
    revisions_of_pods,
    template_digest,
)
from bot.cluster.errors import NotFound, Slow, Unreachable
from bot.errors import SERVICE_ERRORS, ArgoError, Outdated, Refused
from bot.state.store import RecordStore, Stored
from diagnosis import Ref, Report

log = logging.getLogger(__name__)


class Unfinished(Exception):
    """A click was stored and did not finish. The follower will finish or undo it."""


@dataclass(frozen=True)
class Offer:
    target: RollbackTarget
    plan: RollbackPlan
    closes_at: datetime

    @property
    def button(self) -> ButtonValue:
        plan, deleted = self.plan, len(self.target.rollback.delete_pods)
        return self._button(plan.changes, plan.annotation_changes, deleted, plan.policy is not None)

    def matches(self, button: ButtonValue) -> bool:
        """Whether the button with this value listed what would change now."""
        # Release 0.1.0 put less in the digest, and its buttons must keep working.
        return button in (self.button, self._button())

    def _button(self, *more: object) -> ButtonValue:
        workload, rollback = self.target.workload, self.target.rollback
        shown = [rollback.to_revision, self.plan.lock, self.plan.objects, *more]
        return ButtonValue(workload.ref, workload.uid, rollback.from_revision, digest(shown))


@dataclass(frozen=True)
class RollbackService:
    """Methods raise `Refused`, or one of `SERVICE_ERRORS`, only while nothing has been changed."""

    store: RecordStore[Attempt]
    planner: Planner
    follower: RollbackFollower
    diagnose: Callable[[Ref], Awaitable[Report]]

    async def offer(self, report: Report) -> Offer:
        policy.require_configured(self.planner.settings, report.subject.namespace)
        policy.helpful_rollback(report)
        return await self._decide(report, await self._read(report.subject, report.subject_uid))

    async def roll_back(self, button: ButtonValue, click: Click) -> None:
        policy.require_configured(self.planner.settings, button.workload.namespace)
        # Read before the diagnosis, and unchanged at the write: so it is what was diagnosed.
        workload = await self._read(button.workload, button.uid)
        await self._require_first(button)
        if not workload.observed:
            raise Refused(f"{workload.ref} changed a moment ago. Try again.")
        try:
            report = await self.diagnose(button.workload)
        except NotFound:
            raise Refused(f"{button.workload} has been deleted.") from None
        if report.rollback and report.rollback.from_revision != button.revision:
            raise Outdated(
                f"{workload.ref} has changed since this message: it is at revision "
                f"{report.rollback.from_revision}, not {button.revision}."
            )
        offer = await self._decide(report, workload)
        if not offer.matches(button):
            raise Outdated("What a rollback would change is no longer what this message listed.")
        await self._act(await self._claim(offer, click), offer)

    async def resume(self, button: ButtonValue, click: Click) -> None:
        stored = next((s for s in await self.store.list() if s.record.id == button.detail), None)
        control = self.planner.control(stored.record) if stored else None
        if not stored or not control or stored.record.phase not in ("following", "paused"):
            raise Refused("This pause has already ended.")
        await control.require_fixed_source()

        def claim(latest: Attempt | None) -> Attempt:
            if not latest or latest.id != button.detail or latest.phase in ("resuming", "closed"):
                raise Refused("This pause has already ended.")
            return replace(latest.then("resuming", _now()), resumed_by=click.user)

        claimed = await self.store.update(stored.name, claim)
        assert claimed
        try:
            await self._save(claimed, await self.follower.finish_resuming(claimed.record, _now()))
        except SERVICE_ERRORS as error:
            raise Unfinished(f"{error} I will keep trying to resume it.") from None

    async def _read(self, ref: Ref, uid: str) -> LiveWorkload:
        workload = await LiveWorkload.read(self.planner.api, ref, uid)
        if not workload:
            raise Refused(f"{ref} has been deleted, or replaced by another of the same name.")
        return workload

    async def _require_first(self, button: ButtonValue) -> None:
        for stored in await self.store.list():
            earlier = stored.record
            same = (earlier.uid, earlier.from_revision) == (button.uid, button.revision)
            if same and earlier.phase != "closed":
                raise Refused(f"{button.workload} is already being rolled back, or has been.")

    async def _decide(self, report: Report, workload: LiveWorkload) -> Offer:
        window = self.planner.settings.rollback_window
        rollback = policy.helpful_rollback(report)
        target = await RollbackTarget.read(self.planner.api, workload, rollback)
        plan = await self.planner.plan(target, report.manager)
        dates = [date for date in (rollback.rolled_out_at, plan.deployed_at) if date]
        return Offer(target, plan, policy.window_closes(min(dates, default=None), window, _now()))

    async def _claim(self, offer: Offer, click: Click) -> Stored[Attempt]:
        """Store the attempt, which takes the lock."""
        plan, workload, rollback = offer.plan, offer.target.workload, offer.target.rollback
        api, namespace = self.planner.api, workload.ref.namespace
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
            good_restart=restart_time(offer.target.template),
            stuck_pods=await revisions_of_pods(api, namespace, rollback.delete_pods),
            via=plan.via,
            owner=plan.owner,
            policy=plan.policy,
            lasting_fix=plan.lasting_fix,
            started_at=_now(),
            since=_now(),
        )

        def take(held: Attempt | None) -> Attempt:
            if held and held.phase != "closed":
                raise Refused(f"A rollback of {plan.owner or workload.ref} is already under way.")
            # A finished attempt may still hold the name, with its last words unposted.
            return replace(attempt, unsent=held.unsent) if held else attempt

        claimed = await self.store.update(self.store.name(*plan.lock), take)
        assert claimed
        return claimed

    async def _act(self, stored: Stored[Attempt], offer: Offer) -> None:
        attempt, decided = stored.record, offer.target.workload
        try:
            async with asyncio.timeout(ACT_SECONDS):
                # Another click may have come and gone between the decision and the lock.
                if (await self._read(decided.ref, decided.uid)).generation != decided.generation:
                    raise Refused(f"{decided.ref} changed a moment ago. Try again.")
                await offer.plan.act(attempt)
        except Refused:
            await self._save(stored, attempt.then("closed", _now()))
            raise
        except (*SERVICE_ERRORS, TimeoutError) as error:
            why = str(error) or "It took too long."
            if not _may_still_apply(error):
                with suppress(*SERVICE_ERRORS):
                    await self._save(stored, await self.follower.recover(attempt, why, _now()))
            raise Unfinished(f"{why} The thread will say how it ended.") from None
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
        except SERVICE_ERRORS as error:
            log.warning("cannot record a rollback", extra={"id": before.id, "error": str(error)})


def _may_still_apply(error: Exception) -> bool:
    """Whether a write went unanswered, so that undoing it now could be too early."""
    unanswered = isinstance(error, ArgoError) and error.status in (0, 504)
    return unanswered or isinstance(error, Slow | Unreachable | TimeoutError)


def _now() -> datetime:
    return datetime.now(UTC)
