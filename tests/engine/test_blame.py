"""Incidents in which the first thing that meets the eye is innocent."""

import pytest

from diagnosis import Options
from tests.engine import add_ons
from tests.engine.scenes import (
    REQUIRED,
    ago,
    controlled,
    crashing,
    created,
    deployment,
    explain,
    in_namespace,
    kinds,
    owned,
    pending,
    remedy,
    running,
)
from tests.lab.builders import node, workload

WEB = "Deployment/web"
GPU = "nvidia.com/gpu"
ONE_CPU = {"requests": {"cpu": 1}}


def stuck(**options):
    return deployment({"on": [None], **ONE_CPU} | options)


def full(name, **options):
    return [node(name, **options), *created(5000, running("hog", name, requests={"cpu": 4}))]


def rolled_out(minutes_until_lost):
    """Revision 2 chose pool main 20 minutes ago, and finished. Its pod is 10 minutes old."""
    chosen = {"on": [None], "requests": {"cpu": 3}, "spec": {"nodeSelector": {"pool": "main"}}}
    web = deployment({"on": [], "requests": {"cpu": 3}}, chosen, replicas=1)
    created(5000, web[0])
    created(20, web[2])
    web[2]["metadata"]["generation"] = 1
    done = 'ReplicaSet "web-h2" has successfully progressed.'
    lost_at = ago(20 - minutes_until_lost)
    web[0]["status"] = {
        "conditions": [
            {"type": "Progressing", "reason": "NewReplicaSetAvailable", "message": done},
            {"type": "Available", "status": "False", "lastTransitionTime": lost_at},
        ]
    }
    return web


def newcomer(made, bound, priority=1000):
    spec = {"priority": priority, "priorityClassName": "high"}
    objects = deployment({"on": ["a"], "requests": {"cpu": 3}, "spec": spec}, name="ingester")
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": ago(bound)}
    objects[-1]["status"]["conditions"].append(scheduled)
    return created(made, *objects)


MAIN = [node("a", labels={"pool": "main"}), node("b")]


def test_a_preempted_workload_is_told_so_and_is_not_rolled_back():
    report = explain(WEB, MAIN, rolled_out(10), newcomer(10, 9.5))
    assert str(report.culprit) == "deployment/ingester"
    assert "preempted by Deployment ingester" in report.headline
    assert "rollback" not in kinds(report) and not report.rollback.helps


@pytest.mark.parametrize("other", [newcomer(15, 15), newcomer(5, 5), newcomer(10, 9.5, priority=0)])
def test_nobody_was_preempted_unless_a_higher_pod_waited_just_then(other):
    assert "preempt" not in explain(WEB, MAIN, rolled_out(10), other).headline


def test_a_hidden_preemptor_and_its_class_are_not_named():
    other, hidden = in_namespace("secret", newcomer(10, 9.5)), Options(visible=lambda n: False)
    report = explain(WEB, MAIN, rolled_out(10), other, options=hidden)
    assert "preempted" in report.headline and report.culprit.kind == "Capacity"
    assert not any(word in report.summary for word in ("secret", "ingester", "PriorityClass"))


@pytest.mark.parametrize(("served", "culprit"), [(10, "capacity/main"), (0, "deployment/web")])
def test_a_revision_is_cleared_only_if_it_served(served, culprit):
    report = explain(WEB, full("a", labels={"pool": "main"}), node("b"), rolled_out(served))
    assert str(report.culprit) == culprit


def test_a_rollout_that_finished_with_no_replicas_proves_nothing():
    web = rolled_out(10)
    web[2]["metadata"]["generation"] = 2
    assert explain(WEB, full("a", labels={"pool": "main"}), node("b"), web).culprit.name == "web"


def with_kubelet(version, built):
    built["status"]["nodeInfo"] = {"kubeletVersion": version}
    return built


@pytest.mark.parametrize(
    ("old", "version", "upgrading"),
    [
        ({"taints": ["eks.amazonaws.com/nodegroup=unschedulable:NoSchedule"]}, "v1.33.5", True),
        ({"cordoned": True, "labels": {"kubernetes.azure.com/upgrade-status": "x"}}, "", True),
        ({"cordoned": True}, "v1.32.9", True),
        ({"cordoned": True}, "v1.33.5-gke.100", True),
        ({"cordoned": True}, "v1.33.5-gke.200", False),
    ],
)
def test_an_upgrade_is_named_and_not_undone(old, version, upgrading):
    pool = {"pool": "general"}
    new, hog = full("new", labels=pool)
    nodes = [
        with_kubelet("v1.33.5-gke.200", new),
        with_kubelet(version, node("old", **old | {"labels": old.get("labels", {}) | pool})),
        node("data", taints=["dedicated=data:NoSchedule"]),
    ]
    report = explain(WEB, nodes, hog, stuck())
    assert str(report.culprit) == "node/old"
    assert ("cordoned for an upgrade" in report.headline) == upgrading
    assert kinds(report)[0] == ("add-capacity" if upgrading else "uncordon")
    assert not {"add-toleration", "remove-taint"}.intersection(kinds(report))


@pytest.mark.parametrize(
    ("master", "rule", "code"),
    [
        ({"cordoned": True}, ("lifecycle", "NotIn", "spot"), "node-affinity"),
        ({"cordoned": True}, ("lifecycle", "DoesNotExist"), "node-affinity"),
        (
            {"taints": ["node-role.kubernetes.io/master:NoSchedule"]},
            ("lifecycle", "NotIn", "spot"),
            "node-affinity",
        ),
        ({"cordoned": True}, ("kubernetes.io/role", "In", "master"), "node-cordoned"),
        ({"cpu": "500m"}, ("lifecycle", "NotIn", "spot"), "insufficient-resource"),
    ],
)
def test_a_closed_master_counts_only_for_a_pod_that_asks_for_it(master, rule, code):
    terms = {"nodeSelectorTerms": [{"matchExpressions": [add_ons.rule(*rule)]}]}
    web = stuck(spec={"affinity": {"nodeAffinity": {REQUIRED: terms}}})
    nodes = [
        node("m", labels={"kubernetes.io/role": "master"}, **master),
        node("w", labels={"lifecycle": "spot"}),
    ]
    assert explain(WEB, nodes, web).causes[0].code == code


def gpu_report(*others):
    hog = created(5000, running("train", "busy", requests={"cpu": 4, GPU: 1}))
    web = stuck(requests={"cpu": 1, GPU: 1})
    return explain(WEB, node("busy", resources={GPU: 1}), hog, web, *others)


def test_a_full_gpu_node_does_not_hide_one_whose_plugin_is_down():
    idle, agent = (
        node("idle", resources={GPU: 0}),
        workload("DaemonSet", name="nvidia-device-plugin"),
    )
    plugin = [agent, crashing(owned(running("nvidia-device-plugin-x", "idle"), agent))]
    assert str(gpu_report(idle).culprit) == "node/idle"
    assert str(gpu_report(idle, plugin).culprit) == "daemonset/nvidia-device-plugin"


@pytest.mark.parametrize(
    "other",
    [
        node("idle"),
        node("idle", resources={GPU: 0, "nvidia.com/mig-1g.5gb": 7}),
        node("idle", resources={GPU: 0}, taints=["team=ml:NoSchedule"]),
        *created(2, node("idle", resources={GPU: 0})),
    ],
)
def test_a_node_that_was_never_going_to_offer_it_yet_is_innocent(other):
    assert gpu_report(other).culprit.kind == "Capacity"


def builds(waiting):
    placed = created(11, *(running(f"runner-{n}", "a", requests={"cpu": 2}) for n in (0, 1)))
    rest = [pending(f"runner-{n + 2}", requests={"cpu": 2}) for n in range(waiting)]
    return [*created(5000, node("a")), *placed, *rest]


@pytest.mark.parametrize("own_owners", [False, True])
def test_a_flood_has_one_culprit_and_one_fix_for_all(own_owners):
    objects = builds(10)
    for pod in objects[1:] if own_owners else ():
        controlled(pod, "actions.github.com/v1alpha1", "EphemeralRunner", pod["metadata"]["name"])
    for name in ("runner-2", "runner-11"):
        report = explain(f"Pod/{name}", objects)
        assert str(report.culprit) == "capacity/cluster"
        assert report.remedies[0].title.startswith("Add about 5 nodes")


def test_no_single_build_is_blamed_for_starving_another_workload():
    web = stuck()
    created(5000, web[0], web[1])
    report = explain(WEB, builds(1), web)
    assert report.culprit.kind == "Capacity"
    assert "pod runner-0 and others like it (4 cpu, 2 pods" in report.causes[0].message


def test_only_the_pods_that_new_nodes_would_take_are_counted():
    term = {
        "labelSelector": {"matchLabels": {"app": "gone"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    never = [
        pending("lonely", **ONE_CPU, spec={"affinity": {"podAffinity": {REQUIRED: [term]}}}),
        pending("unheard", **ONE_CPU, spec={"schedulerName": "absent"}, status={}),
    ]
    title = remedy(explain("Pod/runner-2", builds(4), never), "add-capacity").title
    assert title.startswith("Add about 2 nodes") and "the 4 pods" in title


@pytest.mark.parametrize(("ran_on", "culprit"), [("closed", "Node"), ("open", "Capacity")])
def test_a_new_taint_is_blamed_where_the_nodes_that_are_left_are_full(ran_on, culprit):
    nodes = [node("open", cpu=1), node("closed", cpu=4, taints=["maintenance=true:NoSchedule"])]
    others = created(600, running("other", "open", requests={"cpu": 1})) * (ran_on == "closed")
    web = deployment({"on": [ran_on, None], "requests": {"cpu": 1}})
    report = explain("Deployment/web", nodes, others, web)
    assert report.culprit.kind == culprit
    assert (report.causes[0].code == "taint") == (culprit == "Node")
