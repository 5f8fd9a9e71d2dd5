"""Socket Mode, with a new address for every attempt to connect."""

import time
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.socket_mode.aiohttp import SocketModeClient

# Pings show a dead socket, and commands are lost until it is replaced. The SDK also waits this
# long after a failed handshake.
_PING_SECONDS = 5


class _Client(SocketModeClient):
    """Slack's address works once and not for long, and the SDK would try a refused one for ever."""

    _address: str | None = None
    _issued_at = 0.0

    @property  # type: ignore[override]
    def wss_uri(self) -> str | None:
        return self._address if time.monotonic() - self._issued_at < _PING_SECONDS else None

    @wss_uri.setter
    def wss_uri(self, address: str | None) -> None:
        self._address, self._issued_at = address, time.monotonic()


class Socket(AsyncSocketModeHandler):
    def __init__(self, app: AsyncApp, token: str, api_url: str) -> None:
        self.app, self.app_token = app, token
        self.client = _Client(token, app.logger, app.client, ping_interval=_PING_SECONDS)
        # The SDK's own choice ignores NO_PROXY.
        api = urlsplit(api_url)
        self.client.proxy = (
            None if proxy_bypass(api.hostname or "") else getproxies().get(api.scheme)
        )
        self.client.socket_mode_request_listeners.append(self.handle)  # type: ignore[arg-type]
