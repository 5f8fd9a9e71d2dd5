"""Every attempt leaves a log line, and an Event on the workload."""

import asyncio
import logging
from datetime import UTC, datetime

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from bot.cluster.client import ApiClient
from bot.cluster.errors import REFUSAL_GRACE_SECONDS, ClusterError, Forbidden, NotServed
from diagnosis import KINDS, Ref

log = logging.getLogger(__name__)

_MESSAGE_LIMIT = 1000
# A click waits this long for its Event. After that, the write goes on in the background.
_WAIT_SECONDS = 2
_RETRY_SECONDS = 1
_writes: set[asyncio.Task[None]] = set()


async def audit(
    api: ApiClient, workload: Ref, uid: str, user: str, reason: str, detail: str
) -> None:
    fields = {"user": user, "namespace": workload.namespace, "workload": str(workload)}
    log.info("rollback audit", extra=fields | {"reason": reason, "detail": detail})
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    event = {
        "metadata": {"generateName": "whypending-"},
        "involvedObject": {"apiVersion": "apps/v1", "uid": uid, **workload._asdict()},
        "type": "Warning" if reason.endswith(("Refused", "Failed")) else "Normal",
        "reason": reason,
        "message": f"Slack user {user}: {detail}"[:_MESSAGE_LIMIT],
        "source": {"component": "whypending"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }

    async def write() -> None:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type((Forbidden, NotServed)),
            wait=wait_fixed(_RETRY_SECONDS),
            stop=stop_after_delay(REFUSAL_GRACE_SECONDS),
            reraise=True,
        )
        path = KINDS["Event"].path(workload.namespace)
        try:
            await retrying(asyncio.to_thread, api.create, path, event)
        except ClusterError as error:
            log.error("cannot write the audit Event", extra=fields | {"error": str(error)})

    _writes.add(task := asyncio.create_task(write()))
    task.add_done_callback(_writes.discard)
    await asyncio.wait([task], timeout=_WAIT_SECONDS)
