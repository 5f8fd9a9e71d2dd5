"""Stands between the bot and a server, to make one route fail or wait."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.lab import plain_client

FAILURE = httpx.Response(500, json={"message": "staged failure"})


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: self.headers.get(name, "") for name in ("Authorization", "Content-Type")}

        def forward():
            return self.server.upstream.request(
                self.command, self.path, content=body, headers=headers
            )

        route, intercept = self.server.fault
        answer = (
            intercept(forward)
            if intercept and route in f"{self.command} {self.path}"
            else forward()
        )
        with suppress(OSError):  # The bot may have been killed.
            self.send_response(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.content)

    do_GET = do_POST = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass


class FaultyProxy(ThreadingHTTPServer):
    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = plain_client(base_url=url, timeout=60)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = None, None
        self.reached = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.upstream.close()
        super().__exit__()

    @contextmanager
    def _intercepting(self, route, intercept):
        self.reached.clear()
        self._released = threading.Event()
        self.fault = route, intercept
        try:
            yield self._released.set
        finally:
            self.fault = None, None
            self._released.set()

    def _wait(self):
        self.reached.set()
        self._released.wait(60)

    def failing(self, route, *, delivered=False, hang=False):
        """Answer 500, at once or on leaving. If `delivered`, the server gets the request anyway."""

        def intercept(forward):
            if delivered:
                forward()
            if hang:
                self._wait()
            return FAILURE

        return self._intercepting(route, intercept)

    def answering(self, route, status, body):
        return self._intercepting(route, lambda _: httpx.Response(status, json=body))

    def delaying(self, route):
        """Hold the request back until the function that this yields is called."""
        return self._intercepting(route, lambda forward: self._wait() or forward())
