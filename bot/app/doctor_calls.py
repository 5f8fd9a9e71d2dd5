"""How `doctor` asks Slack. Unlike `Delivery`, it wants the first answer, with any token or none."""

import asyncio

import aiohttp
import msgspec
from msgspec import Struct
from pydantic import SecretStr

from bot.slack.error_codes import THROTTLED

# Seconds. A person is waiting.
PATIENCE = 10
LATER = "Run doctor again in a minute."


class Fault(Struct):
    pointer: str = ""
    message: str = ""


class Reply(Struct):
    """The fields that `doctor` reads, of any method."""

    ok: bool
    error: str = ""
    errors: list[Fault] = []
    user: str = ""
    team: str = ""
    users: list[str] = []
    # From a header. Empty where Slack does not say.
    scopes: frozenset[str] = frozenset()


class Silent(Exception):
    """Slack did not answer."""


class NotSlack(Silent):
    """The answer is not one of Slack's: a proxy's error page, perhaps."""


class Throttled(Exception):
    """Slack asks for a longer wait than is left."""


class SlackCalls:
    """All its calls together wait for rate limits no longer than `PATIENCE`."""

    def __init__(self, session: aiohttp.ClientSession, api_url: str) -> None:
        self.session, self._api_url = session, api_url
        self._patience = PATIENCE

    async def call(self, method: str, token: SecretStr | None = None, **form: str) -> Reply:
        url = f"{self._api_url}/{method}"
        headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
        while True:
            try:
                async with self.session.post(url, data=form, headers=headers) as response:
                    body = await response.read()
            except (aiohttp.ClientError, TimeoutError):
                raise Silent("Slack did not answer") from None
            if response.status != 429:
                reply = _reply_in(body, response)
                if reply.error not in THROTTLED:
                    return reply
            await self._wait(response.headers.get("Retry-After", ""))

    async def _wait(self, asked: str) -> None:
        seconds = max(int(asked), 1) if asked.isdecimal() else 1
        if seconds > self._patience:
            raise Throttled("Slack's rate limit was reached")
        self._patience -= seconds
        await asyncio.sleep(seconds)


def _reply_in(body: bytes, response: aiohttp.ClientResponse) -> Reply:
    try:
        reply = msgspec.json.decode(body, type=Reply)
    except msgspec.DecodeError:
        raise NotSlack(f"the answer was HTTP {response.status}, and not Slack's JSON") from None
    reply.scopes = frozenset(response.headers.get("X-OAuth-Scopes", "").replace(",", " ").split())
    return reply
