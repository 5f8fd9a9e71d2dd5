"""A loopback TCP proxy that makes a server slow."""

import contextlib
import socket
import socketserver
import threading
import time


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.upstream)) as upstream,
        ):
            era = self.server.era
            replies = (upstream, self.request, lambda: 0, lambda: self.server.era == era)
            threading.Thread(target=_pump, args=replies, daemon=True).start()
            _pump(self.request, upstream, lambda: self.server.delay, replies[-1])


def _pump(source, sink, delay, is_alive):
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            time.sleep(delay())
            if is_alive():
                sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class SlowProxy(socketserver.ThreadingTCPServer):
    """Holds whatever a client sends for `delay` seconds, which may be changed at any time.

    A request waits once, and a new TLS connection once or twice more. Open watches are not slowed.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, upstream_port, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream, self.delay = upstream_port, delay
        self.port, self.era = self.server_address[1], 0

    def forget_connections(self):
        """Drop all that open connections send, without closing them. New ones work."""
        self.era += 1

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
