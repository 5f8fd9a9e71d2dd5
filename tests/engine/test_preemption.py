"""The expected values follow kube-scheduler. A node has 4 cpu, and the new pod has priority 100."""

import pytest

from diagnosis import Ref
from diagnosis.scheduling.preemption import preemptions
from tests.engine.devices import choice, claim, device, device_class, devices_on, held
from tests.engine.filters.table import holder, nominated
from tests.engine.scenes import (
    REQUIRED,
    ago,
    anti_affinity,
    pending,
    running,
    snapshot_of,
    terminating,
)
from tests.lab import node, resource
from tests.lab.builders import HOST, ZONE

A, B = node("a"), node("b")
WEB, DB = {"app": "web"}, {"app": "db"}
PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}


def new(cpu, container=None, **spec):
    options = {"requests": {"cpu": cpu}, "container": container or {}, "labels": WEB}
    return pending("new", spec={"priority": 100} | spec, **options)


def old(name, cpu, priority=0, *, on="a", minutes=60, **options):
    built = running(name, on, requests={"cpu": cpu}, **options)
    built["spec"]["priority"] = priority
    if minutes:
        built["status"]["startTime"] = ago(minutes)
    return built


def budget(allowed=0, namespace="default", spec=None, **status):
    spec = {"selector": {"matchLabels": DB}} if spec is None else spec
    status["disruptionsAllowed"] = allowed
    return resource("policy/v1", "PodDisruptionBudget", "db", namespace, spec=spec, status=status)


def choices(*objects, version="1.34.3"):
    snapshot = snapshot_of(*objects, server_version=f"v{version}")
    return preemptions(snapshot.lookup(holder("new")), snapshot)


def victims(*objects, **settings):
    return {c.node: [each.name for each in c.victims] for c in choices(*objects, **settings)}


@pytest.mark.parametrize(("priority", "expected"), [(99, {"a": ["hog"]}), (100, {}), (101, {})])
def test_only_a_lower_priority_is_evicted(priority, expected):
    assert victims(A, new(1), old("hog", 4, priority)) == expected


def test_a_pod_that_may_never_preempt_does_not():
    assert victims(A, new(1, preemptionPolicy="Never"), old("hog", 4)) == {}


def test_a_pod_that_may_never_preempt_can_be_a_victim():
    hog = old("hog", 4, spec={"preemptionPolicy": "Never"})
    assert victims(A, new(1), hog) == {"a": ["hog"]}


def test_nothing_is_evicted_unless_that_makes_enough_room():
    assert victims(A, new(2), old("low", 1), old("peer", 3, 100)) == {}


@pytest.mark.parametrize(
    "host", [node("a", cordoned=True), node("a", taints=["ml:NoSchedule"]), node("a", cpu=1)]
)
def test_nothing_is_evicted_from_a_node_that_would_refuse_the_pod_when_empty(host):
    assert victims(host, new(2), old("hog", 4)) == {}


ORDER = {
    "the lower priority": ([old("x", 2, 1, minutes=90), old("y", 2, 2)], ["x"]),
    "the younger of equals": ([old("x", 2, minutes=5), old("y", 2)], ["x"]),
    "one that has not started": ([old("x", 2, minutes=None), old("y", 2, minutes=1)], ["x"]),
    "two low ones before one higher": (
        [old("x", 1, 1), old("y", 1, 2), old("z", 2, 3)],
        ["y", "x"],
    ),
    "not a low one that would not help": ([old("x", 1, 1), old("y", 3, 2)], ["y"]),
    "whether or not another is leaving": ([old("x", 2, 1), terminating(old("y", 2, 2))], ["x"]),
}


@pytest.mark.parametrize(("occupants", "expected"), ORDER.values(), ids=list(ORDER))
def test_who_goes(occupants, expected):
    assert victims(A, new(2), occupants) == {"a": expected}


def test_one_pod_goes_for_a_slot():
    assert victims(node("a", pods=2), new(1), old("x", 1, 1), old("y", 1, 2)) == {"a": ["x"]}


def test_the_holder_of_a_port_goes_and_not_the_lowest():
    occupants = [old("low", 1), old("holder", 1, 9, container=PORT)]
    assert victims(A, new(1, PORT), occupants) == {"a": ["holder"]}


GUARDED = old("db", 2, 1, labels=DB)
BUDGETS = {
    "is used up": (budget(), "other"),
    "allows one more": (budget(1), "db"),
    "is in another namespace": (budget(namespace="other"), "db"),
    "has no selector": (budget(spec={}), "db"),
    "has counted the pod already": (budget(disruptedPods={"db": ago(1)}), "db"),
}


@pytest.mark.parametrize(("guard", "expected"), BUDGETS.values(), ids=list(BUDGETS))
def test_who_goes_when_a_budget(guard, expected):
    assert victims(A, new(2), GUARDED, old("other", 2, 2), guard) == {"a": [expected]}


def test_a_budget_with_an_empty_selector_covers_nothing():
    [only] = choices(A, new(4), GUARDED, budget(spec={"selector": {}}))
    assert only.violated == ()


def test_a_budget_never_covers_a_pod_without_labels():
    others = {"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}
    [only] = choices(A, new(4), old("bare", 4), budget(spec={"selector": others}))
    assert only.violated == ()


def test_a_budget_is_broken_if_nothing_else_serves():
    [only] = choices(A, new(4), GUARDED, budget())
    assert only.violated == (Ref("PodDisruptionBudget", "default", "db"),)


def test_a_budget_is_spent_on_the_most_important_pod_first():
    assert victims(A, new(2), GUARDED, old("top", 2, 2, labels=DB), budget(1)) == {"a": ["top"]}


def filling(on, *priorities, minutes=60):
    cpu = 4 // len(priorities)
    return [old(f"{on}{i}", cpu, p, on=on, minutes=minutes) for i, p in enumerate(priorities)]


LOWEST = -(2**31)
# Each holds the better node's pods first. The later rules would choose the other, or neither.
NODE_CHOICE = {
    "fewest broken budgets": (filling("a", 9), [old("db", 4, on="b", labels=DB), budget()]),
    "the lowest top priority": (filling("a", 1, 1), filling("b", 2)),
    "the lowest sum of priorities": (filling("a", 5, 1), filling("b", 5, 2, minutes=1)),
    "a negative priority adds to the sum": (filling("a", -5), filling("b", -5, -9, minutes=1)),
    "the sum before the number": (filling("a", 5, LOWEST, LOWEST, LOWEST), filling("b", 5, 1)),
    "fewest victims": (filling("a", 5), filling("b", 5, LOWEST, minutes=1)),
    "the latest start": (filling("a", 5, minutes=1), filling("b", 5)),
    "the latest start of the oldest top victim": (
        filling("a", 5, 5, minutes=30),
        [old("b0", 2, 5, on="b", minutes=1), old("b1", 2, 5, on="b")],
    ),
}


@pytest.mark.parametrize(("better", "worse"), NODE_CHOICE.values(), ids=list(NODE_CHOICE))
def test_the_node_is_chosen_by(better, worse):
    assert list(victims(A, B, new(4), better, worse)) == ["a"]


def test_equally_good_nodes_are_all_listed():
    assert victims(A, B, new(4), filling("a", 5), filling("b", 5)) == {"a": ["a0"], "b": ["b0"]}


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("1.29.10", "a"), ("1.29.11", "b"), ("1.30.6", "a"), ("1.30.7", "b"),
        ("1.31.2", "a"), ("1.31.3", "b"), ("1.32.0", "b"),
    ],
)  # fmt: skip
def test_older_releases_rank_a_node_by_its_victim_over_budget(version, expected):
    on_a = [old("db-a", 2, 1, labels=DB), old("top", 2, 9)]
    on_b = old("db-b", 4, 5, on="b", labels=DB)
    assert list(victims(A, B, new(4), on_a, on_b, budget(), version=version)) == [expected]


@pytest.mark.parametrize(("guarded", "found"), [(0, 100), (110, 1)])
def test_the_search_stops_at_a_hundred_nodes_unless_all_break_a_budget(guarded, found):
    names = [f"n{i:03}" for i in range(120)]
    hogs = [old(n, 4, on=n, labels=DB if i < guarded else {}) for i, n in enumerate(names)]
    best = choices([node(name) for name in names], new(4), hogs, budget())
    assert [each.violated for each in best] == [()] * found


def test_a_pod_that_repels_or_is_repelled_goes():
    occupants = [old("db", 1, labels=DB), old("shy", 1, spec=anti_affinity("web")), old("x", 1)]
    assert victims(A, new(1, **anti_affinity("db")), occupants) == {"a": ["db", "shy"]}


def test_a_pod_on_another_node_is_never_evicted():
    nodes, apart = [node(name, zone="z") for name in "ab"], anti_affinity("db", ZONE)
    assert victims(nodes, new(1, **apart), old("hog", 4), old("db", 1, on="b", labels=DB)) == {
        "b": ["db"]
    }


@pytest.mark.parametrize(("priority", "expected"), [(100, {"a": ["hog"]}), (99, {})])
def test_affinity_to_a_pod_of_lower_priority_rules_the_node_out(priority, expected):
    term = {"labelSelector": {"matchLabels": DB}, "topologyKey": HOST}
    pod = new(1, affinity={"podAffinity": {REQUIRED: [term]}})
    assert victims(A, pod, old("db", 1, priority, labels=DB), old("hog", 3)) == expected


@pytest.mark.parametrize(("priority", "expected"), [(100, ["y", "x"]), (99, ["x"])])
def test_room_is_kept_for_a_nominated_pod_unless_its_priority_is_lower(priority, expected):
    nominee = nominated(pending("nominee", requests={"cpu": 2}), "a", priority)
    assert victims(A, new(2), old("x", 2, 1), old("y", 2, 2), nominee) == {"a": expected}


@pytest.mark.parametrize(("spec", "expected"), [({}, {"a": ["hog"]}), (anti_affinity("web"), {})])
def test_a_nominated_pod_repels_only_if_a_placed_one_gave_the_filter_work(spec, expected):
    nominee = nominated(pending("nominee", spec=anti_affinity("web")), "a", 100)
    assert victims(A, new(1), old("hog", 4, spec=spec), nominee) == expected


def spreading(cpu, selector):
    rule = {"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule"}
    return new(cpu, topologySpreadConstraints=[rule | {"labelSelector": selector}])


SKEWED = [A, B, old("full", 4, 100, on="b"), spreading(1, {"matchLabels": WEB})]


def test_pods_go_to_even_out_a_spread():
    assert victims(*SKEWED, old("web", 1, labels=WEB), old("x", 1)) == {"a": ["web"]}


def test_a_terminating_victim_lowers_a_spread_that_never_counted_it():
    occupants = [old("peer", 1, 100, labels=WEB), terminating(old("leaving", 1, labels=WEB))]
    assert victims(*SKEWED, occupants) == {"a": ["leaving"]}


CLAIMING = new(1, resourceClaims=[{"name": "card", "resourceClaimName": "card"}])
GPU_NODE = [A, device_class(), devices_on("a", device("d")), old("holder", 4)]


def test_a_pod_goes_for_room_beside_a_free_device():
    assert victims(GPU_NODE, CLAIMING, claim()) == {"a": ["holder"]}


def test_a_victims_device_is_not_freed():
    assert victims(GPU_NODE, CLAIMING, claim(), held("a", "d")) == {}


def test_nothing_is_evicted_for_a_claim_with_an_error():
    assert victims(GPU_NODE, CLAIMING, claim(choice(count=33))) == {}
