import asyncio
import gc
import time
from contextlib import asynccontextmanager

import pytest

from bot.clock import Clock
from bot.cluster.cache import ClusterCache
from bot.cluster.reflector import CacheTimings
from bot.kube.client import ApiClient
from bot.kube.errors import Expired, Forbidden, Slow, Unreachable
from diagnosis.model.event import Event
from diagnosis.model.gitops import Kustomization
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.workloads.targets import UnknownTarget, parse_target
from tests.cache.rights import account, reading
from tests.lab import node, pod, resource, wait_for, workload

BRISK = CacheTimings(heartbeat=0.2, longest_pause=1, longest_pause_when_refused=1, refusal_grace=1)
HUGE = {"cpu": "99"}


class Spied(ApiClient):
    """Records each list and watch, and can hold watches back or expire them."""

    def __init__(self, source):
        super().__init__(source)
        self.lists, self.watches = [], []
        self.served, self.watched, self.beats = set(), set(), 0
        self.deaf = self.expire = False

    def version(self, **options):
        found = super().version(**options)
        self.beats += 1
        return found

    def pages(self, path, **options):
        self.lists.append(path)
        yield from super().pages(path, **options)
        self.served.add(path)

    def watch(self, path, version, **options):
        self.watches.append(path)
        if self.deaf:
            raise Unreachable("The watch is cut off.")
        if self.expire and path == "/api/v1/pods":
            self.expire = False
            raise Expired("Too old.")
        opened = super().watch(path, version, **options)
        self.watched.add(path)
        return opened


@asynccontextmanager
async def running(cluster, timings=BRISK):
    cache = ClusterCache(cluster, Clock(), timings)
    cache.start()
    try:
        await asyncio.wait_for(cache.synced(), 60)
        yield cache
    finally:
        await cache.stop()


@pytest.fixture
def cluster(lab):
    return Spied.connect(str(lab.kubeconfig))


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.02)


def pods(cache):
    return {each.name for each in cache.snapshot.all(Pod)}


def find(cache, text):
    return cache.find(parse_target(text), lambda _: True)


async def test_it_follows_changes_without_listing_again(lab, cluster):
    lab.create(node("a"))
    before = lab.create(pod("before", requests=HUGE))
    async with running(cluster, BRISK._replace(watch=1)) as cache:
        first = cache.snapshot
        assert (pods(cache), list(first.nodes)) == ({"before"}, ["a"])
        await until(lambda: cluster.watches.count("/api/v1/pods") >= 3)
        lab.create(pod("after"))
        lab.delete(before)
        await until(lambda: [p.name for p in cache.snapshot.nodes["a"].pods] == ["after"])
        await until(lambda: pods(cache) == {"after"})
        assert cache.snapshot.server_version == f"v{lab.version}"
        assert (cache.stale_for, cache.error) == (0, None)
    assert [each.name for each in first.all(Pod)] == ["before"]
    assert cluster.lists.count("/api/v1/pods") == 1
    assert not any("events" in path for path in cluster.lists + cluster.watches)


async def test_a_question_reads_only_the_targets_own_objects_and_events(lab, cluster):
    lab.create(node("a"))
    lab.create(pod("bystander", requests=HUGE))
    claim = {"name": "v", "persistentVolumeClaim": {"claimName": "data"}}
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    lab.create(resource("v1", "PersistentVolumeClaim", "data", spec=size))
    lab.create(workload(name="web", spec={"volumes": [claim]}))
    wanted = {"FailedScheduling", "FailedBinding", "SuccessfulCreate"}
    wait_for("events", lambda: wanted <= {e["reason"] for e in lab.list("v1", "Event", "default")})
    lab.settle()
    async with running(cluster) as cache:
        del cluster.lists[:]
        snapshot = await cache.fresh(Ref("Deployment", "default", "web"))
        assert "/api/v1/pods" not in cluster.lists
        assert not cache.snapshot.all(Event)
    about = [event.involved_object for event in snapshot.all(Event)]
    assert {each.kind for each in about} == {"Pod", "ReplicaSet", "PersistentVolumeClaim"}
    assert "bystander" not in {each.name for each in about}
    assert "Event" not in snapshot.unread


async def test_a_question_sees_what_the_watches_have_not_brought_yet(lab, cluster):
    web = lab.create(workload(name="web"))
    [old] = wait_for("the pod", lab.pods)
    cluster.deaf = True
    async with running(cluster) as cache:
        lab.create(workload(name="new"))
        lab.patch(web, {"spec": {"replicas": 0}})
        wait_for("pods", lambda: [p["metadata"]["labels"]["app"] for p in lab.pods()] == ["new"])
        assert pods(cache) == {old["metadata"]["name"]}

        scaled = await cache.fresh(await find(cache, "deploy/web"))
        assert scaled.lookup(Ref("Deployment", "default", "web")).spec.replicas == 0
        assert not scaled.all(Pod)

        created = await cache.fresh(await find(cache, "default/new"))
        assert {each.labels["app"] for each in created.all(Pod)} == {"web", "new"}

        gone = Ref("Pod", "default", old["metadata"]["name"])
        assert (await cache.fresh(gone)).lookup(gone) is None
        # With no namespace to look in, a stale cache cannot say that there is no such thing.
        with pytest.raises(Unreachable):
            await find(cache, "new")


async def test_an_expired_watch_lists_again_and_forgets_the_deleted(lab, cluster):
    old = lab.create(pod("old"))
    cluster.deaf = True
    async with running(cluster) as cache:
        lab.delete(old)
        lab.create(pod("new"))
        await until(lambda: cache.stale_for)
        cluster.expire, cluster.deaf = True, False
        await until(lambda: pods(cache) == {"new"} and not cache.stale_for)
        with pytest.raises(UnknownTarget):
            await find(cache, "old")
    assert cluster.lists.count("/api/v1/pods") == 2


async def test_a_stalled_server_makes_it_stale_and_questions_fail_in_time(lab, cluster):
    lab.create(pod("web"))
    async with running(cluster, BRISK._replace(watch=1, request=3, silence=1)) as cache:
        with lab.api_stalled():
            with pytest.raises(Slow):
                await cache.fresh(Ref("Pod", "default", "web"))
            assert cache.stale_for > 2
            assert isinstance(cache.error, Slow)
            assert pods(cache) == {"web"}
            opened = len(cluster.watches)
            await until(lambda: len(cluster.watches) > opened)
        lab.create(pod("later"))
        await until(lambda: pods(cache) == {"web", "later"} and not cache.stale_for)


async def test_watches_that_died_in_silence_are_replaced(lab):
    with lab.slow_api() as proxy:
        timings = BRISK._replace(watch=600, request=2)
        cluster = Spied.connect(str(proxy.kubeconfig))
        async with running(cluster, timings) as cache:
            lab.create(pod("seen"))
            await until(lambda: pods(cache))
            # Until the watches have stopped taking the heartbeat's idle connection.
            await until(lambda: cluster.served <= cluster.watched)
            beats = cluster.beats
            await until(lambda: cluster.beats > beats + 1)
            proxy.forget_connections()
            lab.create(pod("unseen"))
            await until(lambda: pods(cache) == {"seen", "unseen"} and not cache.stale_for)


async def test_it_backs_off_while_the_server_is_down_and_catches_up(lab, cluster):
    old = lab.create(pod("old"))
    latecomer = ClusterCache(
        ApiClient.connect(str(lab.kubeconfig)), Clock(), BRISK._replace(request=3)
    )
    async with running(cluster, BRISK._replace(refusal_grace=60)) as cache:
        with lab.api_stopped():
            stopped = time.monotonic()
            del cluster.watches[:]
            latecomer.start()
            with pytest.raises(Unreachable):
                await find(latecomer, "old")
            assert not latecomer.ready
            with pytest.raises(Unreachable):
                await cache.fresh(Ref("Pod", "default", "old"))
            assert isinstance(cache.error, Unreachable)
            assert cache.stale_for > 1
            assert pods(cache) == {"old"}
            assert cluster.watches.count("/api/v1/pods") <= 4 * (time.monotonic() - stopped)
        lab.delete(old)
        lab.create(pod("new"))
        await until(lambda: pods(cache) == {"new"} and not cache.stale_for)
        await until(lambda: latecomer.ready and pods(latecomer) == {"new"})
    await latecomer.stop()


async def test_a_forbidden_kind_is_unread_until_it_is_granted(lab):
    lab.create(node("a"))
    lab.create(pod("web", requests=HUGE))
    kubeconfig, role = account(lab, ["pods"])
    async with running(ApiClient.connect(str(kubeconfig))) as cache:
        snapshot = await cache.fresh(await find(cache, "web"))
        assert snapshot.unread["Node"] == snapshot.unread["Event"] == "forbidden by RBAC"
        assert (snapshot.nodes, cache.stale_for) == ({}, 0)
        for question in (find(cache, "deploy/x"), cache.fresh(Ref("Job", "default", "x"))):
            with pytest.raises(Forbidden):
                await question
        lab.patch(role, {"rules": reading("pods", "nodes")})
        await until(lambda: "Node" not in cache.snapshot.unread)
        assert list(cache.snapshot.nodes) == ["a"]


async def test_a_right_that_was_lost_is_tried_more_often_than_one_never_held(lab):
    kubeconfig, role = account(lab, ["pods", "nodes"])
    cluster = Spied.connect(str(kubeconfig))
    timings = BRISK._replace(watch=1, longest_pause=0.02, longest_pause_when_refused=60)
    async with running(cluster, timings) as cache:
        lab.patch(role, {"rules": reading("pods")})
        await until(lambda: "Node" in cache.snapshot.unread)
        del cluster.lists[:]
        await until(lambda: cluster.lists.count("/api/v1/nodes") >= 20)
        assert cluster.lists.count("/api/v1/namespaces") < 10


async def test_an_add_on_is_empty_until_installed_and_its_odd_objects_are_set_aside(lab, cluster):
    group = "kustomize.toolkit.fluxcd.io"
    async with running(cluster) as cache:
        assert "Kustomization" not in cache.snapshot.unread
        lab.define(f"{group}/v1", "Kustomization")
        lab.create(resource(f"{group}/v1", "Kustomization", "apps", spec={"path": "./apps"}))
        odd = lab.create(resource(f"{group}/v1", "Kustomization", "odd", spec={"path": ["?"]}))
        await until(lambda: cache.snapshot.skipped)
        assert [each.spec.path for each in cache.snapshot.all(Kustomization)] == ["./apps"]
        assert [each.ref.name for each in cache.snapshot.skipped] == ["odd"]
        lab.delete(odd)
        await until(lambda: not cache.snapshot.skipped)


async def test_churn_leaves_nothing_behind(lab, cluster):
    lab.create(node("a"))
    async with running(cluster) as cache:
        for name in (f"churned-{number}" for number in range(10)):
            created = lab.create(pod(name, labels={"unique": name}, spec={"nodeName": "a"}))
            await until(lambda: pods(cache))
            assert name in reachable_strings(cache.snapshot)
            lab.delete(created)
            await until(lambda: not pods(cache))
        assert not [text for text in reachable_strings(cache.snapshot) if "churned" in text]


def reachable_strings(root):
    seen, frontier = set(), [root]
    while frontier:
        if id(each := frontier.pop()) in seen or isinstance(each, type):
            continue
        seen.add(id(each))
        if isinstance(each, str):
            yield each
        frontier += [*gc.get_referents(each), *(each if isinstance(each, dict) else ())]
