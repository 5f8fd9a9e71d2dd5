"""`whypending serve`: puts the parts together, and takes them apart on SIGTERM."""

import asyncio
import gc
import logging
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import aiohttp
from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from bot import logs, metrics
from bot.alerts.queue import AlertQueue
from bot.alerts.receiver import WebhookReceiver
from bot.app.leader import Leader
from bot.cluster.cache import ClusterCache
from bot.cluster.client import ApiClient
from bot.cluster.cluster import Cluster
from bot.cluster.errors import BadConfig
from bot.incidents.store import IncidentStore
from bot.incidents.thread import Services
from bot.settings import Settings, SettingsError, load_settings
from bot.slack import buttons
from bot.slack.app import SlackApp
from bot.slack.commands import SlashCommand
from bot.slack.delivery import Delivery, DeliveryError, open_session
from bot.state.lease import Lease

log = logging.getLogger(__name__)

# Kubernetes kills a pod 30 s after SIGTERM.
DRAIN_SECONDS = 20
# Calls to the API server block a thread each. When it is slow, the Lease must not wait for one.
_THREADS = 128


def serve() -> int:
    """Run until SIGTERM or SIGINT, and return the exit status."""
    try:
        settings = load_settings()
        api = ApiClient.connect()
        logs.configure()
        asyncio.run(_run(settings, api))
    except (SettingsError, BadConfig) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


async def _run(settings: Settings, api: ApiClient) -> None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS, thread_name_prefix="api"))
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    async with open_session() as session:
        await _Server(settings, api, session).run_until(stop)


class _Server:
    def __init__(self, settings: Settings, api: ApiClient, session: aiohttp.ClientSession) -> None:
        self._settings = settings
        self._namespace = namespace = settings.state_namespace or api.namespace or "default"
        self._cache = cache = ClusterCache(api)
        self._delivery = delivery = Delivery(settings, session)
        self._slack = SlackApp(settings, delivery)
        self._store = IncidentStore(api, namespace)
        self._queue = AlertQueue(api, namespace)
        self._lease = Lease(api, namespace)
        cluster = Cluster(cache, settings)
        rollbacks = buttons.install(
            self._slack.bolt,
            settings=settings,
            api=api,
            delivery=delivery,
            cluster=cluster,
            namespace=namespace,
        )
        services = Services(settings, cluster, delivery, self._store, rollbacks)
        self._slack.listen(SlashCommand(services))
        self._leader = Leader(services, self._queue)
        metrics.CACHE_STALE_SECONDS.set_function(lambda: cache.stale_for)

    async def run_until(self, stop: asyncio.Event) -> None:
        runner = await self._listen()
        self._cache.start()
        log.info("started", extra={"port": self._settings.port, "namespace": self._namespace})
        async with asyncio.TaskGroup() as group:
            jobs = (self._check_token(), self._slack.connect(), self._lead())
            tasks = [group.create_task(job) for job in jobs]
            await stop.wait()
            log.info("draining")
            try:
                async with asyncio.timeout(DRAIN_SECONDS):
                    await asyncio.gather(runner.cleanup(), self._slack.drain())
                    await self._slack.drain()  # for requests that were still being read
                    await self._leader.drain()
                    await self._store.saved()
            except TimeoutError:
                log.warning("stopping with work unfinished")
            for task in tasks:
                task.cancel()
        await self._lease.release()
        await self._cache.stop()
        log.info("stopped")

    async def _listen(self) -> web.AppRunner:
        settings, app = self._settings, web.Application()
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        app.router.add_get("/metrics", make_aiohttp_handler())
        if settings.slack_signing_secret:
            app.router.add_post("/slack/events", self._slack.handle)
        if settings.alert_token:
            app.router.add_post(
                "/alertmanager", WebhookReceiver(settings, self._cache, self._queue).handle
            )
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=DRAIN_SECONDS / 2)
        await runner.setup()
        try:
            await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
        except OSError as error:
            names = "WHYPENDING_HOST and WHYPENDING_PORT"
            raise SettingsError(f"{names} cannot be listened on: {error.strerror}.") from None
        return runner

    async def _healthz(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readyz(self, _: web.Request) -> web.Response:
        # A stale cache stays ready: an outage is when people most need an answer.
        if self._cache.ready:
            return web.Response(text="ok\n")
        return web.Response(status=503, text="The cluster has not been read yet.\n")

    async def _check_token(self) -> None:
        with suppress(DeliveryError):  # It is logged, with its cure.
            await self._delivery.identify()

    async def _lead(self) -> None:
        await self._cache.synced()
        # The cache and a diagnosis make many objects and no cycles. Walking them stalls answers.
        gc.freeze()
        gc.set_threshold(10_000)
        await self._lease.run(self._leader.run)
