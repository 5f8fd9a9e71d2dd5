"""The slash command, from its text to its answer."""

import logging
import time
from contextlib import suppress

from bot import metrics
from bot.cluster.cluster import Cluster
from bot.cluster.errors import ClusterError, Forbidden
from bot.errors import INTERNAL_FAILURE, DeliveryError
from bot.incidents.commands import CommandThreads
from bot.incidents.record import is_shared
from bot.settings import Settings
from bot.slack import answer, forecast, overview, parsing, private_messages
from bot.slack.blocks import Message
from bot.slack.requester import SlackRequester
from diagnosis import (
    WORKLOAD_KINDS,
    Change,
    Ref,
    Report,
    Snapshot,
    Target,
    TargetError,
    UnknownTarget,
    spelled,
)
from diagnosis.wording import agree, count, listing

log = logging.getLogger(__name__)


class SlashCommand:
    def __init__(self, settings: Settings, cluster: Cluster, threads: CommandThreads) -> None:
        self._settings = settings
        self._cluster = cluster
        self._threads = threads

    async def run(self, requester: SlackRequester, text: str, others_in: str | None = None) -> None:
        """Answer, or else tell the person why not.

        With `others_in`, a namespace or "" for all, workloads that share the culprit are included.
        """
        apology: Message | None = None
        try:
            outcome = await self._answer(requester, text, others_in)
        except TargetError as error:
            outcome, apology = (
                "no_target",
                private_messages.no_such_target(error, self._settings.command),
            )
        except ClusterError as error:
            outcome, apology = "cluster_error", private_messages.problem(str(error))
        except DeliveryError as failure:
            outcome, apology = (
                "undelivered",
                private_messages.problem(f"Slack failed: {failure.error}."),
            )
        except Exception:
            log.exception("a command failed")
            outcome, apology = (
                "bug",
                private_messages.problem(INTERNAL_FAILURE),
            )
        if apology:
            with suppress(DeliveryError):
                await requester.reply_privately(apology)
        seconds = time.monotonic() - requester.asked_at
        metrics.COMMANDS.labels(outcome).inc()
        metrics.COMMAND_SECONDS.observe(seconds)
        # Not the text: people paste all sorts of things.
        who = {"user": requester.user, "channel": requester.channel}
        log.info("command handled", extra=who | {"outcome": outcome, "seconds": round(seconds, 3)})

    async def _answer(self, requester: SlackRequester, text: str, others_in: str | None) -> str:
        settings = self._settings
        if not settings.answers_in(requester.channel, requester.channel_name):
            refusal = (
                "I am not allowed to answer in this channel: see WHYPENDING_CHANNELS. A private"
                f" channel must be listed by its ID, and this one's is {requester.channel}."
            )
            await requester.reply_privately(private_messages.problem(refusal))
            return "wrong_channel"
        match parsing.parse(text):
            case parsing.Help():
                await requester.reply_privately(private_messages.usage(settings.command))
                return "help"
            case parsing.ListStuck(namespace):
                await self._list(requester, namespace)
                return "listed"
            case Change() as change:
                found, context = await self._cluster.forecast(change), self._cluster.context()
                await requester.post(forecast.head(found, context), forecast.details(found))
                return "forecast"
            case target:
                await self._explain(requester, target, others_in)
                return "answered"

    async def _explain(
        self, requester: SlackRequester, target: Target, others_in: str | None
    ) -> None:
        ref = await self._cluster.cache.find(target, self._cluster.visible)
        report, context = await self._cluster.diagnose(ref, "command")
        if ref.kind == "Node" and is_shared(report):
            report, context = await self._cluster.diagnose(report.subject, "command")
            others_in = ""
        elif ref.kind == "Node" and report.subject != ref:
            # Each of the workloads there has a culprit of its own, so no one thread follows them.
            await requester.post(answer.head(report, context), answer.details(report, context))
            return
        if report.stuck:
            others = []
            if others_in is not None and is_shared(report):
                stuck = await self._stuck(self._cluster.cache.snapshot, others_in)
                alike = (r for r in stuck if r.culprit == report.culprit and is_shared(r))
                others = [each for each in alike if each.subject != report.subject]
            await self._threads.answer(requester, report, context, others)
            return
        if ref != report.subject:
            # People ask about an old pod when it is the new one that is stuck.
            whole = await self._cluster.diagnose_briefly(
                self._cluster.cache.snapshot, report.subject, "list"
            )
            if whole.stuck or whole.down:
                ask = f"{self._settings.command} {spelled(whole.subject)}"
                trouble = whole.health.headline if whole.stuck else "no ready pod"
                state = f"Its {whole.subject.kind} has {trouble}."
                context = context.with_caveat(state, f"Ask: {ask}")
        replies = answer.details(report, context) if answer.has_details(report) else []
        await requester.post(answer.head(report, context), replies)

    async def _stuck(self, snapshot: Snapshot, namespace: str) -> list[Report]:
        cluster = self._cluster
        refs = [r for r in await cluster.list_stuck(snapshot) if namespace in ("", r.namespace)]
        shown = (ref for ref in refs if cluster.visible(ref.namespace))
        reports = [await cluster.diagnose_briefly(snapshot, ref, "list") for ref in shown]
        return [report for report in reports if report.stuck]

    async def _list(self, requester: SlackRequester, namespace: str) -> None:
        visible = self._cluster.visible
        if namespace and not visible(namespace):
            raise UnknownTarget(f"You cannot ask about namespace {namespace} here.")
        snapshot = await self._cluster.snapshot()
        if "Pod" in snapshot.unread:
            raise Forbidden(f"I cannot list pods: {snapshot.unread['Pod']}.")
        known = "Namespace" in snapshot.unread or snapshot.lookup(Ref("Namespace", "", namespace))
        if namespace and not known:
            raise UnknownTarget(f"There is no namespace {namespace}.")
        reports, omissions = await self._stuck(snapshot, namespace), []
        stuck = [] if namespace else await self._cluster.list_stuck(snapshot)
        if hidden := sum(not visible(ref.namespace) for ref in stuck):
            are = agree(hidden, "is", "are")
            omissions.append(
                f"{count(hidden, 'workload')} {are} stuck in namespaces hidden from me."
            )
        if unread := [kind for kind in WORKLOAD_KINDS if kind in snapshot.unread]:
            omissions.append(f"I could not read {listing(unread, len(unread))} objects.")
        context = self._cluster.context().with_caveat(*omissions)
        down = [
            r for r in await self._cluster.list_down(snapshot) if namespace in ("", r.namespace)
        ]
        head = overview.head(reports, context, namespace=namespace, down=down)
        await requester.post(head, overview.details(reports))
