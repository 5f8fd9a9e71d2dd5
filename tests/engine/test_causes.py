import msgspec
import pytest

from diagnosis import Options
from tests.engine.scenes import (
    ago,
    anti_affinity,
    deployment,
    event,
    explain,
    owned,
    pending,
    running,
    stateful_set,
)
from tests.lab.builders import node, resource, workload

GPU = "nvidia.com/gpu"
PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}
FULL = [node("a"), running("hog", "a", requests={"cpu": 4})]


def selecting(**labels):
    return pending("p", spec={"nodeSelector": labels})


CASES = {
    "a forgotten toleration, not the nodes without the device": (
        [node("cpu"), node("gpu", resources={GPU: 1}, taints=["gpu:NoSchedule"])],
        pending("p", requests={GPU: 1}),
        "taint",
        "Node gpu has the taint gpu:NoSchedule",
    ),
    "the pool it selects, not the others": (
        [node("a", labels={"pool": "x"}, cpu=1), node("b"), node("c")],
        pending("p", requests={"cpu": 2}, spec={"nodeSelector": {"pool": "x"}}),
        "insufficient-resource",
        "Because of its nodeSelector, it can use only 1 of 3 nodes: a.",
    ),
    "a misspelled key": (
        [node("a", labels={"disktype": "ssd"})],
        selecting(disktpye="ssd"),
        "node-selector",
        "the nodes have disktype=ssd: probably a typo",
    ),
    "another number is no misspelling": (
        [node("a", labels={"pool": "workers-v2"})],
        selecting(pool="workers-v3"),
        "node-selector",
        "no node matches: pool is workers-v2.",
    ),
    "a toleration with the wrong value": (
        [node("a", taints=["team=ml:NoSchedule"])],
        pending("p", spec={"tolerations": [{"key": "team", "value": "ML"}]}),
        "taint",
        'has the value "ML", not "ml"',
    ),
    "each node lacks something else": (
        [node("a", cpu=1), node("b", memory="1Gi")],
        pending("p", requests={"cpu": 2, "memory": "2Gi"}),
        "insufficient-resource",
        "2 cpu and 2Gi memory, and none of a and b has room for all of that",
    ),
    "a request as the manifest spells it": (
        [node("a", cpu=1)],
        pending("p", requests={"cpu": "1500m"}),
        "insufficient-resource",
        "It requests 1500m cpu",
    ),
    "a RuntimeClass's overhead": (
        [node("a")],
        pending("p", requests={"cpu": 4}, spec={"overhead": {"cpu": 1}, "runtimeClassName": "vm"}),
        "insufficient-resource",
        "4 for container app and 1 overhead of RuntimeClass vm",
    ),
    "room that preemption has promised to another pod": (
        [node("a"), pending("vip", requests={"cpu": 4}, status={"nominatedNodeName": "a"})],
        pending("p", requests={"cpu": 1}),
        "insufficient-resource",
        "pod vip (4 cpu, nominated)",
    ),
    "a claim in the wrong namespace": (
        [node("a"), resource("v1", "PersistentVolumeClaim", "data", "staging")],
        pending("p", spec={"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}),
        "pvc-missing",
        "There is one in staging",
    ),
}


@pytest.mark.parametrize(("cluster", "stuck", "code", "words"), CASES.values(), ids=CASES)
def test_the_leading_cause(cluster, stuck, code, words):
    report = explain("Pod/p", cluster, stuck)
    assert (report.stage, report.causes[0].code) == ("unschedulable", code)
    assert words in f"{report.summary} {report.causes[0].message}"
    blocking = {blocker.code for blockers in report.nodes.values() for blocker in blockers}
    assert {cause.code for cause in report.causes} == blocking


def terminating(pod):
    pod["metadata"]["deletionTimestamp"] = ago(0)
    return pod


OUTLOOKS = {
    "nothing is coming": (FULL, {}, False, "will not clear"),
    "preemption is possible": (FULL, {"spec": {"priority": 9}}, None, "can preempt"),
    "unless it is forbidden": (
        FULL,
        {"spec": {"priority": 9, "preemptionPolicy": "Never"}},
        False,
        "will not clear",
    ),
    "preemption is under way": (
        [node("a"), terminating(running("hog", "a", requests={"cpu": 4}))],
        {"status": {"nominatedNodeName": "a"}},
        True,
        "Preemption is in progress",
    ),
    "a node is on its way": (
        [*FULL, event("p", "TriggeredScaleUp", "pod triggered scale-up: [{g 1->2 (max: 5)}]")],
        {},
        True,
        "Cluster Autoscaler is adding a node",
    ),
    "a Job that may finish does not hide the autoscaler": (
        [
            node("a"),
            owned(running("cron", "a", requests={"cpu": 4}), workload("Job", name="cron")),
            event("p", "NotTriggerScaleUp", "max node group size reached"),
        ],
        {},
        None,
        "max node group size reached”. It may clear by itself when the Job pods on a finish.",
    ),
    "a node is overdue": (
        [*FULL, event("p", "Nominated", "Pod should schedule on: x", 40, "karpenter")],
        {},
        None,
        "which is too long",
    ),
    "Karpenter has given up since": (
        [
            *FULL,
            event("p", "Nominated", "Pod should schedule on: x", 9, "karpenter"),
            event("p", "FailedScheduling", "exceed limits for nodepool", 1, "karpenter"),
        ],
        {},
        False,
        "exceed limits for nodepool",
    ),
}


@pytest.mark.parametrize(("cluster", "options", "clears", "words"), OUTLOOKS.values(), ids=OUTLOOKS)
def test_whether_it_clears_by_itself(cluster, options, clears, words):
    report = explain("Pod/p", cluster, pending("p", requests={"cpu": 1}, **options))
    assert report.outlook.clears is clears
    assert words in report.summary


def test_a_change_is_named_with_what_still_serves():
    web = deployment(
        {"requests": {"cpu": "500m"}, "on": ["a", "a"]},
        {"requests": {"cpu": 50}, "image": "app:2", "on": [None]},
    )
    report = explain("Deployment/web", node("a"), web)
    assert report.summary.startswith("Revision 2 raised the cpu request from 500m to 50.")
    assert report.health.headline == "1 new pod Pending"
    assert report.health.serving == "2 of 2 old pods are still serving."
    assert "image: registry.example/app:1 → app:2" in report.changes


def test_a_change_that_has_no_bearing_is_not_blamed():
    web = deployment({"on": ["a"]}, {"image": "app:2", "on": [None]})
    report = explain("Deployment/web", node("a", cordoned=True), web)
    assert report.summary == "Node a is cordoned. This will not clear by itself."


def test_a_stateful_set_pod_older_than_its_template():
    db = stateful_set({"requests": {"cpu": 9}, "on": [None]}, {"requests": {"cpu": 1}, "on": []})
    assert "db-0 is older" in explain("StatefulSet/db", node("a"), db).summary


def test_pods_of_hidden_namespaces_are_counted_and_never_named():
    repels = anti_affinity("p", namespaceSelector={})
    hog = running("payroll", "a", "hr", requests={"cpu": 4}, container=PORT, spec=repels)
    stuck = pending("p", labels={"app": "p"}, requests={"cpu": 1}, container=PORT)
    hiding = Options(visible=lambda namespace: namespace != "hr")
    shown, hidden = (
        msgspec.json.encode(explain("Pod/p", node("a"), hog, stuck, options=options)).decode()
        for options in (None, hiding)
    )
    assert "hr/payroll" in shown
    assert "payroll" not in hidden
    assert "hr/" not in hidden
    assert "a pod in another namespace" in hidden


def test_the_report_does_not_depend_on_the_order_of_the_objects():
    objects = [node(name) for name in "abc"]
    objects += deployment({"spec": anti_affinity("web"), "on": ["a", "b", "c", None]})
    assert explain("Deployment/web", objects) == explain("Deployment/web", objects[::-1])


def test_a_daemon_set_pod_is_explained_from_its_own_node():
    daemons = workload("DaemonSet", name="agent", requests={"cpu": 1})
    field = {"key": "metadata.name", "operator": "In", "values": ["a"]}
    terms = {"nodeSelectorTerms": [{"matchFields": [field]}]}
    pin = {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}
    stuck = owned(pending("agent-1", requests={"cpu": 1}, spec=pin), daemons)
    report = explain("DaemonSet/agent", FULL, node("idle"), daemons, stuck)
    assert [cause.code for cause in report.causes] == ["insufficient-resource", "node-affinity"]
    assert "More nodes cannot help: the pod can run only on a." in report.notes


def test_nodes_that_are_only_too_small_are_not_said_to_lack_a_device():
    pool = {"pool": "shop"}
    nodes = [node("a", labels=pool), node("b", labels=pool, taints=["t:NoSchedule"]), node("c")]
    report = explain("Pod/p", nodes, pending("p", requests={"cpu": 9}, spec={"nodeSelector": pool}))
    assert "Because of its nodeSelector and taints, it can use only 1 of 3" in report.summary
