"""Every attempt leaves a log line, and an Event on the workload."""

import asyncio
import logging
from datetime import UTC, datetime

from bot.cluster.client import Cluster
from bot.cluster.errors import ClusterError
from diagnosis import KINDS, Ref

log = logging.getLogger(__name__)

_MESSAGE_LIMIT = 1000


async def audit(
    cluster: Cluster, workload: Ref, uid: str, user: str, reason: str, detail: str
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
    try:
        await asyncio.to_thread(cluster.create, KINDS["Event"].path(workload.namespace), event)
    except ClusterError as error:
        log.error("cannot write the audit Event", extra=fields | {"error": str(error)})
