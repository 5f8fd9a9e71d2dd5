"""Structured logs: one JSON object a line, on standard error.

Fields go in `extra`: `log.info("alert ignored", extra={"reason": "not_stuck"})`.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_cluster = ContextVar("cluster", default="")


@contextmanager
def about(cluster: str) -> Iterator[None]:
    """Name a cluster in every line that this code logs, or a task that it starts."""
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **({"cluster": _cluster.get()} if _cluster.get() else {}),
            **{key: value for key, value in vars(record).items() if key not in _BUILT_IN},
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    # Below WARNING, libraries log whole requests and the URLs that grant access to a socket.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("bot").setLevel(logging.INFO)
    logging.captureWarnings(True)
