"""One HTTP request to the API server: authenticated, bounded in time, with a readable error."""

import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from kubernetes.client.rest import RESTClientObject
from urllib3 import BaseHTTPResponse, exceptions

from bot.cluster import errors
from bot.cluster.credentials import ConfigSource, login_errors

Params = Mapping[str, str | int | None]

# Enough for the watches and a burst of questions, without new TLS handshakes.
_IDLE_CONNECTIONS = 64
# The server's words go into Slack messages and one-line errors.
_LONGEST_MESSAGE = 400
# Many requests get their 401 together, and one new login serves them all.
_SECONDS_BETWEEN_LOGINS = 5
# More invalid fields would not fit on one line.
_MOST_FIELDS = 5
# urllib3 refuses a timeout of zero.
_SHORTEST_TIMEOUT = 0.01


class _StatusCause(msgspec.Struct):
    field: str = ""


class _StatusDetails(msgspec.Struct):
    name: str = ""
    causes: tuple[_StatusCause, ...] = ()


class Status(msgspec.Struct):
    """The API server's description of a failure."""

    code: int = 0
    message: str = ""
    details: _StatusDetails | None = None

    def error(self) -> errors.ClusterError:
        line = " ".join(self.message.split())[:_LONGEST_MESSAGE] or f"HTTP {self.code}"
        # Callers add more sentences after it.
        said = f"{line.removesuffix('.')}."
        match self.code:
            case 401:
                return errors.Unauthorized("The cluster does not accept the credentials.")
            case 403:
                return errors.Forbidden(f"The cluster forbids this request: {said}")
            case 404 if self.details and self.details.name:
                return errors.NotFound(f"Not found in the cluster: {said}")
            case 404:
                return errors.NotServed(f"The cluster does not serve this request: {said}")
            case 409:
                return errors.Conflict(f"Someone else changed the object first: {said}")
            case 410:
                return errors.Expired(f"The cluster no longer keeps that version: {said}")
            case 504 if "Too large resource version" in said:  # etcd was restored from a backup.
                return errors.Expired(f"The cluster's data is older than before: {said}")
            case 408 | 429 | 504:
                return errors.Slow(f"The cluster's API server is overloaded or slow: {said}")
            case code if code >= 500:
                return errors.Unreachable(f"The cluster's API server is unavailable: {said}")
        # A validation error quotes the invalid value, which may be a secret.
        fields = [cause.field for cause in (self.details or _StatusDetails()).causes if cause.field]
        reason = f"invalid {', '.join(fields[:_MOST_FIELDS])}." if fields else said
        return errors.Rejected(f"The cluster rejected the request: {reason}")


class Transport:
    def __init__(self, source: ConfigSource) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._may_log_in_at = 0.0
        self._log_in()
        self.server: str = self._configuration.host

    def _log_in(self) -> None:
        configuration = self._source.configuration()
        configuration.retries = False  # They would multiply every timeout by four.
        configuration.connection_pool_maxsize = _IDLE_CONNECTIONS
        if not configuration.verify_ssl:
            urllib3.disable_warnings(exceptions.InsecureRequestWarning)
        self._configuration: Any = configuration
        self._pool: urllib3.PoolManager = RESTClientObject(configuration).pool_manager

    def _authorization(self, timeout: float, *, rejected: bool) -> dict[str, str]:
        if not self._lock.acquire(timeout=timeout):
            raise errors.Slow("The kubeconfig's credential plugin does not answer.")
        try:
            # The library renews an exec token by its expiry date only, never on a 401.
            if rejected and time.monotonic() >= self._may_log_in_at:
                self._may_log_in_at = time.monotonic() + _SECONDS_BETWEEN_LOGINS
                self._log_in()
            with login_errors():
                token = self._configuration.get_api_key_with_prefix("BearerToken")
        finally:
            self._lock.release()
        return {"Authorization": token.strip()} if token else {}

    def open(
        self,
        method: str,
        path: str,
        params: Params,
        timeout: float,
        headers: Mapping[str, str],
        body: bytes | None = None,
    ) -> BaseHTTPResponse:
        """Return a successful response, its body unread. All attempts share the one `timeout`."""
        deadline = time.monotonic() + timeout
        query = urlencode({key: value for key, value in params.items() if value is not None})
        url = f"{self.server}{path}?{query}" if query else f"{self.server}{path}"

        def attempt(*, rejected: bool = False) -> BaseHTTPResponse:
            left = max(deadline - time.monotonic(), _SHORTEST_TIMEOUT)
            sent = {"Accept": "application/json", "User-Agent": "whypending", **headers}
            sent |= self._authorization(left, rejected=rejected)
            return self._pool.request(
                method,
                url,
                body=body,
                headers=sent,
                timeout=urllib3.Timeout(total=left),
                preload_content=False,
                redirect=False,
            )

        with self.network_errors(timeout):
            response = attempt()
            if response.status == 401:
                response.drain_conn()
                response = attempt(rejected=True)
            while (pause := _retry_after(response)) and time.monotonic() + pause < deadline:
                response.drain_conn()
                time.sleep(pause)
                response = attempt()
            if response.status >= 300:
                raise _status(response).error()
        return response

    @contextmanager
    def network_errors(self, timeout: float) -> Iterator[None]:
        subject = f"The cluster's API server at {self.server}"
        try:
            yield
        # urllib3 makes a refused connection a kind of timeout, so this comes first.
        except exceptions.NewConnectionError as error:
            reason = getattr(error.__cause__, "strerror", None) or "no connection"
            raise errors.Unreachable(f"{subject} is unreachable: {reason.lower()}.") from error
        except (exceptions.TimeoutError, TimeoutError) as error:
            raise errors.Slow(f"{subject} is slow: no answer in {timeout:.3g} s.") from error
        except (exceptions.SSLError, ssl.SSLError) as error:
            raise errors.Unreachable(f"{subject} is unreachable over TLS: {error}") from error
        except (exceptions.HTTPError, OSError) as error:
            raise errors.Unreachable(f"{subject} is unreachable: the connection broke.") from error


def _retry_after(response: BaseHTTPResponse) -> int:
    """A 429 means that the request was never run, so even a write is safe to repeat."""
    if response.status != 429:
        return 0
    seconds = response.headers.get("Retry-After", "")
    return max(int(seconds), 1) if seconds.isdecimal() else 1


def _status(response: BaseHTTPResponse) -> Status:
    status = Status()
    with suppress(msgspec.DecodeError):  # A proxy's error page is not JSON.
        status = msgspec.json.decode(response.data, type=Status)
    status.code = response.status
    return status
