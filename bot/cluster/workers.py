"""Runs the engine off the event loop, with people's commands before the bot's own work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

# One for a command and one for background work. They share one interpreter, so more do not help.
_THREADS = 2
# Background work waits this long for running commands, which is enough for most to finish.
_YIELD_SECONDS = 0.25


class Workers:
    """One process needs only one, however many clusters it watches."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(_THREADS, thread_name_prefix="diagnose")
        # Background work enters the executor one job at a time, so no command queues behind it.
        self._background = asyncio.Lock()
        self._commands: set[asyncio.Future[Any]] = set()

    async def for_command(self, work: Callable[[], T]) -> T:
        self._commands.add(running := self._run(work))
        running.add_done_callback(self._commands.discard)
        return await running

    async def in_background(self, work: Callable[[], T]) -> T:
        async with self._background:
            # Work beside a command would double the command's time.
            if self._commands:
                await asyncio.wait(self._commands, timeout=_YIELD_SECONDS)
            return await self._run(work)

    def _run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._executor, work)
