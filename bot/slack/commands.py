"""The slash command, from its text to its answer."""

import logging
import time
from contextlib import suppress

from bot import metrics
from bot.cluster.errors import ClusterError, Forbidden
from bot.incidents.asked import Asked
from bot.incidents.thread import Services
from bot.slack import answer, asides, overview, typed
from bot.slack.asker import Asker
from bot.slack.blocks import Message
from bot.slack.delivery import DeliveryError
from diagnosis import WORKLOAD_KINDS, Ref, Target, TargetError, UnknownTarget, spelled
from diagnosis.wording import agree, count, listing

log = logging.getLogger(__name__)


class Commands:
    def __init__(self, services: Services) -> None:
        self._settings = services.settings
        self._diagnoser = services.diagnoser
        self._asked = Asked(services)

    async def run(self, asker: Asker, text: str) -> None:
        """Answer, or else tell the asker why not."""
        apology: Message | None = None
        try:
            outcome = await self._answer(asker, text)
        except TargetError as error:
            outcome, apology = "no_target", asides.no_such_target(error, self._settings.command)
        except ClusterError as error:
            outcome, apology = "cluster_error", asides.problem(str(error))
        except DeliveryError as failure:
            outcome, apology = "undelivered", asides.problem(f"Slack failed: {failure.error}.")
        except Exception:
            log.exception("a command failed")
            outcome, apology = "bug", asides.problem("I failed on this. The reason is in my log.")
        if apology:
            with suppress(DeliveryError):
                await asker.whisper(apology)
        seconds = time.monotonic() - asker.asked_at
        metrics.COMMANDS.labels(outcome).inc()
        metrics.COMMAND_SECONDS.observe(seconds)
        # Not the text: people paste all sorts of things.
        who = {"user": asker.user, "channel": asker.channel}
        log.info("command handled", extra=who | {"outcome": outcome, "seconds": round(seconds, 3)})

    async def _answer(self, asker: Asker, text: str) -> str:
        settings = self._settings
        if not settings.answers_in(asker.channel, asker.channel_name):
            refusal = "I am not allowed to answer in this channel: see WHYPENDING_CHANNELS."
            await asker.whisper(asides.problem(refusal))
            return "wrong_channel"
        match typed.parse(text):
            case typed.Help():
                await asker.whisper(asides.usage(settings.command))
                return "help"
            case typed.ListStuck(namespace):
                await self._list(asker, namespace)
                return "listed"
            case target:
                await self._explain(asker, target)
                return "answered"

    async def _explain(self, asker: Asker, target: Target) -> None:
        ref = await self._diagnoser.cache.find(target, self._settings.visible)
        report, occasion = await self._diagnoser.current(ref, "command")
        if report.stuck:
            await self._asked.answer(asker, report, occasion)
            return
        if ref != report.subject:
            # People ask about an old pod when it is the new one that is stuck.
            whole = await self._diagnoser.brief(
                self._diagnoser.cache.snapshot, report.subject, "list"
            )
            if whole.stuck:
                ask = f"{self._settings.command} {spelled(whole.subject)}"
                state = f"Its {whole.subject.kind} has {whole.health.headline}."
                occasion = occasion.with_caveat(state, f"Ask: {ask}")
        await asker.post(answer.head(report, occasion), [])

    async def _list(self, asker: Asker, namespace: str) -> None:
        visible = self._settings.visible
        if namespace and not visible(namespace):
            raise UnknownTarget(f"Namespace {namespace} is not one that may be asked about.")
        snapshot = await self._diagnoser.snapshot()
        if "Pod" in snapshot.unread:
            raise Forbidden(f"I cannot list pods: {snapshot.unread['Pod']}.")
        known = "Namespace" in snapshot.unread or snapshot.lookup(Ref("Namespace", "", namespace))
        if namespace and not known:
            raise UnknownTarget(f"There is no namespace {namespace}.")
        stuck = [r for r in await self._diagnoser.stuck(snapshot) if namespace in ("", r.namespace)]
        shown = [ref for ref in stuck if visible(ref.namespace)]
        reports = [await self._diagnoser.brief(snapshot, ref, "list") for ref in shown]
        reports = [report for report in reports if report.stuck]
        omissions = []
        if hidden := len(stuck) - len(shown):
            are = agree(hidden, "is", "are")
            omissions.append(
                f"{count(hidden, 'workload')} {are} stuck in namespaces hidden from me."
            )
        if unread := [kind for kind in WORKLOAD_KINDS if kind in snapshot.unread]:
            omissions.append(f"I could not read {listing(unread, len(unread))} objects.")
        occasion = self._diagnoser.occasion().with_caveat(*omissions)
        head = overview.head(reports, occasion, self._settings.command, namespace=namespace)
        await asker.post(head, overview.details(reports, occasion))
