"""Runs the engine on the cache, off the event loop, serving people before the bot's own work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import Literal, TypeVar

from bot import metrics
from bot.cluster.cache import ClusterCache
from bot.cluster.errors import ClusterError, NotFound, Slow
from bot.settings import Settings
from bot.slack.answer import ReportContext
from diagnosis import Options, Ref, Report, Snapshot, diagnose, stuck_subjects
from diagnosis.wording import duration

T = TypeVar("T")
Purpose = Literal["command", "list", "incident", "poll"]

PATIENCE = 4.0
_MOST_REFRESHES = 10
_GIVES_WAY_FOR = 0.25


class Cluster:
    def __init__(self, cache: ClusterCache, settings: Settings) -> None:
        self.cache = cache
        self._settings = settings
        self._executor = ThreadPoolExecutor(2, thread_name_prefix="diagnose")
        # Background work enters the executor one job at a time, so no command queues behind it.
        self._background = asyncio.Lock()
        self._commands: set[asyncio.Future[Report]] = set()
        # Open incidents come due together, and each that waits its turn holds a snapshot.
        self._refreshing = asyncio.Semaphore(_MOST_REFRESHES)

    async def snapshot(self) -> Snapshot:
        """Return the cache's picture. Raises `ClusterError` if there is none yet."""
        try:
            await asyncio.wait_for(self.cache.synced(), 2 * PATIENCE)
        except TimeoutError:
            raise self.cache.error or Slow("The cluster is slow: it is still being read.") from None
        return self.cache.snapshot

    async def fresh(self, ref: Ref) -> Report:
        """Diagnose from objects read just now, or raise `ClusterError`."""
        return await self._diagnose(await self.cache.fresh(ref), ref, "command")

    async def current(self, ref: Ref, purpose: Purpose) -> tuple[Report, ReportContext]:
        """Diagnose from objects read just now, or else from the cache, saying so."""
        problem: ClusterError | None = None
        async with nullcontext() if purpose == "command" else self._refreshing:
            try:
                snapshot = await asyncio.wait_for(self.cache.fresh(ref), PATIENCE)
            except (ClusterError, TimeoutError) as error:
                snapshot = self.cache.snapshot
                slow = Slow(f"The cluster's API server is slow: no answer in {PATIENCE:.0f} s.")
                problem = error if isinstance(error, ClusterError) else slow
            return await self._diagnose(snapshot, ref, purpose), self.context(problem)

    async def brief(self, snapshot: Snapshot, ref: Ref, purpose: Purpose = "poll") -> Report:
        """Diagnose cheaply: without remedies, and without asking the API server."""
        return await self._diagnose(snapshot, ref, purpose)

    async def stuck(self, snapshot: Snapshot) -> list[Ref]:
        """List every stuck workload, those in hidden namespaces too."""
        return await self.in_background(lambda: stuck_subjects(snapshot))

    async def in_background(self, work: Callable[[], T]) -> T:
        async with self._background:
            # Threads share one interpreter, so work beside a command would double its time.
            if self._commands:
                await asyncio.wait(self._commands, timeout=_GIVES_WAY_FOR)
            return await self._run(work)

    def context(self, problem: ClusterError | None = None) -> ReportContext:
        caveat = ""
        if stale := self.cache.stale_for:
            cause = problem or self.cache.error
            age = duration(timedelta(seconds=max(1, stale)))
            caveat = f"{cause} This answer may be stale: it is from my cache, as of {age} ago."
        elif problem:
            caveat = f"{problem} This answer is from my cache, and may be stale."
        return ReportContext(datetime.now(UTC), self._settings.cluster, caveat)

    async def _diagnose(self, snapshot: Snapshot, ref: Ref, purpose: Purpose) -> Report:
        if snapshot.lookup(ref) is None:
            raise NotFound(f"{ref.kind} {ref.namespace}/{ref.name} no longer exists.")
        options = Options(
            visible=self._settings.visible, remedies=purpose in ("command", "incident")
        )

        def work() -> Report:
            with metrics.DIAGNOSIS_SECONDS.labels(purpose).time():
                return diagnose(snapshot, ref, datetime.now(UTC), options)

        if purpose == "command":
            self._commands.add(running := asyncio.ensure_future(self._run(work)))
            running.add_done_callback(self._commands.discard)
            report = await running
        else:
            report = await self.in_background(work)
        metrics.DIAGNOSES.labels(purpose, report.stage).inc()
        return report

    async def _run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, work)
