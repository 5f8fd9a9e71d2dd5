"""Installs the programs that tests run, from conda-forge into the user's cache folder."""

import asyncio
import fcntl
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "whypending-tests"
INSTALL_SECONDS = 600


class Unavailable(Exception):
    """conda-forge has no such build for this machine, or is out of reach. Tests skip on it."""


def install(*packages):
    """Return the bin folder of an environment that holds `NAME` or `NAME=VERSION` packages."""
    prefix = CACHE / re.sub(r"[^\w.-]+", "-", "_".join(packages))
    complete = prefix / "complete"
    if not complete.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # In a thread, because the caller may be inside an event loop.
        with open(CACHE / "lock", "w") as lock, ThreadPoolExecutor(1) as thread:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                thread.submit(asyncio.run, _create(prefix, packages)).result()
                complete.touch()
    return prefix / "bin"


async def _create(prefix, packages):
    import rattler  # Only a first run pays for this import.
    from rattler.exceptions import GatewayError, SolverError

    async with asyncio.timeout(INSTALL_SECONDS):
        try:
            records = await rattler.solve(
                ["conda-forge"],
                packages,
                gateway=rattler.Gateway(cache_dir=CACHE / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
        except (GatewayError, SolverError) as error:
            wanted = ", ".join(packages)
            raise Unavailable(f"cannot get {wanted} from conda-forge: {error}") from error
        await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)
