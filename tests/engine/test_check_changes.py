"""What a required check must get right: no false green, few unknowns, and no false red."""

import copy

import pytest

from diagnosis import Options
from tests.engine.add_ons import autoscaler_status, node_group, node_pool, pool_node, rule
from tests.engine.forecasts import forecast, only, verdicts
from tests.engine.scenes import anti_affinity, controlled, created, deployment, running
from tests.lab.builders import ZONE, namespace, node, pod, resource, workload

ENFORCE = "pod-security.kubernetes.io/enforce"
MOUNTED = {"container": {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}}
NEW = {"image": "registry.example/app:2"}


@pytest.fixture(autouse=True)
def few_orders(monkeypatch):
    """No verdict here depends on the order."""
    monkeypatch.setattr("diagnosis.forecast.trial._MOST_ORDERS", 4)


def web(**options):
    return workload(name="web", **{"replicas": 2} | options)


def live(**options):
    return deployment({"on": ["a", "a"]}, **options)


def local(kind, name, api="v1", **fields):
    return resource(api, kind, name, "default", **fields)


def noted(manifest, **notes):
    """`hook`, `weight`, `wave` and `policy` are annotations of Helm and Argo CD."""
    keys = {
        "hook": "helm.sh/hook",
        "weight": "helm.sh/hook-weight",
        "release": "meta.helm.sh/release-name",
        "wave": "argocd.argoproj.io/sync-wave",
        "policy": "helm.sh/resource-policy",
    }
    manifest = copy.deepcopy(manifest)
    manifest["metadata"]["annotations"] = {keys[key]: value for key, value in notes.items()}
    return manifest


def quota(used=None, **hard):
    return local("ResourceQuota", "team", spec={"hard": hard}, status={"used": used or {}})


def level(name):
    return namespace("default", {ENFORCE: name})


def cron_job(**options):
    run = workload("Job", name="export", **options)
    return local("CronJob", "export", "batch/v1", spec={"jobTemplate": {"spec": run["spec"]}})


def claim(name="data", size="1Gi", kind="disks", bound=False):
    spec = {"storageClassName": kind, "resources": {"requests": {"storage": size}}}
    built = local("PersistentVolumeClaim", name, spec=spec)
    if bound:
        spec["volumeName"], built["status"] = name, {"phase": "Bound"}
        built["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    return built


def mounts(name, kind="configMap", **more):
    source = {"secretName" if kind == "secret" else "name": name, **more}
    return {"spec": {"volumes": [{"name": "v", kind: source}]}, **MOUNTED}


def reads(key, **more):
    source = {"configMapKeyRef": {"name": "settings", "key": key, **more}}
    return {"container": {"env": [{"name": "A", "valueFrom": source}]}}


def settings(*keys):
    return local("ConfigMap", "settings", data=dict.fromkeys(keys, "1"))


BASICS = [node("a"), local("ServiceAccount", "default")]
RUNNER, AS_RUNNER = local("ServiceAccount", "runner"), {"spec": {"serviceAccountName": "runner"}}
MIGRATE = workload("Job", name="migrate", **AS_RUNNER)
CPU, HUGE = {"requests": {"cpu": 1}}, {"requests": {"cpu": 50}}
DISKS = resource("storage.k8s.io/v1", "StorageClass", "disks", provisioner="csi.example")
USES_CLAIM = {"spec": {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]}}
VOLUME = resource("v1", "PersistentVolume", "data")
URGENT = resource("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=9)
AS_URGENT = {"spec": {"priorityClassName": "urgent"}}
PRIVILEGED = {"container": {"securityContext": {"privileged": True}}}
RELEASE = local(
    "HelmRelease", "shop", "helm.toolkit.fluxcd.io/v2", spec={"valuesFrom": [{"name": "settings"}]}
)
ROLLOUT = local("Rollout", "canary", "argoproj.io/v1alpha1", spec={"workloadRef": {"name": "web"}})
STUCK = deployment({"on": [None]}, name="report", **HUGE)
REPORT = workload(name="report", **HUGE)
CORDONED = node("b", cpu=64, cordoned=True, taints=["node.kubernetes.io/unschedulable:NoSchedule"])
PAUSED = [web(**HUGE, workload={"paused": True}), *live()[1:]]
SYSCTL = {"spec": {"securityContext": {"sysctls": [{"name": "kernel.msgmax"}]}}}
BY_HELM = [noted(live()[0], release="shop"), *live()[1:]]
PROJECTED = {
    "spec": {"volumes": [{"name": "v", "projected": {"sources": [{"secret": {"name": "key"}}]}}]}
}
CREATES = local(
    "Role",
    "r",
    "rbac.authorization.k8s.io/v1",
    rules=[{"resources": ["secrets"], "verbs": ["create"]}],
)


def source(tag):
    return local(
        "OCIRepository", "chart", "source.toolkit.fluxcd.io/v1", spec={"ref": {"tag": tag}}
    )


def webhook(resources):
    hooks = [{"name": "x", "rules": [{"apiGroups": [""], "resources": [resources]}]}]
    return resource(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "w", webhooks=hooks
    )


def scaled_object(least, **target):
    spec = {"scaleTargetRef": {"name": "web", **target}, "minReplicaCount": least}
    return local("ScaledObject", "web", "keda.sh/v1alpha1", spec=spec)


def defaults(cpu):
    return local(
        "LimitRange",
        "sizes",
        spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": cpu}}]},
    )


# The cluster besides BASICS, the base, the manifests, the verdict, and words of the answer.
CHANGES = {
    # Kinds that are not simulated.
    "a release": ([], None, [RELEASE], "unknown", "HelmRelease"),
    "a database": (
        [],
        None,
        [local("Cluster", "ledger", "postgresql.cnpg.io/v1")],
        "unknown",
        "ledger",
    ),
    "an app of apps": (
        [],
        None,
        [local("Application", "apps", "argoproj.io/v1alpha1")],
        "unknown",
        "apps",
    ),
    "a Prometheus": (
        [],
        None,
        [local("Prometheus", "main", "monitoring.coreos.com/v1")],
        "unknown",
        "main",
    ),
    "its monitor": (
        [],
        None,
        [local("PodMonitor", "m", "monitoring.coreos.com/v1")],
        "fits",
        "make no pods",
    ),
    "a vault's Secret": (
        [],
        None,
        [local("BitwardenSecret", "key", "k8s.bitwarden.com/v1")],
        "fits",
        "",
    ),
    "a Knative Service": (
        [],
        None,
        [local("Service", "fn", "serving.knative.dev/v1")],
        "unknown",
        "fn",
    ),
    "an unchanged release": ([], [RELEASE], [RELEASE, web()], "fits", ""),
    "its values change": (
        [],
        [RELEASE, settings("a")],
        [RELEASE, settings("b")],
        "unknown",
        "ConfigMap settings",
    ),
    "a new source": ([], [], [source("1")], "fits", ""),
    "a source's new tag": ([], [source("1")], [source("2")], "unknown", "revision"),
    "a Rollout's template": (
        [],
        [ROLLOUT, web(replicas=0)],
        [ROLLOUT, web(replicas=0, **HUGE)],
        "unknown",
        "canary",
    ),
    "of one that is not in the input": (
        [
            web(replicas=0),
            controlled(
                workload("ReplicaSet", name="web"), "argoproj.io/v1alpha1", "Rollout", "canary"
            ),
        ],
        None,
        [web(replicas=0, **HUGE)],
        "unknown",
        "Rollout canary",
    ),
    "a webhook for pods": ([], None, [webhook("pods")], "unknown", "refuse"),
    "one for Services": ([], None, [webhook("services")], "fits", ""),
    "a Rollout's minimum": ([], None, [scaled_object(9, kind="Rollout")], "unknown", "Rollout"),
    "KEDA's minimum": ([live(**CPU)], None, [scaled_object(9)], "stuck", "9"),
    # ConfigMaps and Secrets.
    "a misspelled ConfigMap": (
        [live()],
        None,
        [settings(), web(**mounts("setings"))],
        "stuck",
        "Did you mean settings",
    ),
    "a missing Secret": ([], None, [web(**mounts("key", "secret"))], "stuck", "Secret key"),
    "a projected one": ([], None, [web(**PROJECTED, **MOUNTED)], "stuck", "Secret key"),
    "one that no container mounts": ([], None, [web(**PROJECTED)], "fits", ""),
    "a mount of no volume": ([], None, [web(**MOUNTED)], "stuck", "no volume"),
    "a Job that restarts": ([], None, [cron_job(spec={"restartPolicy": ""})], "stuck", "OnFailure"),
    "a Deployment that does not": (
        [],
        None,
        [web(spec={"restartPolicy": "Never"})],
        "stuck",
        "Always",
    ),
    "an optional one": ([], None, [web(**mounts("key", "secret", optional=True))], "fits", ""),
    "no longer optional": (
        [live(**mounts("key", "secret", optional=True))],
        None,
        [web(**mounts("key", "secret", optional=False))],
        "stuck",
        "Secret key",
    ),
    "one in the cluster": (
        [local("Secret", "key")],
        None,
        [web(**mounts("key", "secret"))],
        "fits",
        "",
    ),
    "one that pods use": (
        [live(**mounts("key", "secret"))],
        None,
        [web(**mounts("key", "secret"), **NEW)],
        "fits",
        "",
    ),
    "an ExternalSecret": (
        [],
        None,
        [web(**mounts("key", "secret")), local("ExternalSecret", "key", "external-secrets.io/v1")],
        "fits",
        "",
    ),
    "one that a program may make": (
        [],
        None,
        [web(**mounts("key", "secret")), CREATES],
        "unknown",
        "Role r",
    ),
    "one that may be copied": (
        [live(**mounts("key", "secret"))],
        None,
        [web(namespace="new", **mounts("key", "secret"))],
        "unknown",
        "copy",
    ),
    "a Service of its name": (
        [],
        None,
        [web(**mounts("web")), local("Service", "web", spec={"selector": {"app": "web"}})],
        "stuck",
        "ConfigMap web",
    ),
    "a Secret gets another maker": (
        [live(**mounts("key", "secret"))],
        [local("Secret", "key")],
        [local("BitwardenSecret", "key", "k8s.bitwarden.com/v1")],
        "fits",
        "",
    ),
    "a pull Secret": (
        [],
        None,
        [web(spec={"imagePullSecrets": [{"name": "hub"}]})],
        "unknown",
        "hub",
    ),
    "a missing key": ([], None, [settings("port"), web(**reads("prot"))], "stuck", "key prot"),
    "a key that goes": (
        [live(**reads("a"))],
        [settings("a")],
        [settings("b")],
        "may-stick",
        "key a",
    ),
    # Rules that change under a workload.
    "a quota that tracks limits": (
        [live()],
        None,
        [quota(**{"limits.memory": "1Gi"}), web()],
        "may-stick",
        "limits.memory",
    ),
    "one that is too small": ([live()], None, [quota(pods=1)], "may-stick", "deployment/web"),
    "one that is just enough": ([live()], None, [quota(pods=2)], "fits", "next rollout would hang"),
    "one that was too small": (
        [live(), quota({"pods": 2}, pods=1)],
        None,
        [quota(pods=1)],
        "fits",
        "",
    ),
    "a CronJob's next run": (
        [live(), cron_job()],
        None,
        [quota(pods=2)],
        "may-stick",
        "cronjob/export",
    ),
    "an operator's pod": (
        [controlled(running("db-1", "a"), "db.example/v1", "Cluster", "db")],
        None,
        [level("restricted")],
        "may-stick",
        "cluster/db",
    ),
    "workloads that were not read": ([live()[2:]], None, [quota(pods=1)], "unknown", "not read"),
    "a higher level": ([live()], None, [level("restricted")], "may-stick", "restricted"),
    "one that a sysctl breaks": (
        [live(**SYSCTL)],
        None,
        [level("baseline")],
        "may-stick",
        "sysctls",
    ),
    "of a workload in the input": (
        [live(**SYSCTL)],
        None,
        [level("baseline"), web(**SYSCTL)],
        "may-stick",
        "sysctls",
    ),
    "a level that it meets": ([live()], None, [level("baseline")], "fits", ""),
    "a default that fits no node": ([live()], None, [defaults(9)], "may-stick", "9 cpu"),
    "a plain violation": ([level("baseline")], None, [web(**PRIVILEGED)], "stuck", "privileged"),
    "a pod's violation": ([level("restricted")], None, [pod("p")], "stuck", "runAsNonRoot"),
    "an unsafe sysctl": (
        [level("baseline")],
        None,
        [web(**SYSCTL)],
        "stuck",
        "sysctls",
    ),
    # Hooks and waves.
    "a hook before its account": (
        [],
        None,
        [RUNNER, noted(MIGRATE, hook="pre-install")],
        "stuck",
        "runner",
    ),
    "the account is a hook too": (
        [],
        None,
        [noted(RUNNER, hook="pre-install", weight="-5"), noted(MIGRATE, hook="pre-install")],
        "fits",
        "",
    ),
    "but a later one": (
        [],
        None,
        [noted(RUNNER, hook="pre-install", weight="5"), noted(MIGRATE, hook="pre-install")],
        "stuck",
        "runner",
    ),
    "the account is there": (
        [RUNNER],
        None,
        [RUNNER, noted(MIGRATE, hook="pre-install")],
        "fits",
        "",
    ),
    "an install runs no pre-upgrade": (
        [],
        None,
        [RUNNER, web(), noted(MIGRATE, hook="post-install,pre-upgrade")],
        "fits",
        "",
    ),
    "an upgrade does": (
        [live()],
        None,
        [RUNNER, web(), noted(MIGRATE, hook="post-install,pre-upgrade")],
        "stuck",
        "runner",
    ),
    "and Helm's no pre-install": (
        [BY_HELM],
        None,
        [RUNNER, web(), noted(MIGRATE, hook="pre-install")],
        "fits",
        "",
    ),
    "a hook before its ConfigMap": (
        [],
        None,
        [settings(), noted(workload("Job", name="j", **mounts("settings")), hook="pre-install")],
        "stuck",
        "later hook",
    ),
    "a hook before a higher quota": (
        [live(), quota({"pods": 2}, pods=2)],
        None,
        [quota(pods=9), web(), noted(workload("Job", name="j"), hook="pre-upgrade")],
        "stuck",
        "quota",
    ),
    "a wave before its account": (
        [],
        None,
        [RUNNER, noted(web(**AS_RUNNER), wave="-1")],
        "stuck",
        "runner",
    ),
    # Claims.
    "a claim's class": (
        [claim(bound=True)],
        None,
        [claim(kind="fast")],
        "stuck",
        "storageClassName",
    ),
    "a claim shrinks": ([claim(size="2Gi", bound=True)], None, [claim()], "stuck", "shrink"),
    "it grows": (
        [DISKS | {"allowVolumeExpansion": True}, claim(bound=True)],
        None,
        [claim(size="2Gi")],
        "fits",
        "",
    ),
    "it may not": (
        [DISKS, claim(bound=True)],
        None,
        [claim(size="2Gi")],
        "stuck",
        "allowVolumeExpansion",
    ),
    "a class that provisions": (
        [DISKS, claim("old", bound=True)],
        None,
        [claim(), web(replicas=1, **USES_CLAIM)],
        "fits",
        "",
    ),
    "but not of this size": (
        [DISKS, claim("old", bound=True)],
        None,
        [claim(size="50000Gi"), web(replicas=1, **USES_CLAIM)],
        "unknown",
        "provisioned",
    ),
    "or not any more": (
        [DISKS, claim("old", bound=True), created(30, claim("late"))],
        None,
        [claim(), web(replicas=1, **USES_CLAIM)],
        "unknown",
        "provisioned",
    ),
    # Pruning.
    "an account is pruned": (
        [RUNNER, live(**AS_RUNNER)],
        [RUNNER, web(**AS_RUNNER)],
        [web(**AS_RUNNER, **NEW)],
        "stuck",
        "removes ServiceAccount runner",
    ),
    "under pods that stay": (
        [RUNNER, live(**AS_RUNNER)],
        [RUNNER],
        [settings()],
        "may-stick",
        "runner",
    ),
    "unless it is kept": (
        [RUNNER, live(**AS_RUNNER)],
        [noted(RUNNER, policy="keep")],
        [settings()],
        "fits",
        "",
    ),
    "a class is pruned": (
        [URGENT, live(**AS_URGENT)],
        [URGENT],
        [settings()],
        "may-stick",
        "urgent",
    ),
    "a claim is": (
        [VOLUME, claim(bound=True), live(**USES_CLAIM)],
        [claim()],
        [settings()],
        "may-stick",
        "data",
    ),
    "a ConfigMap is": (
        [settings(), live(**mounts("settings"))],
        [settings()],
        [RUNNER],
        "may-stick",
        "settings",
    ),
    "an optional one is": (
        [settings(), live(**mounts("settings", optional=True))],
        [settings()],
        [RUNNER],
        "fits",
        "",
    ),
    "a generated name changes": (
        [settings(), live(**mounts("settings"))],
        [settings(), web(**mounts("settings"))],
        [local("ConfigMap", "settings-2"), web(**mounts("settings-2"))],
        "fits",
        "",
    ),
    "its namespace is pruned": (
        [live()],
        [namespace("default"), web()],
        [web()],
        "stuck",
        "Namespace default",
    ),
    "and a pod's": ([], [namespace("default")], [pod("p")], "stuck", "metadata.namespace"),
    "a rename under a quota": (
        [live(), quota({"pods": 2}, pods=2)],
        [web()],
        [workload(name="site", replicas=2)],
        "fits",
        "",
    ),
    "without the base": (
        [live(), quota({"pods": 2}, pods=2)],
        None,
        [workload(name="site", replicas=2)],
        "stuck",
        "quota",
    ),
    "a rename on a full node": (
        [live(requests={"cpu": 2})],
        [web()],
        [workload(name="site", requests={"cpu": 4})],
        "fits",
        "",
    ),
    # Trouble that was there before.
    "stuck before": ([STUCK, live()], None, [REPORT, web(**NEW)], "fits", "report"),
    "stuck in the base": ([], [cron_job(**HUGE)], [cron_job(**HUGE), web()], "fits", "export"),
    "a neighbour that no quota lets in": (
        [live(**CPU), REPORT, quota({"cpu": 2}, cpu=10)],
        None,
        [web(**CPU, **NEW)],
        "fits",
        "",
    ),
    "one that waits for the room": (
        [live(**CPU), workload(name="rival", replicas=9, **CPU), quota({"cpu": 2}, cpu=3)],
        None,
        [web(**CPU, **NEW)],
        "unknown",
        "same quota",
    ),
    "a CronJob that was": ([cron_job(**HUGE)], None, [cron_job(**HUGE)], "fits", "export"),
    "refused in the base": (
        [claim(bound=True)],
        [claim(kind="fast")],
        [claim(kind="fast")],
        "fits",
        "data",
    ),
    "stuck, and changed": (
        [STUCK],
        [REPORT],
        [workload(name="report", **HUGE, **NEW)],
        "stuck",
        "",
    ),
    "stuck, and scaled up": (
        [STUCK],
        None,
        [workload(name="report", replicas=2, **HUGE)],
        "stuck",
        "",
    ),
    "stuck, and made worse": (
        [STUCK],
        [REPORT],
        [REPORT, level("restricted")],
        "may-stick",
        "restricted",
    ),
    "a pause ends": ([PAUSED], None, [web(**HUGE, workload={"paused": False})], "stuck", "50 cpu"),
    "with the old template": (
        [PAUSED],
        None,
        [web(workload={"paused": False})],
        "fits",
        "have nodes",
    ),
    # Nodes.
    "a new node": ([], None, [node("b", cpu=64), web(replicas=1, **HUGE)], "fits", ""),
    "its daemons come first": (
        [workload("DaemonSet", name="agent", requests={"cpu": 20})],
        None,
        [node("b", cpu=64), web(replicas=1, **HUGE)],
        "stuck",
        "",
    ),
    "so do the pods that wait": (
        [STUCK],
        None,
        [node("b", cpu=64), web(replicas=1, **HUGE)],
        "stuck",
        "",
    ),
    "a node is uncordoned": (
        [CORDONED],
        None,
        [resource("v1", "Node", "b", spec={"unschedulable": False}), web(replicas=1, **HUGE)],
        "fits",
        "",
    ),
    "or only labelled": (
        [CORDONED],
        None,
        [resource("v1", "Node", "b", metadata={"labels": {"a": "b"}}), web(replicas=1, **HUGE)],
        "stuck",
        "cordoned",
    ),
    "a node of no size": ([], None, [resource("v1", "Node", "b")], "unknown", "allocatable"),
    "a node's new taint": ([], None, [node("a", taints=["x:NoExecute"])], "unknown", "exists"),
}


@pytest.mark.parametrize(
    ("cluster", "base", "manifests", "verdict", "words"), CHANGES.values(), ids=CHANGES
)
def test_the_verdict(cluster, base, manifests, verdict, words):
    found = forecast([*BASICS, *cluster], *manifests, base=base)
    assert found.verdict == verdict
    assert words in str(found.as_json())


def test_trouble_from_before_keeps_its_own_verdict():
    found = forecast([*BASICS, STUCK, live()], REPORT, web(**NEW))
    marks = [(each.subject.name, each.verdict, each.preexisting) for each in found.workloads]
    assert marks == [("web", "fits", False), ("report", "stuck", True)]


def test_a_snapshot_cannot_show_a_secret():
    found = forecast(BASICS, web(**mounts("key", "secret")), whole=False)
    (listed,) = found.as_json()["not_checked"]
    assert (found.verdict, listed["kind"], listed["namespace"], listed["name"]) == (
        "unknown",
        "Secret",
        "default",
        "key",
    )


def test_a_secret_that_was_needed_before_is_listed_and_does_not_count():
    before, after = (cron_job(**mounts("key", "secret"), **each) for each in ({}, NEW))
    found = forecast([*BASICS, before], after, whole=False)
    assert (found.verdict, [each.ref.name for each in found.not_checked]) == ("fits", ["key"])


def test_a_snapshot_lacks_some_of_what_a_level_forbids():
    found = forecast([*BASICS, live(**SYSCTL)], level("baseline"), whole=False)
    assert [(e.ref.kind, "sysctls" in e.why) for e in found.not_checked] == [("Namespace", True)]


def test_the_base_shows_what_a_snapshot_lacks():
    env = {
        "container": {"env": [{"name": "A", "value": "b"}]},
        "spec": anti_affinity("web"),
        "replicas": 1,
    }
    cluster = [*BASICS, deployment({"on": ["a"]}, spec=anti_affinity("web"))]
    other = web(**env | {"container": {"env": [{"name": "A", "value": "c"}]}})
    found = [
        forecast(cluster, web(**env), base=base, whole=False).verdict
        for base in (None, [web(**env)], [other])
    ]
    assert found == ["unknown", "fits", "stuck"]


def test_a_level_is_only_a_doubt_where_a_webhook_mends_pods():
    mended = live(name="api", **PRIVILEGED)
    for each in mended[2:]:
        each["spec"]["containers"][0]["securityContext"] = {}
    assert forecast([*BASICS, level("baseline"), mended], web(**PRIVILEGED)).verdict == "unknown"


def karpenter(*rules, **options):
    return [pool_node("a", zone="z1"), node_pool("general", *rules, **options)]


def group(size, most):
    return [node("a"), autoscaler_status(node_group("g", size, most))]


CAPPED = karpenter(limits={"cpu": 12}, used={"cpu": 4})
TYPES = rule("node.kubernetes.io/instance-type", "In", "m5.xlarge")
# The cluster, the options of the manifest, and the verdict. A node has 4 cpu.
GROWTH = {
    "more replicas": (karpenter(), {"replicas": 30, **CPU}, "needs-nodes"),
    "a surge on a full node": (
        [*karpenter(), live(requests={"cpu": 2})],
        {"requests": {"cpu": 2}, **NEW},
        "needs-nodes",
    ),
    "one on each node": (karpenter(), {"replicas": 3, "spec": anti_affinity("web")}, "needs-nodes"),
    "a pool without nodes": (
        [node("a"), node_pool("general")],
        {"requests": {"cpu": 8}},
        "needs-nodes",
    ),
    "another zone of the pool": (
        karpenter(rule(ZONE, "In", "z1", "z2")),
        {"spec": {"nodeSelector": {ZONE: "z2"}}},
        "needs-nodes",
    ),
    "a zone that nothing shows": (karpenter(), {"spec": {"nodeSelector": {ZONE: "z9"}}}, "unknown"),
    "500 cores": (karpenter(), {"requests": {"cpu": 500}}, "stuck"),
    "50,000Gi": (karpenter(), {"requests": {"memory": "50000Gi"}}, "stuck"),
    "a size that only some clouds have": (karpenter(), {"requests": {"cpu": 150}}, "unknown"),
    "types whose size is not known": (karpenter(TYPES), {"requests": {"cpu": 6}}, "unknown"),
    "within the limit": (CAPPED, {"replicas": 12, **CPU}, "needs-nodes"),
    "past the limit": (CAPPED, {"replicas": 13, **CPU}, "stuck"),
    "past a quota": ([*karpenter(), quota(pods=6)], {"replicas": 9, **CPU}, "stuck"),
    "within a group's maximum": (group(1, 3), {"replicas": 12, **CPU}, "needs-nodes"),
    "past it": (group(1, 3), {"replicas": 13, **CPU}, "stuck"),
    "one in each zone, of one": (
        karpenter(rule(ZONE, "In", "z1")),
        {"spec": anti_affinity("web", ZONE)},
        "stuck",
    ),
    "larger than its nodes": (group(1, 3), {"requests": {"cpu": 6}}, "stuck"),
}


@pytest.mark.parametrize(("cluster", "options", "verdict"), GROWTH.values(), ids=GROWTH)
def test_an_autoscaler(cluster, options, verdict):
    assert only(forecast(cluster, web(**options))).verdict == verdict


def test_several_rollouts_on_a_full_pool():
    options = {
        name: {"requests": {"cpu": 2}, "spec": anti_affinity(name)} for name in ("left", "right")
    }
    cluster = [*karpenter(), *(deployment({"on": ["a"]}, name=n, **o) for n, o in options.items())]
    found = forecast(cluster, *(workload(name=n, **o, **NEW) for n, o in options.items()))
    assert set(verdicts(found).values()) == {"needs-nodes"}


def test_workloads_share_a_limit():
    both = [workload(name=name, replicas=7, **CPU) for name in ("left", "right")]
    assert forecast(CAPPED, *both).verdict in ("stuck", "may-stick")
    assert verdicts(forecast(CAPPED, both[0])) == {"left": "needs-nodes"}


def test_a_refused_change_is_never_trouble_from_before():
    other = web(
        workload={"selector": {"matchLabels": {}, "matchExpressions": [rule("app", "Exists")]}}
    )
    for base in (None, [web()]):
        assert forecast([*BASICS, live()], other, base=base).verdict == "stuck"


def test_what_the_sync_would_break_again_counts():
    in_git = web(replicas=9, **CPU)
    assert forecast([*BASICS, live(**CPU)], in_git, base=[in_git]).verdict == "stuck"


@pytest.mark.parametrize(("needed", "options"), [(RUNNER, AS_RUNNER), (settings("a"), reads("a"))])
@pytest.mark.parametrize(
    ("policy", "verdict"), [("hook-succeeded", "stuck"), ("hook-failed", "fits")]
)
def test_a_workload_outlives_a_hook_that_it_needs(needed, options, policy, verdict):
    hook = noted(needed, hook="pre-install")
    hook["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = policy
    assert forecast(BASICS, hook, web(**options)).verdict == verdict


@pytest.mark.parametrize(("key", "verdict"), [("old", "fits"), ("new", "stuck")])
def test_a_hook_sees_the_keys_from_before_the_change(key, verdict):
    hook = noted(workload("Job", name="migrate", **reads(key)), hook="pre-upgrade")
    cluster, base = [*BASICS, BY_HELM, settings("old")], [web(), settings("old")]
    assert forecast(cluster, web(), settings("old", "new"), hook, base=base).verdict == verdict


def test_a_secret_that_gets_another_name_is_lost():
    before, after = (
        local("ExternalSecret", "db", "external-secrets.io/v1", spec={"target": {"name": name}})
        for name in ("db", "database")
    )
    cluster = [*BASICS, live(**mounts("db", "secret"))]
    assert forecast(cluster, after, base=[before]).verdict == "may-stick"


@pytest.mark.parametrize(
    "manifest", [level("Restricted"), web(container={"env": [{"name": "PORT", "value": 8080}]})]
)
def test_more_that_the_api_refuses(manifest):
    assert "would refuse it" in only(forecast(BASICS, manifest)).summary


def test_a_disk_that_many_nodes_must_write_is_in_doubt():
    shared = claim()
    shared["spec"]["accessModes"] = ["ReadWriteMany"]
    cluster = [*BASICS, DISKS | {"provisioner": "ebs.csi.aws.com"}]
    assert [forecast(cluster, each).verdict for each in (claim(), shared)] == ["fits", "unknown"]


def test_a_lost_base_and_lost_data_are_warned_of():
    assert "render fail" in forecast([*BASICS, live()], web(), base=[]).warnings[0]
    found = forecast([*BASICS, claim(bound=True)], settings(), base=[claim()])
    assert "may delete its data" in found.warnings[0]


def test_a_scale_up_points_at_the_replicas():
    found = only(
        forecast([*BASICS, live(**CPU)], web(replicas=9, **CPU), options=Options(remedies=False))
    )
    assert [each.field for fix in found.fixes for each in fix.fields] == ["spec.replicas"]


def test_a_removed_workload_that_serves_is_named():
    found = forecast([node("a"), deployment({"on": ["a", "a"]})], base=[workload(name="web")])
    assert found.verdict == "fits"
    assert found.summary == "This change removes 1 object, and makes no pods."
    assert found.warnings == [
        "This change removes Deployment default/web, which stops 2 running pods."
    ]
