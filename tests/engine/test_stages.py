import msgspec
import pytest

from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Skipped
from tests.engine.scenes import (
    REFUSED,
    ago,
    anti_affinity,
    created,
    deployment,
    event,
    explain,
    pending,
    running,
    verified,
)
from tests.lab.builders import HOST, namespace, node, resource, workload

CLAIM = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}
DEVICE = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}
TAINTED = node("a", taints=["k:NoSchedule"])


def waiting(reason, message="", minutes=10, **options):
    state = {"waiting": {"reason": reason, "message": message}}
    built = running(
        "p", "a", status={"containerStatuses": [{"name": "app", "state": state}]}, **options
    )
    built["metadata"]["creationTimestamp"] = ago(minutes)
    return built


def device_claim(**status):
    spec = {"devices": {"requests": [{"exactly": {"deviceClassName": "gpus"}}]}}
    return resource(
        "resource.k8s.io/v1", "ResourceClaim", "gpu", "default", spec=spec, status=status
    )


ON_B = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}
STAGES = {
    "finished": ([running("p", "a", status={"phase": "Succeeded"})], "finished", []),
    "no scheduler has looked": ([pending("p", status={})], "held", ["no-scheduler"]),
    "a missing ResourceClaim": ([pending("p", spec=DEVICE, status={})], "held", ["device-claim"]),
    "a missing DeviceClass": (
        [pending("p", spec=DEVICE), device_claim()],
        "unschedulable",
        ["device-claim"],
    ),
    "devices allocated elsewhere": (
        [
            pending("p", spec=DEVICE),
            device_claim(allocation={"nodeSelector": {"nodeSelectorTerms": [ON_B]}}),
        ],
        "unschedulable",
        ["device-claim"],
    ),
    "a missing Secret key": (
        [waiting("CreateContainerConfigError", "couldn't find key token")],
        "not-started",
        ["container-config"],
    ),
    "a mount that failed before the sandbox did": (
        [
            waiting("ContainerCreating"),
            event("p", "FailedMount", "configmap not found", 8),
            event("p", "FailedCreatePodSandBox", "no IP left", 1),
        ],
        "not-started",
        ["sandbox"],
    ),
    "a node that is gone": ([running("p", "gone", status={})], "not-started", ["kubelet-silent"]),
}


@pytest.mark.parametrize(("objects", "stage", "codes"), STAGES.values(), ids=STAGES)
def test_stage_and_causes(objects, stage, codes):
    report = explain("Pod/p", node("a"), objects)
    assert (report.stage, [cause.code for cause in report.causes]) == (stage, codes)
    assert verified(report) == []


def test_only_a_young_pod_is_taken_to_be_starting():
    young, old = (
        explain("Pod/p", node("a"), waiting("ContainerCreating", minutes=m)) for m in (0, 9)
    )
    assert young.settling
    assert not old.settling
    assert old.causes == []
    assert "no status or event says why" in old.summary


@pytest.mark.parametrize(("minutes", "stage"), [(2, "schedulable"), (10, "unschedulable")])
def test_a_refusal_that_we_cannot_reproduce_is_quoted(minutes, stage):
    report = explain("Pod/p", node("a"), created(minutes, pending("p")))
    assert (report.stage, report.causes) == (stage, [])
    assert any(REFUSED["message"] in gap for gap in report.unchecked)


@pytest.mark.parametrize(("version", "told"), [("v1.37.2", False), ("v1.38.0-eks-1", True)])
def test_a_newer_server_may_have_a_rule_that_we_lack(version, told):
    report = explain("Pod/p", node("a"), pending("p"), server_version=version)
    assert any("Kubernetes 1.38" in gap for gap in report.unchecked) is told


@pytest.mark.parametrize(
    ("version", "blocked", "unchecked"),
    [
        ("v1.33.5", False, False),
        ("v1.34.3", True, False),
        ("v1.35.2", False, True),
        ("v1.37.0", False, False),
    ],
)
def test_the_namespace_selector_quirk_holds_only_where_it_is_known_to(version, blocked, unchecked):
    avoided = {"key": "tier", "operator": "NotIn", "values": ["test"]}
    spec = anti_affinity("db", namespaceSelector={"matchExpressions": [avoided]})
    other = [namespace("qa", {"tier": "test"}), running("db", "a", "qa", labels={"app": "db"})]
    report = explain("Pod/p", node("a"), other, pending("p", spec=spec), server_version=version)
    assert bool(report.nodes["a"]) is blocked
    assert any("namespaceSelector" in gap for gap in report.unchecked) is unchecked


@pytest.mark.parametrize(("version", "blocked"), [("v1.37.0", False), ("v1.38.0", True)])
def test_an_empty_spread_selector_counts_pods_once_it_is_fixed(version, blocked):
    rule = {"topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    objects = [running("q", "a"), pending("p", spec={"topologySpreadConstraints": [rule]})]
    report = explain("Pod/p", node("a"), node("b"), objects, server_version=version)
    assert bool(report.nodes["a"]) is blocked


def test_devices_are_left_unchecked_where_the_slices_were_not_read():
    gpus = resource("resource.k8s.io/v1", "DeviceClass", "gpus")
    report = explain(
        "Pod/p",
        TAINTED,
        pending("p", spec=DEVICE),
        device_claim(),
        gpus,
        unread={"ResourceSlice": "forbidden"},
    )
    assert "DynamicResources" in report.unchecked[0]
    assert verified(report) == []


def test_an_unread_kind_is_no_evidence_and_nothing_is_verified():
    unread = {"PersistentVolumeClaim": "forbidden"}
    report = explain("Pod/p", TAINTED, pending("p", spec=CLAIM), unread=unread)
    assert [cause.code for cause in report.causes] == ["taint"]
    assert "PersistentVolumeClaim objects were not read (forbidden)" in report.unchecked[0]
    assert report.remedies[0].kinds == ["add-toleration"]
    assert verified(report) == []


def test_an_unread_kind_that_does_not_matter_costs_nothing():
    report = explain("Pod/p", TAINTED, pending("p"), unread={"PersistentVolumeClaim": "forbidden"})
    assert report.unchecked == []
    assert verified(report) == [["add-toleration"], ["remove-taint"]]


def test_unread_nodes_are_not_an_empty_cluster():
    report = explain("Pod/p", pending("p"), unread={"Node": "not in the files"})
    assert (report.stage, report.causes) == ("unschedulable", [])


def test_a_pod_that_could_not_be_decoded_may_hold_room():
    skipped = [Skipped(Ref("Pod", "default", "odd"), "bad quantity")]
    report = explain("Pod/p", TAINTED, pending("p"), skipped=skipped)
    assert "odd: bad quantity" in report.unchecked[0]
    assert verified(report) == []


def test_a_deployment_finds_its_pods_without_its_replica_sets():
    objects = [each for each in deployment({"on": [None]}) if each["kind"] != "ReplicaSet"]
    report = explain("Deployment/web", TAINTED, objects, unread={"ReplicaSet": "not in the files"})
    assert (report.pod, report.causes[0].code) == ("web-h1-0", "taint")


def test_a_refusal_is_worked_out_once_its_events_have_expired():
    job = workload("Job", name="j", spec={"priorityClassName": "urgent"})
    report = explain("Job/j", node("a"), job)
    assert (report.stage, report.causes[0].code) == ("not-created", "admission")
    assert "PriorityClass urgent does not exist" in report.summary


@pytest.mark.parametrize(
    "message",
    [
        'exec: "hunter2 --flag": executable file not found',
        'failed: "unable to start: exec: \\"hunter2\\": not found"',
        'exec: "/bin/x -p a:hunter2": stat /bin/x -p a:hunter2: no such file or directory',
        'spec.containers[0].env[0].value: Invalid value: "hunter2": too long',
    ],
)
def test_a_command_or_env_value_that_an_error_quotes_is_withheld(message):
    objects = [waiting("CreateContainerError", message), event("p", "Failed", message)]
    objects.append(event("p", "FailedPostStartHook", "Exec lifecycle hook ([hunter2]) failed"))
    text = msgspec.json.encode(explain("Pod/p", node("a"), objects)).decode()
    assert "(withheld)" in text
    assert "hunter2" not in text
