from datetime import timedelta

import pytest

from diagnosis import Ref
from tests.engine.add_ons import autoscaler_status, event_about, node_group
from tests.engine.scenes import NOW, created, deployment, event, explain, kinds, running
from tests.lab.builders import node

GROUP = "eks-apps-12ab"
FULL = [
    node("a", cpu=4, labels={"eks.amazonaws.com/nodegroup": "apps"}),
    *created(600, running("other", "a", requests={"cpu": 3})),
]
OTHER = node_group("eks-builds-34cd", 1, 5)
TRIGGERED = f"pod triggered scale-up: [{{{GROUP} 1->2 (max: 5)}}]"
TEXT = f"""Cluster-autoscaler status at 2026-01-01 12:00:00 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=1 unready=0 notStarted=0 registered=1 longUnregistered=0)
  ScaleUp:     NoActivity (ready=1 registered=1)

NodeGroups:
  Name:        {GROUP}
  Health:      Healthy (ready=1 longUnregistered=0 cloudProviderTarget=1 (minSize=0, maxSize=1))
  ScaleUp:     NoActivity (ready=1 cloudProviderTarget=1)
"""


def web(**options):
    return deployment({"on": [None, None], "requests": {"cpu": 3}} | options)


def said(reason, message, minutes=1):
    return event("web-h1-0", reason, message, minutes, "cluster-autoscaler")


def not_triggered(why):
    return said("NotTriggerScaleUp", f"pod didn't trigger scale-up: {why}")


@pytest.mark.parametrize(
    "status", [autoscaler_status(node_group(GROUP, 1, 1), OTHER), autoscaler_status(text=TEXT)]
)
def test_a_group_at_its_maximum(status):
    report = explain("Deployment/web", FULL, web(), status)
    assert (report.culprit, report.outlook.clears) == (Ref("NodeGroup", "", GROUP), False)
    assert report.remedies[0].title == f"Raise the maximum of node group {GROUP} by at least 2"


def test_the_fix_names_a_managed_group_without_its_uuid():
    status = autoscaler_status(node_group("eks-apps-a4c81f3e-7d1e-52b0-9c44-1f0a6be2d913", 1, 1))
    report = explain("Deployment/web", FULL, web(), status)
    assert report.remedies[0].title == "Raise the maximum of node group eks-apps by at least 2"


def test_a_full_group_is_not_blamed_for_a_pod_that_no_node_of_it_holds():
    objects = [
        autoscaler_status(node_group(GROUP, 1, 1)),
        not_triggered("1 max node group size reached"),
    ]
    report = explain("Deployment/web", FULL, web(requests={"cpu": 9}), objects)
    assert report.culprit.name == "web"
    assert "edit-node-pool" not in kinds(report)


def test_another_pools_trouble_is_not_this_pods():
    failing = node_group("eks-builds-34cd", 5, 5, "Backoff", "quota exceeded")
    report = explain(
        "Deployment/web", FULL, web(), autoscaler_status(node_group(GROUP, 1, 5), failing)
    )
    assert "builds" not in report.summary


@pytest.mark.parametrize(
    ("error", "clears"),
    [
        ("InsufficientInstanceCapacity", None),
        ("VcpuLimitExceeded", False),
        ("MaxSpotInstanceCountExceeded", False),
    ],
)
def test_a_backoff_gives_its_reason(error, clears):
    status = autoscaler_status(node_group(GROUP, 1, 5, "Backoff", error), OTHER)
    report = explain("Deployment/web", FULL, web(), status, said("TriggeredScaleUp", TRIGGERED, 3))
    assert (report.culprit.name, report.outlook.clears) == (GROUP, clears)
    assert error in report.summary
    assert "add-capacity" not in kinds(report)


def test_the_reason_may_be_in_an_event_on_the_status():
    status = autoscaler_status(node_group(GROUP, 1, 5, "Backoff"), OTHER)
    events = [
        event_about(
            "ConfigMap", status["metadata"]["name"], "ScaleUpFailed", words, "kube-system", minutes
        )
        for minutes, words in enumerate((f"{OTHER['name']}: no disk", f"{GROUP}: no address"))
    ]
    assert "no address" in explain("Deployment/web", FULL, web(), status, events).summary


def test_machines_that_never_register():
    report = explain(
        "Deployment/web", FULL, web(), autoscaler_status(node_group(GROUP, 3, 5, lost=2))
    )
    assert "2 machines" in report.summary
    assert report.outlook.clears is False


@pytest.mark.parametrize(("minutes", "clears"), [(3, True), (240, None)])
def test_a_scale_up_is_believed_only_for_a_while(minutes, clears):
    status = autoscaler_status(node_group(GROUP, 2, 2, "InProgress"))
    objects = [*created(minutes, *web(on=[None])), said("TriggeredScaleUp", TRIGGERED)]
    assert explain("Deployment/web", FULL, objects, status).outlook.clears is clears


def test_a_group_at_zero_whose_labels_are_unknown():
    status = autoscaler_status(node_group(GROUP, 1, 5), node_group("eks-render-56ef", 0, 5))
    refusal = not_triggered("2 node(s) didn't match Pod's node affinity/selector")
    report = explain(
        "Deployment/web", FULL, web(spec={"nodeSelector": {"use": "3d"}}), status, refusal
    )
    assert report.culprit.name == "eks-render-56ef"
    assert "node-template/label/use" in report.remedies[0].risk


def test_too_many_unready_nodes_halt_it():
    status = autoscaler_status(node_group(GROUP, 1, 5), health="Unhealthy")
    assert "has stopped adding nodes" in explain("Deployment/web", FULL, web(), status).summary


@pytest.mark.parametrize(("age", "told"), [(timedelta(hours=1), True), (timedelta(days=90), False)])
def test_an_old_status_is_not_believed(age, told):
    status = autoscaler_status(node_group(GROUP, 1, 1), updated=NOW - age)
    summary = explain("Deployment/web", FULL, web(), status).summary
    assert "maximum" not in summary
    assert ("probably down" in summary) is told


@pytest.mark.parametrize(("priority", "ignored"), [(-10, False), (-11, True)])
def test_expendable_pods_get_no_node(priority, ignored):
    status = autoscaler_status(node_group(GROUP, 1, 5))
    report = explain("Deployment/web", FULL, web(spec={"priority": priority}), status)
    assert ("priority below -10" in report.summary) is ignored


@pytest.mark.parametrize("text", ["{", "- 1", "clusterWide: 3", "- " * 5000])
def test_a_status_that_cannot_be_read_changes_nothing(text):
    with_it = explain("Deployment/web", FULL, web(), autoscaler_status(text=text))
    assert with_it.summary == explain("Deployment/web", FULL, web()).summary


def test_the_last_node_under_a_maximum_may_be_too_few():
    status = autoscaler_status(node_group(GROUP, 2, 2, "InProgress"))
    objects = [*web(on=[None] * 4), said("TriggeredScaleUp", TRIGGERED)]
    report = explain("Deployment/web", FULL, objects, status)
    assert "at most 1 of the 4 waiting pods" in report.summary
    assert report.remedies[0].title.endswith("by at least 3")


def test_a_refusal_outlives_a_higher_maximum():
    objects = [
        autoscaler_status(node_group(GROUP, 1, 9)),
        not_triggered("1 max node group size reached"),
    ]
    report = explain("Deployment/web", FULL, web(), objects)
    assert ("can still grow" in report.summary, report.outlook.clears) == (True, None)
    assert "add-capacity" not in kinds(report)


def on_gke(name, pool, **options):
    return node(name, cpu=4, labels={"cloud.google.com/gke-nodepool": pool}, **options)


KEPT = {"taints": ["team=other:NoSchedule"]}
UUID = "a4c81f3e-7d1e-52b0-9c44-1f0a6be2d913"
# The pod's pool and its group, and then another pool and its group.
NAMES = {
    "GKE cuts a long name": (
        "general-purpose-n2-standard", "gke-production-europ-general-purpose--1a2b3c4d-grp",
        "admin", "gke-production-europe-w1-admin-5e6f7a8b-grp",
    ),
    "one name starts another": (
        "web", "gke-prod-web-1a2b3c4d-grp", "web-big", "gke-prod-web-big-5e6f7a8b-grp",
    ),
    "one name ends another": (
        "web", "gke-prod-web-1a2b3c4d-grp", "big-web", "gke-prod-big-web-5e6f7a8b-grp",
    ),
    "the cluster is named like the pool": (
        "web", "gke-web-web-1a2b3c4d-grp", "db", "gke-web-db-5e6f7a8b-grp",
    ),
    "on EKS": ("apps", f"eks-apps-{UUID}", "apps-gpu", f"eks-apps-gpu-{UUID}"),
}  # fmt: skip


@pytest.mark.parametrize(("pool", "group", "other_pool", "other"), NAMES.values(), ids=NAMES)
def test_a_group_is_told_from_one_of_a_like_name(pool, group, other_pool, other):
    nodes = [on_gke("a", pool), FULL[1], on_gke("b", other_pool, **KEPT)]
    status = autoscaler_status(node_group(other, 1, 1), node_group(group, 1, 1))
    report = explain("Deployment/web", nodes, web(), status)
    assert report.culprit == Ref("NodeGroup", "", group)
    assert other not in report.summary


def test_a_nodes_name_tells_apart_pools_that_are_cut_alike():
    stem = "gke-production-europ-general-purpose-"
    nodes = [
        on_gke(f"{stem}-1a2b3c4d-x7k2", "general-purpose-n2"),
        *created(600, running("other", f"{stem}-1a2b3c4d-x7k2", requests={"cpu": 3})),
        on_gke(f"{stem}-5e6f7a8b-p9q1", "general-purpose-e2", **KEPT),
    ]
    groups = [node_group(f"{stem}-{each}-grp", 1, 1) for each in ("5e6f7a8b", "1a2b3c4d")]
    report = explain("Deployment/web", nodes, web(), autoscaler_status(*groups))
    assert report.culprit.name == groups[1]["name"]


@pytest.mark.parametrize("label", ["karpenter.sh/nodepool", "pool"])
def test_groups_that_cannot_run_the_pod_are_not_named(label):
    nodes = [node("a", cpu=4, labels={label: "own"}), FULL[1], on_gke("b", "apps")]
    objects = [
        autoscaler_status(node_group(GROUP, 1, 1)),
        not_triggered("1 max node group size reached"),
    ]
    report = explain("Deployment/web", nodes, web(spec={"nodeSelector": {label: "own"}}), objects)
    assert report.culprit.kind != "NodeGroup"
    assert not any(each in report.summary for each in (GROUP, "max node group size"))


@pytest.mark.parametrize(
    ("most", "limit", "told"),
    [
        (5, "max cluster cpu, memory limit reached", True),
        (5, 'exceeded quota: "cluster-wide", resources: cpu', True),
        (5, "max cluster nvidia-tesla-t4 limit reached", False),
        (5, 'exceeded quota: "cluster-wide", resources: nvidia-tesla-t4', False),
        (1, "max cluster cpu limit reached", False),
    ],
)
def test_a_limit_of_the_cluster_counts_only_if_it_stops_this_pods_group(most, limit, told):
    status = autoscaler_status(node_group(GROUP, 1, most), OTHER)
    report = explain("Deployment/web", FULL, web(), status, not_triggered(f"1 {limit}"))
    assert ("a limit for the whole cluster" in report.summary) is told


def test_a_gpu_limit_stops_a_pod_that_needs_a_gpu():
    said = not_triggered("1 max cluster nvidia-tesla-t4 limit reached")
    report = explain("Deployment/web", FULL, web(requests={"nvidia.com/gpu": 1}), said)
    assert "a limit for the whole cluster" in report.summary
