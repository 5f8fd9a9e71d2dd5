"""What differs between the kinds of workload, and telling them from add-ons of the same name."""

import pytest

from diagnosis import KINDS, Ref, from_builtins
from diagnosis.model.workload import Workload
from diagnosis.workloads.adapters import ADAPTERS, adapter_for
from tests.engine.scenes import deployment, explain, pending, running
from tests.lab.builders import node, workload

TAINTED = node("a", taints=["t:NoSchedule"])


def owned_by(pod, api_version, kind, name):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return pod


def test_every_workload_that_is_read_has_an_adapter():
    workloads = {kind.group_kind for kind in KINDS.values() if issubclass(kind.type, Workload)}
    assert ADAPTERS.keys() == workloads


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [("batch.volcano.sh/v1alpha1", "Job"), ("apps.kruise.io/v1beta1", "StatefulSet")],
)
def test_an_add_ons_kind_is_not_the_built_in_one_of_its_name(api_version, kind):
    pod = owned_by(pending("p", labels={"app": "train"}), api_version, kind, "train")
    report = explain("Pod/p", TAINTED, pod, workload(kind, name="train"))
    assert report.subject == Ref(f"{kind}.{api_version.partition('/')[0]}", "default", "train")
    assert (report.manager.tool, report.manager.kind) == ("operator", kind)


@pytest.mark.parametrize(
    ("api_version", "clears"), [("batch/v1", None), ("other.example/v1", False)]
)
def test_only_a_real_jobs_pod_is_expected_to_finish(api_version, clears):
    holder = owned_by(running("j-1", "a", requests={"cpu": 4}), api_version, "Job", "j")
    report = explain("Pod/p", node("a"), holder, pending("p", requests={"cpu": 1}))
    assert report.outlook.clears is clears


def test_an_owner_from_before_1_16_is_still_known():
    top, replica_set, pod = deployment({"on": [None]})
    owned_by(pod, "extensions/v1beta1", "ReplicaSet", "web-h1")
    assert explain("Pod/web-h1-0", TAINTED, top, replica_set, pod).subject.kind == "Deployment"


@pytest.mark.parametrize(
    ("kind", "settings", "replicas", "limits"),
    [
        ("Deployment", None, 10, (3, 2)),
        ("Deployment", {"maxSurge": 0, "maxUnavailable": "10%"}, 5, (0, 1)),
        ("Deployment", {"maxSurge": "100%", "maxUnavailable": 9}, 4, (4, 4)),
        ("DaemonSet", None, 10, (0, 1)),
        ("DaemonSet", {"maxUnavailable": "25%"}, 10, (0, 3)),
        ("DaemonSet", {"maxSurge": "10%", "maxUnavailable": 0}, 5, (1, 0)),
    ],
)
def test_rollout_limits_round_as_each_controller_does(kind, settings, replicas, limits):
    adapter = adapter_for(kind)
    built = workload(kind, name="w", workload={adapter.strategy_field: {"rollingUpdate": settings}})
    assert adapter.rollout_limits(from_builtins(built, KINDS[kind].type), replicas)[:2] == limits
