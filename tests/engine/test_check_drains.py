import pytest

from diagnosis import Options, TargetError
from tests.engine.forecasts import codes, forecast, only, verdicts
from tests.engine.scenes import (
    anti_affinity,
    controlled,
    crashing,
    deployment,
    in_namespace,
    owned,
    running,
    stateful_set,
)
from tests.lab.builders import ZONE, node, resource, workload

NODES = [node(name, cpu=4, zone=f"zone-{name}") for name in "abc"]


def web(*on, cpu=1, **options):
    return deployment({"on": on, "requests": {"cpu": cpu}, **options})


def budget(name="web", **rule):
    spec = {"selector": {"matchLabels": {"app": "web"}}, **rule}
    return resource("policy/v1", "PodDisruptionBudget", name, "default", spec=spec)


def spread(**more):
    rule = {"topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **more}
    return {
        "topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": "web"}}}]
    }


def unready(objects):
    crashing(objects[-1])
    return objects


FOR_EVER = {"tolerations": [{"operator": "Exists"}]}
A_WHILE = {"tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30}]}
OPERATED = controlled(running("web", "a"), "db.example/v1", "Cluster", "web")
BUDGET = "disruption-budget"
# The objects, and for a drain and a loss of node a: the verdict, the first cause, and whether it
# serves nothing meanwhile.
MOVES = {
    "room elsewhere": ([web("a", "b")], ("fits", None, False), ("fits", None, False)),
    "its only pod": ([web("a")], ("fits", None, True), ("fits", None, True)),
    "no room": ([web(*"abc", cpu=3)], *[("stuck", "insufficient-resource", False)] * 2),
    "one at a time": (
        [web("a", "a"), budget(minAvailable=1)],
        ("fits", None, False),
        ("fits", None, True),
    ),
    "a budget of none": (
        [web("a", "b"), budget(maxUnavailable=0)],
        ("stuck", BUDGET, False),
        ("fits", None, False),
    ),
    "a share rounds up": (
        [web(*"abc"), budget(minAvailable="70%")],
        ("stuck", BUDGET, False),
        ("fits", None, False),
    ),
    "two budgets": (
        [web("a", "b"), budget(minAvailable=0), budget("b", minAvailable=0)],
        ("stuck", BUDGET, False),
        ("fits", None, False),
    ),
    "another pod has spent it": (
        [unready(web("a", "b")), budget(minAvailable=1)],
        ("stuck", BUDGET, False),
        ("fits", None, True),
    ),
    "a pod that is not ready may go": (
        [unready(web("b", "a")), budget(minAvailable=1)],
        ("fits", None, False),
        ("fits", None, False),
    ),
    "a spread counts the zone": (
        [web(*"abc", spec=spread())],
        *[("stuck", "topology-spread", False)] * 2,
    ),
    "unless it honours taints": (
        [web(*"abc", spec=spread(nodeTaintsPolicy="Honor"))],
        *[("fits", None, False)] * 2,
    ),
    "a StatefulSet": (
        [stateful_set({"on": ["a", "b"]}, name="web")],
        ("fits", None, False),
        ("stuck", "node-not-ready", False),
    ),
    "a bare pod": (
        [running("web", "a")],
        ("stuck", "node-cordoned", True),
        ("stuck", "node-not-ready", True),
    ),
    "an operator's pod": ([OPERATED], ("fits", None, False), ("unknown", None, False)),
    "it tolerates all": (
        [web("a", "b", spec=FOR_EVER)],
        ("fits", None, False),
        ("stuck", "node-not-ready", False),
    ),
    "for a while": ([web("a", "b", spec=A_WHILE)], *[("fits", None, False)] * 2),
}


@pytest.mark.parametrize(("objects", "drained", "lost"), MOVES.values(), ids=MOVES)
def test_what_becomes_of_a_workload(objects, drained, lost):
    for action, expected in (("drain", drained), ("lose", lost)):
        one = only(forecast([*NODES, *objects], **{action: ["a"]}))
        assert (one.verdict, next(iter(codes(one)), None), one.serves_nothing) == expected, action


@pytest.mark.parametrize("action", ["drain", "lose"])
def test_only_capacity_is_offered_for_what_has_not_happened(action):
    (fix,) = only(forecast([*NODES, web(*"abc", cpu=3)], **{action: [f"{ZONE}=zone-a"]})).fixes
    assert (fix.remedy.kinds, fix.remedy.commands) == (["add-capacity"], [])
    assert fix.remedy.title.startswith("Add 1 node of 4 cpu")
    assert action == "drain" or "zone-a" not in fix.remedy.title


def test_a_workload_that_was_short_already_is_no_worse():
    short = deployment({"on": ["a", "b"]}, {"on": [None], "requests": {"cpu": 9}})
    assert forecast([*NODES, short], drain=["a"]).verdict == "fits"


def test_daemons_and_static_pods_stay():
    daemon = owned(running("agent-1", "a"), workload("DaemonSet", name="agent"))
    static = controlled(running("etcd-a", "a"), "v1", "Node", "a")
    assert forecast([*NODES, daemon, static], drain=["a"]).workloads == []


def test_manifests_are_applied_before_the_drain():
    grown = workload(name="web", replicas=3, requests={"cpu": 3})
    assert verdicts(forecast(NODES, grown)) == {"web": "fits"}
    assert verdicts(forecast(NODES, grown, drain=["a"])) == {"web": "stuck"}


@pytest.mark.parametrize("drained", "abc")
def test_a_new_pod_may_land_on_the_node_that_is_drained_and_hold_it(drained):
    nodes = [node(name, cpu=4) for name in "abc"]
    found = forecast(nodes, workload(name="web"), budget(minAvailable=1), drain=[drained])
    assert only(found).verdict == "may-stick"
    assert "where the pods of this change land" in only(found).summary


def test_a_drain_that_is_held_wherever_the_new_pods_land_is_stuck():
    nodes = [node(name, cpu=4) for name in "abc"]
    manifest = workload(name="web", replicas=4, requests={"cpu": 2})
    found = forecast(nodes, manifest, budget(maxUnavailable=0), drain=["a,b"])
    assert only(found).verdict == "stuck"


def test_a_hidden_workload_counts_and_is_not_named():
    secret = in_namespace(
        "secret", deployment({"on": [*"abc"], "requests": {"cpu": 3}}, name="plans")
    )
    options = Options(visible=lambda namespace: namespace == "default")
    found = forecast([*NODES, secret, web("a", "b", "c")], drain=["a"], options=options)
    assert (found.verdict, len(found.hidden), verdicts(found)) == ("stuck", 1, {"web": "stuck"})
    assert "plans" not in str(found.as_json()) and "secret" not in str(found.as_json())


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("a", 1),
        ("node/A", 1),
        ("a,b", 2),
        (f"{ZONE}!=zone-a", 2),
        (f"{ZONE} in (zone-a, zone-b),!x", 2),
        (ZONE, 3),
    ],
)
def test_nodes_are_named_or_selected(text, number):
    everywhere = [deployment({"on": [name]}, name=name) for name in "abc"]
    assert len(forecast([*NODES, *everywhere], lose=[text]).workloads) == number


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,d", "the label d"),
        (f"{ZONE}=zone-d", "zone-a, zone-b and zone-c"),
        ("a b", "not a node's name"),
        ("", "not a node's name"),
    ],
)
def test_no_such_nodes(text, words):
    with pytest.raises(TargetError, match=words):
        forecast(NODES, drain=[text])


def test_a_budget_is_not_to_be_loosened_for_a_pod_with_no_other_node():
    pinned = web("a", spec={"nodeSelector": {ZONE: "zone-a"}})
    one = only(forecast([*NODES, pinned, budget(minAvailable=1)], drain=["a"]))
    assert "no other node" in one.summary
    assert one.fixes[-1].remedy.risk.startswith("Do not loosen")


def test_a_quota_lets_go_of_the_pods_of_a_lost_node():
    amounts = {"spec": {"hard": {"cpu": "2"}}, "status": {"used": {"cpu": "2"}}}
    full = resource("v1", "ResourceQuota", "team", "default", **amounts)
    assert forecast([*NODES, web("a", "b"), full], lose=["a"]).verdict == "fits"


def job(**spec):
    made = workload("Job", name="web")
    made["spec"] |= spec
    return [made, owned(running("web-1", "a", labels={"app": "web"}), made)]


@pytest.mark.parametrize("action", ["drain", "lose"])
@pytest.mark.parametrize(
    ("spec", "verdict"),
    [
        ({"backoffLimit": 1}, "fits"),
        ({"backoffLimit": 0}, "stuck"),
        ({"backoffLimit": 0, "podFailurePolicy": {"rules": []}}, "unknown"),
    ],
)
def test_a_lost_pod_counts_against_its_job(action, spec, verdict):
    assert only(forecast([*NODES, job(**spec)], **{action: ["a"]})).verdict == verdict


def test_a_budget_that_cannot_count_a_jobs_pods():
    one = only(forecast([*NODES, job(), budget(maxUnavailable=1)], drain=["a"]))
    assert (one.verdict, "cannot count" in one.summary) == ("stuck", True)


def test_a_drain_warns_of_the_data_that_it_deletes():
    cache = web("a", spec={"volumes": [{"name": "cache", "emptyDir": {}}]})
    (warning,) = forecast([*NODES, cache], drain=["a"]).warnings
    assert "--delete-emptydir-data" in warning and "default/web" in warning


def test_a_drained_node_lets_go_of_its_volumes():
    source = {"csi": {"driver": "csi.example", "volumeHandle": "v"}}
    volume = resource("v1", "PersistentVolume", "v", spec=source)
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    spec = {"volumeName": "v", "accessModes": ["ReadWriteOnce"]}
    claim = resource("v1", "PersistentVolumeClaim", "data", "default", metadata=bound, spec=spec)
    uses = {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]}
    objects = [*NODES, volume, claim, web("a", spec=uses)]
    assert [forecast(objects, **{k: ["a"]}).verdict for k in ("drain", "lose")] == [
        "fits",
        "unknown",
    ]


def test_a_spread_rule_is_told_to_pass_over_a_lost_zone():
    fix = only(forecast([*NODES, web(*"abc", spec=spread())], lose=["a"])).fixes[0]
    assert "nodeTaintsPolicy: Honor" in fix.remedy.title and not fix.remedy.verified


def test_the_count_for_all_gives_pods_that_keep_apart_a_node_each():
    apart = web(*"abc", cpu="100m", spec=anti_affinity("web"))
    small = deployment({"on": "ab", "requests": {"cpu": "100m"}}, name="api")
    found = forecast([*NODES, apart, small], drain=["a,b,c"])
    assert all("3 nodes" in each.fixes[0].remedy.title for each in found.workloads)


@pytest.mark.parametrize("typed", ["zone-a", "zone=zone-a"])
def test_a_zone_without_its_label_gets_a_hint(typed):
    with pytest.raises(TargetError, match=f"Did you mean {ZONE}=zone-a"):
        forecast(NODES, lose=[typed])
