"""The Bolt app, whose listeners serve both Socket Mode and signed HTTP."""

import asyncio
import logging
import re
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from aiohttp import web
from slack_bolt import BoltResponse
from slack_bolt.adapter.aiohttp import to_aiohttp_response
from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.listener.async_listener_start_handler import AsyncListenerStartHandler
from slack_sdk.signature import SignatureVerifier

from bot import logs
from bot.actions.buttons import tag_of
from bot.actions.clicks import ClickFailure
from bot.cluster.identity import asking
from bot.errors import DeliveryError
from bot.settings import Settings
from bot.slack import blocks, clicks, parsing, private_messages, responding, sample
from bot.slack.commands import SlashCommand
from bot.slack.delivery import Delivery
from bot.slack.member import Member
from bot.slack.overview import DETAILS
from bot.slack.people import ACKNOWLEDGE, SNOOZE_BUTTONS, tag_in
from bot.slack.pull_messages import PULL_REQUEST
from bot.slack.requester import SlackRequester, ThreadRequester
from bot.slack.rollback_messages import RESUME, RESUME_ANYWAY, ROLLBACK
from bot.slack.socket import Socket

log = logging.getLogger(__name__)

# Slack gives these in place of a private conversation's name.
_NO_NAMES = ("privategroup", "directmessage")
_MENTION = re.compile(r"<@[^<>]*>[:,]?")
_MOST_EVENTS = 1000


def _addressed_to_us(text: str) -> str:
    """Return what follows the mention, as in "hey @whypending web", or else what is before it."""
    before, *after = _MENTION.split(text)
    return " ".join(after).strip() or before


class _RunningListeners(AsyncListenerStartHandler):
    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()

    async def handle(self, request: AsyncBoltRequest, response: BoltResponse | None) -> None:
        if task := asyncio.current_task():
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)


class SlackApp:
    def __init__(self, settings: Settings, delivery: Delivery) -> None:
        self._settings = settings
        self._delivery = delivery
        self._socket: Socket | None = None
        self._running = _RunningListeners()
        self._heard: deque[str] = deque(maxlen=_MOST_EVENTS)

        # Bolt's own would call auth.test before the first ack, and fail it during a Slack outage.
        async def authorize(enterprise_id: str | None, team_id: str | None) -> AuthorizeResult:
            token = delivery.client.token
            return AuthorizeResult(enterprise_id=enterprise_id, team_id=team_id, bot_token=token)

        # Bolt warns that it will not use the token that it finds in the environment.
        quiet = logging.getLogger("slack_bolt")
        quiet.setLevel(logging.ERROR)
        self._bolt = AsyncApp(
            name="whypending",
            client=delivery.client,
            authorize=authorize,
            logger=quiet,
            request_verification_enabled=False,  # `handle` verifies, before anything is parsed
        )
        self._bolt.listener_runner.listener_start_handler = self._running

    def listen(self, commands: SlashCommand, members: Sequence[Member]) -> None:
        def requester_of(body: dict[str, Any]) -> SlackRequester:
            channel = body.get("channel") or {
                "id": body["channel_id"],
                "name": body.get("channel_name"),
            }
            name = "" if channel.get("name") in _NO_NAMES else channel.get("name") or ""
            user = body.get("user_id") or body["user"]["id"]
            return SlackRequester(self._delivery, user, channel["id"], name, body["response_url"])

        @self._bolt.command(self._settings.command)
        async def on_command(ack: AsyncAck, body: dict[str, Any]) -> None:
            await ack()
            await commands.run(requester_of(body), body.get("text", ""))

        @self._bolt.event("app_mention")
        async def on_mention(body: dict[str, Any], event: dict[str, Any]) -> None:
            # Two bots could answer each other for ever. Slack repeats an event if its ack is late.
            if event.get("bot_id") or not event.get("user") or body["event_id"] in self._heard:
                return
            self._heard.append(body["event_id"])
            thread = event.get("thread_ts") or event["ts"]
            asker = ThreadRequester(
                self._delivery, event["user"], event["channel"], "", "", None, thread
            )
            await commands.run(asker, _addressed_to_us(event.get("text", "")))

        @self._bolt.action(re.compile(f"^({'|'.join([ACKNOWLEDGE, *SNOOZE_BUTTONS])})$"))
        async def on_response(ack: AsyncAck, body: dict[str, Any]) -> None:
            await ack()
            await self._route(
                body, members, lambda member: responding.on_click(member, body), tag_in
            )

        @self._bolt.action(re.compile(rf"^{private_messages.CHOOSE}-\d+$"))
        async def on_choice(ack: AsyncAck, body: dict[str, Any], action: dict[str, Any]) -> None:
            await ack()
            requester, place = requester_of(body), body.get("message", {}) | body["container"]
            if place.get("thread_ts") and not place.get("is_ephemeral"):
                requester = ThreadRequester(**vars(requester) | {"thread_ts": place["thread_ts"]})
            with suppress(DeliveryError):
                await requester.reply_privately(
                    blocks.message(f"Looking at {action['value']}."), replace=True
                )
            await commands.run(requester, action["value"])

        @self._bolt.action(re.compile(rf"^{DETAILS}-\d+$"))
        async def on_details(ack: AsyncAck, body: dict[str, Any], action: dict[str, Any]) -> None:
            await ack()
            text, cluster = parsing.without_cluster(action["value"])
            target, _, namespace = text.strip().partition(" ")
            await commands.run(requester_of(body), asking(target, cluster), others_in=namespace)

        @self._bolt.action(ROLLBACK)
        async def on_rollback(ack: AsyncAck, body: dict[str, Any]) -> None:
            await ack()
            await self._route(body, members, lambda member: member.rollbacks.on_rollback(body))

        @self._bolt.action(re.compile(f"^({RESUME}|{RESUME_ANYWAY})$"))
        async def on_resume(ack: AsyncAck, body: dict[str, Any]) -> None:
            await ack()
            await self._route(body, members, lambda member: member.rollbacks.on_resume(body))

        @self._bolt.action(re.compile(rf"^{PULL_REQUEST}-\d+$"))
        async def on_pull_request(ack: AsyncAck, body: dict[str, Any]) -> None:
            await ack()
            await self._route(body, members, lambda member: member.pulls.on_click(body))

        @self._bolt.action(re.compile(rf"^{sample.SAMPLE}-\d+$"))
        async def on_sample(ack: AsyncAck, body: dict[str, Any]) -> None:
            await ack()
            await sample.on_click(self._delivery, body)

    async def _route(
        self,
        body: dict[str, Any],
        members: Sequence[Member],
        act: Callable[[Member], Awaitable[None]],
        read_tag: Callable[[str], str] = tag_of,
    ) -> None:
        """Give a click to the cluster that it names, which then checks it."""
        tag, click = read_tag(clicks.value_of(body)), clicks.click_of(body, self._delivery)
        member = next((each for each in members if each.cluster.id.owns(tag)), None)
        with logs.about(member.cluster.id.tag if member else tag):
            if member:
                await act(member)
                return
            which = (
                f"cluster {tag}, and I do not watch one of that name"
                if tag
                else "no cluster of mine"
            )
            refusal = (
                f"Refused. This button is for {which}. Ask again in the channel to get a new one."
            )
            log.warning("a click for an unknown cluster was refused", extra={"user": click.user})
            await clicks.tell(self._delivery, click, ClickFailure(refusal), body)

    async def handle(self, request: web.Request) -> web.Response:
        """Serve `POST /slack/events`."""
        assert self._settings.slack_signing_secret
        verifier = SignatureVerifier(self._settings.slack_signing_secret.get_secret_value())
        try:
            body = (await request.read()).decode()
            signed = verifier.is_valid_request(body, dict(request.headers))
        except (ValueError, TypeError):  # A body, timestamp or signature that is not even text.
            signed = False
        if not signed:
            return web.Response(status=401, text="The request is not signed by Slack.\n")
        incoming = AsyncBoltRequest(body=body, headers=dict(request.headers))
        return await to_aiohttp_response(await self._bolt.async_dispatch(incoming))

    async def connect(self) -> None:
        """Open the socket, if there is to be one, retrying for as long as it takes."""
        if token := self._settings.slack_app_token:
            self._socket = Socket(
                self._bolt,
                token.get_secret_value(),
                self._settings.slack_api_url,
                self._delivery.clock,
            )
            await self._socket.client.connect()  # type: ignore[no-untyped-call]
            log.info("connected to Slack in Socket Mode")

    async def drain(self) -> None:
        """Take no more from the socket, and finish what was acknowledged."""
        if self._socket:
            await self._socket.close_async()  # type: ignore[no-untyped-call]
        while self._running.tasks:
            await asyncio.wait(self._running.tasks)
