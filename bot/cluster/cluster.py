"""One cluster: its name, its API, its watch cache, and diagnoses of what is in it."""

import asyncio
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from bot import metrics
from bot.cluster.cache import ClusterCache
from bot.cluster.client import ApiClient
from bot.cluster.context import ReportContext
from bot.cluster.errors import ClusterError, NotFound, Slow
from bot.cluster.workers import Workers
from diagnosis import (
    Change,
    Forecast,
    Options,
    Ref,
    Report,
    Snapshot,
    check,
    diagnose,
    stuck_subjects,
    subjects_down,
)
from diagnosis.wording import duration

Purpose = Literal["command", "list", "incident", "poll"]

# After this, an answer from the cache is better than more waiting.
_FRESH_READ_SECONDS = 4.0
# Long enough for a small cluster's first read, and short enough for a person who waits.
_FIRST_SYNC_SECONDS = 8.0
# Open incidents become due together, and each one that waits holds a snapshot in memory.
_MOST_REFRESHES = 10


class Cluster:
    """`name` is None where the bot has only one cluster and nobody has named it."""

    def __init__(
        self, name: str | None, api: ApiClient, options: Options, workers: Workers
    ) -> None:
        self.name = name
        self.api = api
        self.cache = ClusterCache(api)
        self.visible, self.policy = options.visible, options.policy
        self._options = options
        self.workers = workers
        self._refreshing = asyncio.Semaphore(_MOST_REFRESHES)

    async def snapshot(self) -> Snapshot:
        """Return the cache's snapshot. Raises `ClusterError` if there is none yet."""
        try:
            await asyncio.wait_for(self.cache.synced(), _FIRST_SYNC_SECONDS)
        except TimeoutError:
            raise self.cache.error or Slow("The cluster is slow: it is still being read.") from None
        return self.cache.snapshot

    async def diagnose_fresh(self, ref: Ref) -> Report:
        """Diagnose from objects read just now, or raise `ClusterError`."""
        return await self._diagnose(await self.cache.fresh(ref), ref, "command")

    async def diagnose(
        self, ref: Ref, purpose: Purpose, namespaces: Collection[str] | None = None
    ) -> tuple[Report, ReportContext]:
        """Diagnose from objects read just now, or else from the cache, saying so.

        With `namespaces`, it names nothing outside them.
        """
        problem: ClusterError | None = None
        async with nullcontext() if purpose == "command" else self._refreshing:
            try:
                snapshot = await asyncio.wait_for(self.cache.fresh(ref), _FRESH_READ_SECONDS)
            except (ClusterError, TimeoutError) as error:
                snapshot = self.cache.snapshot
                slow = Slow.after(_FRESH_READ_SECONDS)
                problem = error if isinstance(error, ClusterError) else slow
            return await self._diagnose(snapshot, ref, purpose, namespaces), self.context(problem)

    async def diagnose_briefly(
        self, snapshot: Snapshot, ref: Ref, purpose: Purpose = "poll"
    ) -> Report:
        """Diagnose cheaply: without remedies, and without asking the API server."""
        return await self._diagnose(snapshot, ref, purpose)

    async def forecast(self, change: Change, snapshot: Snapshot | None = None) -> Forecast:
        """Forecast, by default from the cache. It takes seconds, so it keeps no command waiting."""
        cluster = snapshot or await self.snapshot()
        return await self.workers.in_background(
            lambda: check(cluster, change, datetime.now(UTC), self._options)
        )

    async def list_stuck(self, snapshot: Snapshot) -> list[Ref]:
        """List every stuck workload, those in hidden namespaces too."""
        return await self.workers.in_background(
            lambda: snapshot.remember("stuck subjects", lambda: stuck_subjects(snapshot))
        )

    async def list_down(self, snapshot: Snapshot) -> list[Ref]:
        """List the workloads that may be named, and whose pods all run without being ready."""
        down = await self.workers.in_background(lambda: subjects_down(snapshot))
        return [ref for ref in down if self.visible(ref.namespace)]

    def context(self, problem: ClusterError | None = None) -> ReportContext:
        caveat = ""
        if stale := self.cache.stale_for:
            cause = problem or self.cache.error
            age = duration(timedelta(seconds=max(1, stale)))
            caveat = f"{cause} This answer may be stale: it is from my cache, as of {age} ago."
        elif problem:
            caveat = f"{problem} This answer is from my cache, and may be stale."
        return ReportContext(datetime.now(UTC), self.name, caveat)

    async def _diagnose(
        self,
        snapshot: Snapshot,
        ref: Ref,
        purpose: Purpose,
        namespaces: Collection[str] | None = None,
    ) -> Report:
        if snapshot.lookup(ref) is None:
            raise NotFound(
                f"{ref.kind} {f'{ref.namespace}/{ref.name}'.lstrip('/')} no longer exists."
            )
        options = replace(self._options, remedies=purpose in ("command", "incident"))
        if namespaces is not None:
            options = replace(options, visible=lambda n: n in namespaces and self.visible(n))

        def work() -> Report:
            with metrics.DIAGNOSIS_SECONDS.labels(purpose).time():
                return diagnose(snapshot, ref, datetime.now(UTC), options)

        run = self.workers.for_command if purpose == "command" else self.workers.in_background
        report = await run(work)
        metrics.DIAGNOSES.labels(purpose, report.stage).inc()
        return report
