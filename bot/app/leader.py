"""Everything that the holder of the Lease does for one cluster."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime

from bot import logs
from bot.alerts.dispatcher import AlertDispatcher
from bot.alerts.queue import AlertQueue
from bot.app.actions import Actions
from bot.cluster.errors import ClusterError
from bot.incidents.diagnoses import Diagnoses
from bot.incidents.follower import IncidentFollower
from bot.incidents.observer import Observer
from bot.incidents.thread import IncidentServices
from bot.incidents.watch import Watch
from bot.settings import Settings

log = logging.getLogger(__name__)

# Seconds between two looks at the records. Each look is one small request.
_TICK = 1.0
# A failing API server is asked less often.
_AFTER_FAILURE = 2.0
# Longer than an alert waits in the queue, and a small part of the time that SIGTERM allows.
_DRAIN_SECONDS = 5.0
# Well under a tick, so that the end of the queue is seen at once.
_DRAIN_POLL = 0.25


class Leader:
    def __init__(
        self,
        settings: Settings,
        services: IncidentServices,
        queue: AlertQueue,
        actions: Actions,
    ) -> None:
        self._cluster = cluster = services.cluster
        diagnoses = Diagnoses(cluster, settings)
        observer = Observer(cluster, diagnoses)
        self._rollbacks, self._pulls = actions.rollback_follower, actions.pull_follower
        self._follower = IncidentFollower(services, observer, self._rollbacks.has_paused)
        opener = self._follower.opener
        self._dispatcher = AlertDispatcher(services, queue, diagnoses, opener)
        watching = settings.watch_after is not None
        self._watch = Watch(cluster, settings, diagnoses, opener) if watching else None
        self._dispatched = asyncio.Event()
        self._queue = queue
        self._leading = False

    async def run(self) -> None:
        self._leading = True
        jobs: dict[str, Callable[[], Awaitable[None]]] = {
            "admit alerts": self._dispatch,
            "watch the cluster": self._look_around,
            "follow incidents": self._follow_incidents,
            "follow rollbacks": self._follow_rollbacks,
            **({"follow pull requests": self._pulls.tick} if self._pulls else {}),
        }
        try:
            with logs.about(self._cluster.id.tag):
                async with asyncio.TaskGroup() as group:
                    for what, tick in jobs.items():
                        woken = self._dispatched if tick == self._follow_incidents else None
                        group.create_task(_repeat(what, tick, woken or asyncio.Event()))
        finally:
            self._leading = False
            if self._pulls:
                self._pulls.abandon()
            self._follower.abandon()

    async def drain(self) -> None:
        """Open the threads of alerts that are waiting, and finish the running deliveries."""
        with suppress(TimeoutError, ClusterError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while self._is_working and await self._queue.waiting():
                    await asyncio.sleep(_DRAIN_POLL)
                if self._leading:
                    await self._follow_incidents()
        await self._follower.drain()

    @property
    def _is_working(self) -> bool:
        return self._leading and self._cluster.cache.ready

    async def _follow_incidents(self) -> None:
        if self._cluster.cache.ready:
            await self._follower.tick()

    async def _follow_rollbacks(self) -> None:
        await self._rollbacks.tick(datetime.now(UTC))

    async def _look_around(self) -> None:
        if self._watch and await self._watch.tick():
            self._dispatched.set()

    async def _dispatch(self) -> None:
        if await self._dispatcher.tick():
            self._dispatched.set()


async def _repeat(what: str, tick: Callable[[], Awaitable[None]], sooner: asyncio.Event) -> None:
    while True:
        pause = _AFTER_FAILURE
        sooner.clear()
        try:
            await tick()
            pause = _TICK
        except ClusterError as error:
            log.warning("cannot %s", what, extra={"error": str(error)})
        except Exception:
            log.exception("cannot %s", what)
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await sooner.wait()
