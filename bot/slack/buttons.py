"""The `rollback` and `resume` listeners, and rollback as incidents see it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from slack_bolt.async_app import AsyncAck, AsyncApp

from bot.actions.audit import audit
from bot.actions.buttons import ButtonValue
from bot.actions.rollback import policy
from bot.actions.rollback.follower import RollbackFollower
from bot.actions.rollback.planner import Planner
from bot.actions.rollback.record import Attempt, Click, Notice
from bot.actions.rollback.service import RollbackService, Unfinished
from bot.cluster.client import ApiClient
from bot.cluster.cluster import Cluster
from bot.errors import SERVICE_ERRORS, Outdated, Refused
from bot.gitops.argocd.api import ArgoCD
from bot.incidents.rollbacks import Offered
from bot.settings import Settings
from bot.slack import blocks, rollback_messages
from bot.slack.delivery import Delivery, DeliveryError
from bot.state.store import RecordStore
from diagnosis import Ref, Report

log = logging.getLogger(__name__)

# The thread is waiting for the offer.
OFFER_SECONDS = 8
# With rollback turned off, records can only be left over from before.
_IDLE_WHEN_OFF = timedelta(seconds=30)
_FAILED = "I failed on this. The reason is in my log."
_ALTERED = "This button is not one that I made, or my token has changed since. Ask again."


class SlackRollbacks:
    def __init__(
        self,
        settings: Settings,
        api: ApiClient,
        delivery: Delivery,
        cluster: Cluster,
        namespace: str,
    ) -> None:
        self._settings, self._api, self._delivery = settings, api, delivery
        # Every replica has this secret, so any of them can check a button.
        self._key = settings.slack_bot_token.get_secret_value()
        store = RecordStore(api, namespace, "rollback", Attempt)
        planner = Planner(settings, api, ArgoCD.from_settings(settings))
        self.follower = RollbackFollower(store, planner, self._announce)
        self._service = RollbackService(store, planner, self.follower, cluster.fresh)
        self._idle_until = datetime.now(UTC)

    async def offer(self, report: Report, *, threaded: bool) -> Offered:
        if not report.stuck:
            return Offered([])
        try:
            return await self._offer(report, threaded=threaded)
        except Exception:  # The answer must be posted, whatever happens to its button.
            log.exception("cannot offer a rollback")
            return Offered(rollback_messages.no_button(_FAILED))

    async def _offer(self, report: Report, *, threaded: bool) -> Offered:
        try:
            async with asyncio.timeout(OFFER_SECONDS):
                offered = await self._service.offer(report)
        except Refused as refusal:
            return Offered(rollback_messages.no_button(str(refusal), refusal.command))
        except (*SERVICE_ERRORS, TimeoutError) as error:
            why = str(error) or "The cluster or Argo CD took too long."
            reason = f"I could not check that it is safe. {why}"
            return Offered(rollback_messages.no_button(reason), failed=True)
        if not threaded:
            return Offered(
                rollback_messages.no_button("Ask in a channel that I am in, to get one.")
            )
        return Offered(rollback_messages.offer(offered, offered.button.signed(self._key)))

    async def tick(self) -> None:
        now = datetime.now(UTC)
        if now < self._idle_until:
            return
        if not await self.follower.tick(now) and not policy.is_enabled(self._settings):
            self._idle_until = now + _IDLE_WHEN_OFF

    async def holds(self, subject: Ref) -> bool:
        return await self.follower.holds(subject)

    async def on_rollback(self, ack: AsyncAck, body: dict[str, Any]) -> None:
        await ack()
        await self._handle(body, "Rollback", self._service.roll_back)

    async def on_resume(self, ack: AsyncAck, body: dict[str, Any]) -> None:
        await ack()
        await self._handle(body, "Resume", self._service.resume)

    async def _handle(
        self,
        body: dict[str, Any],
        action: str,
        act: Callable[[ButtonValue, Click], Awaitable[None]],
    ) -> None:
        place = body.get("message", {}) | body["container"]
        thread = place.get("thread_ts") or place["message_ts"]
        click = Click(body["user"]["id"], body["channel"]["id"], thread)
        value = body["actions"][0].get("value", "")
        ticket = ButtonValue.parse(value)
        genuine = ticket and ticket.is_genuine(value, self._key)
        # A forged value must not make the bot write in a namespace where it has no business.
        if ticket and not (
            genuine or self._settings.rollback_allowed_in(ticket.workload.namespace)
        ):
            ticket = None
        try:
            if not (ticket and genuine):
                raise Refused(_ALTERED)
            await self._require_allowed(click.user)
            await act(ticket, click)
            return
        except Unfinished as error:
            answer = rollback_messages.refusal(f"{action} did not finish. {error}")
            log.warning("a click did not finish", extra={"user": click.user, "error": str(error)})
        except (Refused, *SERVICE_ERRORS) as error:
            command = error.command if isinstance(error, Refused) else ""
            answer = rollback_messages.refusal(f"{action} refused. {error}", command)
            await self._audit_refusal(ticket, click.user, f"{action}Refused", str(error))
            if ticket and isinstance(error, Outdated):
                await self._renew(ticket.workload, click.channel, place["message_ts"])
        except Exception:
            log.exception("a click failed", extra={"user": click.user})
            answer = rollback_messages.refusal(f"{action} did not finish. {_FAILED}")
        with suppress(DeliveryError):
            await self._delivery.respond(body["response_url"], answer)

    async def _require_allowed(self, user: str) -> None:
        if user in self._settings.rollback_users:
            return
        reason = "You are not one of the users, or in one of the groups, allowed to roll back."
        for group in self._settings.rollback_groups:
            try:
                members = await self._delivery.call("usergroups.users.list", usergroup=group)
            except DeliveryError as failure:
                reason = f"I could not check that you are allowed: Slack said {failure.error}."
            else:
                if user in members.get("users", ()):
                    return
        raise Refused(reason)

    async def _audit_refusal(
        self, ticket: ButtonValue | None, user: str, reason: str, why: str
    ) -> None:
        if ticket:
            await audit(self._api, ticket.workload, ticket.uid, user, reason, why)
        else:
            log.info("rollback audit", extra={"user": user, "reason": reason, "detail": why})

    async def _renew(self, workload: Ref, channel: str, ts: str) -> None:
        """Replace an outdated button with what can be offered now."""
        with suppress(DeliveryError, *SERVICE_ERRORS):
            current = await self.offer(await self._service.diagnose(workload), threaded=True)
            if current.blocks and not current.failed:
                message = blocks.message("Rollback", current.blocks)
                await self._delivery.update(channel, ts, message, patience=0)

    async def _announce(self, attempt: Attempt, said: Notice) -> bool:
        ticket = ButtonValue(attempt.workload, attempt.uid, attempt.from_revision, attempt.id)
        message = rollback_messages.notice(attempt, said, ticket.signed(self._key))
        try:
            await self._delivery.post(
                attempt.click.channel, message, attempt.click.thread, patience=5
            )
        except DeliveryError as failure:
            return failure.permanent
        return True


def install(
    app: AsyncApp,
    *,
    settings: Settings,
    api: ApiClient,
    delivery: Delivery,
    cluster: Cluster,
    namespace: str,
) -> SlackRollbacks:
    rollbacks = SlackRollbacks(settings, api, delivery, cluster, namespace)
    app.action("rollback")(rollbacks.on_rollback)
    app.action("resume")(rollbacks.on_resume)
    return rollbacks
