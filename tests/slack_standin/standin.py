"""The stand-in's server. It runs in a thread of its own, so tests drive it without `await`."""

import asyncio
import hashlib
import hmac
import json
import threading
import time
import uuid
from concurrent.futures import Future
from dataclasses import dataclass, field
from urllib.parse import urlencode

import httpx
from aiohttp import WSMsgType, web

from tests.slack_standin.messages import Refusal, Sent, validate, validate_blocks
from tests.slack_standin.workspace import Workspace

BOT_TOKEN = "xoxb-stand-in"
APP_TOKEN = "xapp-stand-in"
SIGNING_SECRET = "stand-in-signing-secret"
# Slack allows 3 s, which a busy machine can miss. A test of acks reads `ack_seconds`.
ACK_SECONDS = 30
# Refusals that only a fault in the bot can cause.
FAULTS = {"invalid_blocks", "msg_blocks_too_long", "msg_too_long", "no_text", "unknown_method"}
FAULTS |= {"thread_not_found", "used_url"}


@dataclass
class Interaction:
    """One command or click, and what that person alone was told."""

    origin: Sent | None = None
    channel: str = ""
    user: str = ""
    responses: list[Sent] = field(default_factory=list)
    status: int = 200
    ack_seconds: float = 0.0
    started: float = field(default_factory=time.monotonic)

    @property
    def text(self):
        return "\n".join(response.text for response in self.responses)


@dataclass
class Failure:
    method: str
    error: str
    status: int
    times: float
    retry_after: int
    taken: bool


class Slack(Workspace):
    """Use as a context manager. Leaving it fails if the bot sent anything malformed."""

    # Seconds before each call has its effect.
    delay = 0.0

    def __init__(self):
        super().__init__()
        self.calls = []
        """(time, method, arguments) of every Web API call, failed ones too."""
        self.faults = []
        self.sockets = []
        self.throttled = 0
        self.held = 0
        self.bad_tickets = 0
        """How many of the next socket addresses will be refused."""
        self._tickets = set()
        self._failures = []
        self._hold = None
        self._interactions = {}
        self._acks = {}
        self._turn = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._http = httpx.Client(trust_env=False, timeout=ACK_SECONDS)

    def __enter__(self):
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, error_type, *_):
        self.recover()
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._http.close()
        assert error_type or not self.faults, self.faults

    def fail(
        self,
        method="*",
        error="internal_error",
        *,
        status=200,
        times=None,
        retry_after=1,
        taken=False,
    ):
        """Fail a method, or all, `times` times or until `recover`. Status 429 throttles.

        With `taken`, the call has its effect all the same.
        """
        error = "ratelimited" if status == 429 else error
        self._failures.append(
            Failure(method, error, status, times or float("inf"), retry_after, taken)
        )

    def hold_posts(self, *, accepted):
        """Leave posts unanswered until `recover`, either shown in the channel or lost."""
        self._hold = "accepted" if accepted else "lost"

    def recover(self):
        self._failures, self._hold = [], None

    def refresh_sockets(self):
        """Ask every Socket Mode client to reconnect, as Slack does every few hours."""
        for socket in list(self.sockets):
            self._run(socket.send_json({"type": "disconnect", "reason": "refresh_requested"}))

    def command(self, text, *, channel="C1", user="U1", name="/whypending", via=None, **signing):
        """Send a slash command over Socket Mode, or signed to the bot whose URL is `via`."""
        interaction = Interaction()
        channel_name = next((n for n, id_ in self.names.items() if id_ == channel), "general")
        payload = self._common(interaction) | {
            "command": name, "text": text, "user_id": user, "user_name": "ada", "team_id": "T1",
            "team_domain": "lab", "channel_id": channel, "channel_name": channel_name,
        }  # fmt: skip
        return self._send(interaction, "slash_commands", payload, payload, via, signing)

    def click(self, message, action_id, *, user="U1", value=None, via=None, **signing):
        """Press a button on a message. Pass a `copy.copy` to press one that has since gone."""
        interaction = Interaction(origin=message, user=user)
        button = message.button(action_id)
        assert button, f"no {action_id} button in: {message.text}"
        action = {"type": "button", "action_id": action_id, "block_id": "b1"}
        action |= {"value": value or button["value"], "action_ts": f"{time.time():.6f}"}
        thread = {"thread_ts": message.thread_ts} if message.thread_ts else {}
        payload = self._common(interaction) | {
            "type": "block_actions", "user": {"id": user, "username": "ada", "team_id": "T1"},
            "team": {"id": "T1"}, "channel": {"id": message.channel, "name": "general"},
            "container": {
                "type": "message", "message_ts": message.ts, "channel_id": message.channel,
                "is_ephemeral": message.ephemeral, **thread,
            },
            "actions": [action],
        }  # fmt: skip
        if not message.ephemeral:
            payload["message"] = {"ts": message.ts, "blocks": message.body["blocks"], **thread}
        form = {"payload": json.dumps(payload)}
        return self._send(interaction, "interactive", payload, form, via, signing)

    def mention(self, text, head, *, user="U1", via=None, event_id=None, **more):
        """Type `@whypending TEXT` in the thread of this message."""
        event = {
            "type": "app_mention", "user": user, "text": f"<@UBOT> {text}", "channel": head.channel,
            "ts": f"{time.time():.6f}", "thread_ts": head.ts, **more,
        }  # fmt: skip
        payload = {
            "type": "event_callback", "team_id": "T1", "api_app_id": "A1", "event": event,
            "event_id": event_id or uuid.uuid4().hex,
        }  # fmt: skip
        return self._send(Interaction(channel=head.channel), "events_api", payload, None, via, {})

    def verify_url(self, url):
        """Return the answer to the challenge that Slack sends when the address is saved."""
        body = json.dumps({"type": "url_verification", "challenge": "echo-me", "token": "x"})
        return self._post_signed(url, body).text

    def _common(self, interaction):
        key = uuid.uuid4().hex
        self._interactions[key] = interaction
        return {"response_url": f"{self.url}/respond/{key}", "trigger_id": key, "api_app_id": "A1"}

    def _send(self, interaction, kind, payload, form, via, signing):
        interaction.channel = (
            interaction.channel or payload.get("channel_id") or payload["channel"]["id"]
        )
        if via:
            response = self._post_signed(
                via, urlencode(form) if form else json.dumps(payload), **signing
            )
            interaction.status = response.status_code
            is_json = response.is_success and response.content
            ack = response.json() if is_json else None
        else:
            envelope = {"type": kind, "envelope_id": uuid.uuid4().hex, "payload": payload}
            acked = self._acks[envelope["envelope_id"]] = Future()
            self._turn += 1
            socket = self.sockets[self._turn % len(self.sockets)]
            self._run(socket.send_json(envelope | {"accepts_response_payload": True}))
            ack = acked.result(ACK_SECONDS)
        interaction.ack_seconds = time.monotonic() - interaction.started
        if ack:
            self._show(interaction, ack)
        return interaction

    def _post_signed(self, url, body, secret=SIGNING_SECRET, age=0):
        stamp = str(int(time.time() - age))
        digest = hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), hashlib.sha256)
        headers = {
            "Content-Type": f"application/{'json' if body[0] == '{' else 'x-www-form-urlencoded'}",
            "X-Slack-Request-Timestamp": stamp,
            "X-Slack-Signature": f"v0={digest.hexdigest()}",
        }
        return self._http.post(f"{url}/slack/events", content=body, headers=headers)

    def _show(self, interaction, body):
        validate(body)
        ephemeral = body.get("response_type", "ephemeral") == "ephemeral"
        interaction.responses.append(Sent(body, interaction.channel, ephemeral=ephemeral))
        if interaction.origin and body.get("replace_original", True):
            interaction.origin.body = body

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        app = web.Application()
        app.router.add_route("*", "/api/{method}", self._api)
        app.router.add_post("/respond/{key}", self._respond)
        app.router.add_get("/socket", self._socket)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.api_url = f"{self.url}/api/"

    async def _stop(self):
        for socket in list(self.sockets):
            await socket.close()
        await self._runner.cleanup()

    def _whisper(self, user, sent):
        clicks = [
            each
            for each in self._interactions.values()
            if each.origin and (each.user, each.origin.thread_ts) == (user, sent.thread_ts)
        ]
        unanswered = [each for each in clicks if not each.responses]
        (unanswered or clicks)[-1].responses.append(sent)
        return {"message_ts": f"{time.time():.6f}"}

    def _scripted(self, method, args=None):
        for failure in self._failures:
            if failure.times and failure.method in ("*", method):
                failure.times -= 1
                if failure.taken:
                    self._dispatch(method, args)
                return _error(failure.error, failure.status, failure.retry_after)
        return None

    def _refused(self, refusal, status=200):
        if refusal.error in FAULTS:
            self.faults.append(str(refusal))
        return _error(refusal.error, status)

    async def _api(self, request):
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        args = {**request.query, **(await request.json() if is_json else await request.post())}
        self.calls.append((time.monotonic(), method, args))
        await asyncio.sleep(self.delay)
        if method == "blocks.validate":  # It needs no token.
            failure = self._scripted(method)
            return _validated(args) if failure is None else failure
        opening = method == "apps.connections.open"
        if request.headers.get("Authorization") != f"Bearer {APP_TOKEN if opening else BOT_TOKEN}":
            return _error("invalid_auth")
        if (failure := self._scripted(method, args)) is not None:
            return failure
        if opening:
            ticket = uuid.uuid4().hex
            if self.bad_tickets:
                self.bad_tickets -= 1
            else:
                self._tickets.add(ticket)
            return web.json_response({"ok": True, "url": f"ws{self.url[4:]}/socket?t={ticket}"})
        if self._throttled(method, args):
            self.throttled += 1
            return _error("ratelimited", 429)
        hold = self._hold if method == "chat.postMessage" else None
        try:
            result = {} if hold == "lost" else self._dispatch(method, args)
        except Refusal as refusal:
            return self._refused(refusal)
        if hold:
            self.held += 1
            while self._hold:
                await asyncio.sleep(0.05)
            return _error("request_timeout", 504)
        scopes = {"X-OAuth-Scopes": ",".join(sorted(self.scopes))}
        return web.json_response({"ok": True, **result}, headers=scopes)

    async def _respond(self, request):
        if (failure := self._scripted("response_url")) is not None:
            return failure
        interaction = self._interactions[request.match_info["key"]]
        try:
            if time.monotonic() - interaction.started > 30 * 60:
                raise Refusal("expired_url")
            if len(interaction.responses) >= 5:
                raise Refusal("used_url")
            self._show(interaction, await request.json())
        except Refusal as refusal:
            return self._refused(refusal, 404)
        return web.Response(text="ok")

    async def _socket(self, request):
        if request.query.get("t") not in self._tickets:
            raise web.HTTPForbidden
        self._tickets.remove(request.query["t"])
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        if len(self.sockets) == 10:
            await socket.send_json({"type": "disconnect", "reason": "too_many_websockets"})
            return socket
        await socket.send_json({"type": "hello", "num_connections": len(self.sockets) + 1})
        self.sockets.append(socket)
        try:
            async for frame in socket:
                if frame.type == WSMsgType.TEXT:
                    ack = frame.json()
                    self._acks.pop(ack["envelope_id"]).set_result(ack.get("payload"))
        finally:
            self.sockets.remove(socket)
        return socket


def _validated(args):
    """Of its three arguments, only `blocks` is played. A refusal here is an answer, not a fault."""
    try:
        validate_blocks(json.loads(args["blocks"]))
    except (KeyError, ValueError):
        return _error("invalid_arguments")
    except Refusal as refusal:
        fault = {"code": "failed_constraint", "message": refusal.detail, "pointer": refusal.pointer}
        return web.json_response({"ok": False, "error": refusal.error, "errors": [fault]})
    return web.json_response({"ok": True})


def _error(error, status=200, retry_after=1):
    if status >= 500:
        return web.Response(status=status, text="<html>Server Error</html>")
    headers = {"Retry-After": str(retry_after)} if status == 429 else {}
    return web.json_response({"ok": False, "error": error}, status=status, headers=headers)
