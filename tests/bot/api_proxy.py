"""Stands between the bot and the API server, to refuse requests as a starting server does."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import urllib3

from tests.lab import wait_for

# Until it has read the RBAC rules, and until it has set up its routes.
_BODIES = {
    403: json.dumps({"kind": "Status", "reason": "Forbidden", "message": "forbidden"}).encode(),
    404: b"404 page not found\n",
}


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, urllib3.exceptions.HTTPError):  # Either side may have gone.
            super().handle()

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, pattern, refused = self.server.rule
        self.server.requests.append(request := f"{self.command} {self.path}")
        if status and re.search(pattern, request):
            refused.append(request)
            self._answer(status, [_BODIES[status]])
            return
        names = ("Authorization", "Content-Type")
        headers = {name: self.headers[name] for name in names if name in self.headers}
        with self.server.api.urlopen(
            self.command, self.path, body or None, headers, preload_content=False
        ) as response:
            self._answer(response.status, response.stream())

    def _answer(self, status, chunks):
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass


class RefusingProxy(ThreadingHTTPServer):
    """Its `kubeconfig` has the credentials of the one that it is given."""

    request_queue_size = 128

    def __init__(self, lab, kubeconfig):
        super().__init__(("127.0.0.1", 0), _Relay)
        # Each request through httpx would walk all the connections that the watches hold.
        self.api = urllib3.HTTPSConnectionPool(
            "127.0.0.1", lab.port, timeout=120, maxsize=200, retries=False, ca_certs=lab.authority
        )
        self.rule = None, "", []
        self.requests = []
        config = json.loads(Path(kubeconfig).read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.server_port}"}
        self.kubeconfig = lab.dir / f"kubeconfig-proxy-{self.server_port}"
        self.kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.api.close()
        super().__exit__()

    def count(self, pattern):
        return sum(bool(re.search(pattern, request)) for request in self.requests)

    @contextmanager
    def refusing(self, status, pattern="", *, at_least=1):
        """Refuse each request whose "METHOD /path" matches, until `at_least` have been refused."""
        refused = []
        self.rule = status, pattern, refused
        try:
            yield
            wait_for(f"{at_least} refused requests", lambda: len(refused) >= at_least)
        finally:
            self.rule = None, "", []
