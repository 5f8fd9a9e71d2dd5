"""The slash command, from its text to its answer."""

import logging
import time
from contextlib import suppress

from bot import metrics
from bot.cluster.cluster import Cluster
from bot.cluster.errors import ClusterError, Forbidden
from bot.errors import INTERNAL_FAILURE, DeliveryError
from bot.incidents.commands import CommandThreads
from bot.settings import Settings
from bot.slack import answer, overview, parsing, private_messages
from bot.slack.blocks import Message
from bot.slack.requester import SlackRequester
from diagnosis import WORKLOAD_KINDS, Ref, Target, TargetError, UnknownTarget, spelled
from diagnosis.wording import agree, count, listing

log = logging.getLogger(__name__)


class SlashCommand:
    def __init__(self, settings: Settings, cluster: Cluster, threads: CommandThreads) -> None:
        self._settings = settings
        self._cluster = cluster
        self._threads = threads

    async def run(self, requester: SlackRequester, text: str) -> None:
        """Answer, or else tell the person why not."""
        apology: Message | None = None
        try:
            outcome = await self._answer(requester, text)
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

    async def _answer(self, requester: SlackRequester, text: str) -> str:
        settings = self._settings
        if not settings.answers_in(requester.channel, requester.channel_name):
            refusal = "I am not allowed to answer in this channel: see WHYPENDING_CHANNELS."
            await requester.reply_privately(private_messages.problem(refusal))
            return "wrong_channel"
        match parsing.parse(text):
            case parsing.Help():
                await requester.reply_privately(private_messages.usage(settings.command))
                return "help"
            case parsing.ListStuck(namespace):
                await self._list(requester, namespace)
                return "listed"
            case target:
                await self._explain(requester, target)
                return "answered"

    async def _explain(self, requester: SlackRequester, target: Target) -> None:
        ref = await self._cluster.cache.find(target, self._cluster.visible)
        report, context = await self._cluster.diagnose(ref, "command")
        if ref.kind == "Node" and report.subject != ref:
            # A thread follows one workload, and a node may affect many.
            await requester.post(answer.head(report, context), answer.details(report, context.now))
            return
        if report.stuck:
            await self._threads.answer(requester, report, context)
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
        # A remedy that changes something is shown only together with its risk.
        inspects = all(remedy.only_inspects for remedy in report.remedies)
        replies = [] if inspects else answer.details(report, context.now)
        await requester.post(answer.head(report, context), replies)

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
        stuck = [
            r for r in await self._cluster.list_stuck(snapshot) if namespace in ("", r.namespace)
        ]
        shown = [ref for ref in stuck if visible(ref.namespace)]
        reports = [await self._cluster.diagnose_briefly(snapshot, ref, "list") for ref in shown]
        reports = [report for report in reports if report.stuck]
        omissions = []
        if hidden := len(stuck) - len(shown):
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
        command = self._settings.command
        head = overview.head(reports, context, command, namespace=namespace, down=down)
        await requester.post(head, overview.details(reports, context))
