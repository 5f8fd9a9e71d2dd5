"""The buttons on a first message, and `--snooze`."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from bot.cluster.cluster import Cluster
from bot.cluster.identity import ClusterId, asking
from bot.errors import DeliveryError, Refused
from bot.incidents.chat import Posted
from bot.incidents.snoozes import Scope, Snooze
from bot.kube.errors import ClusterError
from bot.settings import Settings
from bot.slack import blocks, choosing, clicks, parsing, people, private_messages
from bot.slack.answer import in_cluster
from bot.slack.blocks import Message, code, mention
from bot.slack.member import Member
from bot.slack.requester import SlackRequester
from diagnosis import BadTarget, TargetError, nodes_meant, subject_of

_STILL_TOLD = "You will still hear if something comes to serve nothing, and when a thread ends."


async def on_click(member: Member, body: dict[str, Any]) -> None:
    click, action = clicks.click_of(body, member.delivery), body["actions"][0]["action_id"]
    thread = Posted(click.channel, click.thread)
    try:
        if action == people.ACKNOWLEDGE:
            await member.responses.take(thread, click.user)
        else:
            await member.responses.snooze_thread(thread, click.user, people.SNOOZE_BUTTONS[action])
    except (Refused, ClusterError) as error:
        # The person is looking at the channel, and not at the thread.
        refusal = blocks.message(f"⚠️ Nothing has changed. {error}")
        with suppress(DeliveryError):
            await member.delivery.respond(body["response_url"], refusal)


class SnoozeCommand:
    def __init__(self, settings: Settings, members: dict[Cluster, Member]) -> None:
        self._settings, self._members = settings, members

    async def run(
        self, requester: SlackRequester, clusters: Sequence[Cluster], asked: parsing.SetSnooze
    ) -> None:
        """Raises `Refused`."""
        if not asked.target:
            await self._snooze_this_thread(requester, clusters, asked.span)
            return
        try:
            cluster, scope = await self._find(clusters, asked)
        except TargetError as error:
            # A choice must snooze its workload, and not explain it.
            command, prefix = self._settings.command, asked.prefix
            apology = private_messages.no_such_target(error, command, requester.tag, prefix)
            raise choosing.Undecided(apology) from None
        requester.about(member := self._members[cluster])
        snooze = await member.responses.snooze(scope, requester.user, asked.span)
        if not snooze:
            nothing = f"There is no snooze for {people.what_is(scope)}."
            await requester.reply_privately(await self.listing(clusters, nothing))
            return
        notice = snooze_notice(snooze, cluster.id, self._settings.command)
        await requester.post(notice, [])
        platform = (self._settings.channel or "").removeprefix("#")
        if scope.is_of_nodes and platform not in ("", requester.channel, requester.channel_name):
            # It quiets every team's threads, so it must not be a secret.
            with suppress(DeliveryError):
                await member.delivery.post(self._settings.channel or "", notice)

    async def listing(self, clusters: Sequence[Cluster], first: str = "") -> Message:
        """`first` is mrkdwn."""
        lines = [
            people.snoozed(each, in_cluster(cluster.id.tag))
            for cluster in clusters
            for each in await self._members[cluster].responses.snoozes.active()
            if not each.scope.workload or cluster.visible(each.scope.workload.namespace)
        ]
        how = f"To snooze, type {code(f'{self._settings.command} --snooze 2h shop/web')}."
        lines = [first or ("" if lines else "Nothing is snoozed."), *lines, how]
        return blocks.paginate("Snoozes", blocks.sections("\n".join(filter(None, lines))))[0]

    async def _snooze_this_thread(
        self, requester: SlackRequester, clusters: Sequence[Cluster], span: timedelta
    ) -> None:
        thread = Posted(requester.channel, requester.thread_ts)
        for cluster in clusters if requester.thread_ts else ():
            member = self._members[cluster]
            if await member.responses.thread_at(thread):
                requester.about(member)
                snooze = await member.responses.snooze_thread(thread, requester.user, span)
                await requester.post(snooze_notice(snooze, cluster.id, self._settings.command), [])
                return
        raise BadTarget("--snooze needs a workload, node/NAME or a label selector after the time.")

    async def _find(
        self, clusters: Sequence[Cluster], asked: parsing.SetSnooze
    ) -> tuple[Cluster, Scope]:
        target = asked.target
        assert target
        if not asked.span:
            # What it was for may be gone, as nodes are after an upgrade.
            meant = [
                (cluster, each.scope)
                for cluster in clusters
                for each in await self._members[cluster].responses.snoozes.active()
                if parsing.nodes_or_target(str(each.scope)) == target
            ]
            if len(meant) == 1:
                return meant[0]
        if isinstance(target, str):
            cluster = choosing.find_nodes(clusters, [target], f"{asked.prefix} {target}")
            names = nodes_meant(target, await cluster.snapshot())
            is_selector = parsing.is_selector(target)
            return cluster, Scope(selector=target) if is_selector else Scope(nodes=tuple(names))
        cluster, ref = await choosing.find_target(
            clusters, target, self._settings.command, asked.prefix
        )
        if ref.kind == "Node":
            return cluster, Scope(nodes=(ref.name,))
        snapshot = cluster.cache.snapshot
        return cluster, Scope(workload=subject_of(snapshot, ref) if snapshot.lookup(ref) else ref)


def snooze_notice(snooze: Snooze, cluster: ClusterId, command: str) -> Message:
    scope, place = snooze.scope, in_cluster(cluster.name)
    if snooze.until <= snooze.at:
        ended = f"🔔 {mention(snooze.user)} ended the snooze of {people.what_is(scope)}{place}."
        return blocks.message("A snooze has ended.", blocks.sections(ended), names_cluster=True)
    undo = code(f"{command} {asking(f'--snooze 0 {scope}', cluster.tag)}")
    body = blocks.sections(f"{people.snoozed(snooze, place)} {_STILL_TOLD}")
    body += blocks.context(f"To end it sooner: {undo}" if str(scope) else "")
    return blocks.message(f"🔕 Snoozed: {str(scope) or 'this thread'}", body, names_cluster=True)
