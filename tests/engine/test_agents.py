"""The agent, the webhook or the rule behind a symptom, and pods that run without serving."""

import pytest

from diagnosis import Options, Ref, diagnose, subjects_down
from tests.engine.scenes import (
    NOW,
    ago,
    crashing,
    created,
    deployment,
    event,
    explain,
    in_namespace,
    lost,
    owned,
    pending,
    running,
    snapshot_of,
    stateful_set,
)
from tests.lab.builders import node, resource, workload

WEB = "Deployment/web"
GPU = "nvidia.com/gpu"
STORAGE = "storage.k8s.io/v1"


def daemon(name, on="a", *, fails=True, **options):
    daemon_set = workload("DaemonSet", name=name, **options)
    pod = owned(running(f"{name}-x", on, labels={"app": name}), daemon_set)
    return in_namespace("system", [daemon_set, crashing(pod) if fails else pod])


def wants_gpu():
    return deployment({"on": [None], "limits": {GPU: 1}, "requests": {GPU: 1}})


def test_the_first_broken_link_of_a_device_is_blamed_and_not_its_exporter():
    names = ("nvidia-dcgm-exporter", "nvidia-device-plugin", "nvidia-driver-daemonset", "logs")
    report = explain(WEB, node("a", resources={GPU: 0}), wants_gpu(), *map(daemon, names))
    assert report.culprit == ("DaemonSet", "system", "nvidia-driver-daemonset")
    assert report.remedies[0].commands == [
        "kubectl logs nvidia-driver-daemonset-x -c app --previous -n system"
    ]


@pytest.mark.parametrize(("model", "blamed"), [("g5", "nvidia-device-plugin"), ("m5", "job")])
def test_a_plugin_is_blamed_only_on_a_node_that_has_the_hardware(model, blamed):
    key = "node.kubernetes.io/instance-type"
    gpu_node = node("b", resources={GPU: 1}, labels={key: "g5"})
    busy = [gpu_node, running("job", "b", requests={GPU: 1})]
    other = node("a", labels={key: model})
    report = explain(WEB, other, busy, wants_gpu(), daemon("nvidia-device-plugin"))
    assert report.culprit.name == blamed


def test_a_plugin_that_a_taint_keeps_off_the_node():
    gpu_node = node("a", labels={"nvidia.com/gpu.present": "true"}, taints=["team=ml:NoSchedule"])
    report = explain(WEB, gpu_node, wants_gpu(), daemon("nvidia-device-plugin")[0])
    assert "has no pod on node a: it does not tolerate the taint team=ml" in report.summary


def test_an_agent_on_a_dead_node_is_not_the_culprit():
    report = explain(
        WEB, lost("a", resources={GPU: 0}), wants_gpu(), daemon("nvidia-device-plugin")
    )
    assert report.culprit == ("Node", "", "a")


def test_an_agent_in_a_hidden_namespace_is_not_named():
    options = Options(visible=lambda namespace: namespace == "default")
    cluster = [node("a", resources={GPU: 0}), *wants_gpu(), *daemon("nvidia-device-plugin")]
    report = explain(WEB, cluster, options=options)
    assert report.culprit == ("Node", "", "a") and "nvidia-device" not in str(report.as_json())


def test_a_time_sliced_gpu_has_another_name():
    report = explain(WEB, node("a", resources={f"{GPU}.shared": 8}), wants_gpu())
    assert "offers nvidia.com/gpu.shared instead" in report.summary
    assert report.culprit.name == "web"


@pytest.mark.parametrize(
    ("name", "blamed"),
    [("aws-node", True), ("calico-node", True), ("aws-node-termination-handler", False)],
)
def test_a_network_agent_behind_a_sandbox_error(name, blamed):
    pod = running("p", "a", status={"phase": "Pending"})
    failure = event("p", "FailedCreatePodSandBox", "failed to setup network for sandbox")
    report = explain("Pod/p", node("a"), pod, failure, daemon(name))
    assert report.culprit.name == (name if blamed else "a")


def test_a_sandbox_error_of_the_runtime_is_not_the_network_agents():
    pod = running("p", "a", status={"phase": "Pending"})
    failure = event("p", "FailedCreatePodSandBox", 'no runtime for "runsc" is configured')
    assert explain("Pod/p", node("a"), pod, failure, daemon("istio-cni")).culprit.name == "a"


def test_a_network_agent_behind_a_node_that_is_not_ready():
    broken = node("a", ready="False", taints=["node.kubernetes.io/not-ready:NoSchedule"])
    broken["status"]["conditions"][0]["message"] = "container runtime network not ready"
    assert explain("Pod/p", broken, pending("p"), daemon("cilium")).culprit.name == "cilium"


def test_the_agent_behind_a_startup_taint():
    starting = node("a", taints=["node.cilium.io/agent-not-ready=true:NoSchedule"])
    report = explain("Pod/p", starting, pending("p"), daemon("cilium"))
    assert (report.culprit.name, report.outlook.clears) == ("cilium", False)


def unbound(driver):
    claim = resource(
        "v1", "PersistentVolumeClaim", "data", "default", spec={"storageClassName": "c"}
    )
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    kind = resource(STORAGE, "StorageClass", "c", provisioner=driver)
    return [node("a"), claim, kind, pending("p", spec={"volumes": volumes})]


@pytest.mark.parametrize(
    ("installed", "alike"),
    [("ebs.csi.eks.amazonaws.com", True), ("efs.csi.aws.com", False), ("ebs.csi.aws.com", False)],
)
def test_a_driver_that_is_installed_under_a_like_name(installed, alike):
    report = explain("Pod/p", unbound("ebs.csi.aws.com"), resource(STORAGE, "CSIDriver", installed))
    assert ("which is not installed" in report.summary) == alike
    assert report.outlook.clears is (False if alike else None)


@pytest.mark.parametrize("working", [0, 1])
def test_a_storage_controller_is_blamed_only_if_none_of_its_pods_works(working):
    controller = deployment({"on": ["a", "a"]}, name="ebs-csi-controller")
    for pod in controller[2 + working :]:
        crashing(pod)
    report = explain("Pod/p", unbound("ebs.csi.aws.com"), controller)
    assert (report.culprit.name == "ebs-csi-controller") == (not working)


def test_a_storage_driver_is_known_by_its_kind_of_disk():
    names = ("csi-cephfsplugin-provisioner", "csi-rbdplugin-provisioner")
    controllers = [deployment({"on": ["a"]}, name=name) for name in names]
    for each in controllers:
        crashing(each[-1])
    report = explain("Pod/p", unbound("rook-ceph.rbd.csi.ceph.com"), *controllers)
    assert report.culprit.name == names[1]


def refused(message):
    web = deployment({"on": []}, replicas=1)
    web[0]["status"] = {
        "conditions": [{"type": "ReplicaFailure", "status": "True", "message": message}]
    }
    return web


def test_a_webhook_is_the_culprit_when_it_is_down_and_not_when_it_refuses():
    hooks = resource(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "guard",
        webhooks=[{"name": "pods.guard.example"}],
    )  # fmt: skip
    down = 'Internal error occurred: failed calling webhook "pods.guard.example": no endpoints'
    denied = 'admission webhook "pods.guard.example" denied the request: no'
    assert explain(WEB, node("a"), hooks, refused(down)).culprit.name == "guard"
    assert explain(WEB, node("a"), hooks, refused(denied)).culprit.name == "web"


@pytest.mark.parametrize(
    "key", ["openshift.io/node-selector", "scheduler.alpha.kubernetes.io/node-selector"]
)
def test_a_selector_that_the_namespace_added(key):
    annotated = {"annotations": {key: "region=east, tier=apps"}}
    web = deployment({"on": [None]})
    web[-1]["spec"]["nodeSelector"] = {"tier": "apps"}
    report = explain(
        WEB, node("a"), web, resource("v1", "Namespace", "default", metadata=annotated)
    )
    assert report.culprit == ("Namespace", "", "default") and key in report.summary


def quota(**hard):
    return resource("v1", "ResourceQuota", "q", "default", spec={"hard": hard})


def test_a_quota_that_refuses_a_stateful_sets_claims_is_raised_for_all_of_them():
    claim = {"storageClassName": "fast", "resources": {"requests": {"storage": "5Gi"}}}
    templates = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}
    db = stateful_set({"on": []}, replicas=3, workload=templates)
    entry = "fast.storageclass.storage.k8s.io/requests.storage"
    report = explain("StatefulSet/db", node("a"), db, quota(**{entry: "1Gi"}))
    assert report.remedies[0].title == f"Raise {entry} from 1Gi to 15Gi in ResourceQuota q"


def test_a_quota_that_refuses_an_ephemeral_volume():
    template = {"spec": {"resources": {"requests": {"storage": "5Gi"}}}}
    pod = pending(
        "p", spec={"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": template}}]}
    )
    report = explain("Pod/p", node("a"), pod, quota(**{"requests.storage": "1Gi"}))
    assert (report.culprit.name, report.outlook.clears) == ("q", False)
    assert report.remedies[0].kinds == ["raise-quota"]


def test_a_quota_is_not_raised_for_a_pod_that_no_node_could_take():
    web = deployment({"on": [], "requests": {"cpu": 500}}, replicas=1)
    report = explain(WEB, node("a"), web, quota(**{"requests.cpu": 8}))
    assert report.culprit.name == "web"
    assert report.remedies[0].title == "Correct the unit: set cpu to 500m"


def test_pods_that_crash_are_never_healthy():
    web = deployment({"on": ["a", "a"], "limits": {"memory": "64Mi"}})
    crashing(web[2], "OOMKilled", 137)
    some = explain(WEB, node("a"), web)
    crashing(web[3])
    everything = explain(WEB, node("a"), web)

    assert "OOMKilled" in some.summary and "memory limit is 64Mi" in some.summary
    assert (some.healthy, some.down, everything.down) == (False, False, True)
    assert everything.remedies[0].commands == ["kubectl logs web-h1-0 -c app --previous -n default"]
    assert subjects_down(snapshot_of(node("a"), web)) == [everything.subject]


@pytest.mark.parametrize(("minutes", "settling"), [(0.2, True), (5, False)])
def test_a_pod_that_is_not_ready_gets_a_minute(minutes, settling):
    web = deployment({"on": ["a"]})
    created(minutes, web[2])[0]["status"] = {"phase": "Running"}
    report = explain(WEB, node("a"), web)
    assert (report.healthy, report.settling, report.culprit is None) == (False, settling, settling)


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
def test_a_pod_that_a_finalizer_holds_does_not_serve(policy):
    db = stateful_set({"on": ["a"]}, workload={"podManagementPolicy": policy})
    db[-1]["metadata"] |= {"deletionTimestamp": ago(20), "finalizers": ["backup.example/hold"]}
    report = explain("StatefulSet/db", node("a"), db)
    assert not report.healthy and "finalizer backup.example/hold" in report.summary
    assert subjects_down(snapshot_of(node("a"), db)) == [report.subject]


def test_a_workload_that_is_scaled_to_zero_is_not_down():
    web = deployment({"on": ["a"]}, replicas=0)
    web[-1]["metadata"]["deletionTimestamp"] = ago(0)
    assert subjects_down(snapshot_of(node("a"), web)) == []


def test_a_new_node_that_never_starts_comes_before_the_nodes_that_are_full():
    starting = node("a", taints=["node.cilium.io/agent-not-ready=true:NoSchedule"])
    busy = [node("b"), *created(5000, running("hog", "b", requests={"cpu": 4}))]
    web = deployment({"on": [None], "requests": {"cpu": 1}})
    cluster = [starting, *busy, *web, *daemon("cilium")]
    report = explain(WEB, cluster)
    assert (report.culprit.name, report.causes[0].code) == ("cilium", "taint")
    assert diagnose(snapshot_of(cluster), Ref("Node", "", "a"), NOW).subject.name == "web"


@pytest.mark.parametrize("ending", ["Complete", "Failed"])
def test_a_job_that_failed_is_not_green(ending):
    job = workload("Job", name="run")
    job["status"] = {"conditions": [{"type": ending, "status": "True"}]}
    assert explain("Job/run", node("a"), job).healthy == (ending == "Complete")
