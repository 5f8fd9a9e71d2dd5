import pytest

from diagnosis import Options
from diagnosis.forecast.trial import Trial
from tests.engine.add_ons import autoscaler_status, node_group, node_pool, pool_node
from tests.engine.forecasts import codes, forecast, only, verdicts
from tests.engine.scenes import (
    REQUIRED,
    anti_affinity,
    controlled,
    deployment,
    explain,
    remedy,
    running,
    stateful_set,
)
from tests.lab.builders import ZONE, namespace, node, pod, resource, workload

NODES = [node(name, cpu=4, labels={"pool": "general"}) for name in "ab"]
APART = {"spec": anti_affinity("web"), "replicas": 2}
TIGHT = [*NODES, deployment({"on": ["a", "b"]}, **APART)]
NO_REMEDIES = Options(remedies=False)
ENV = {"env": [{"name": "A", "value": "b"}]}
SIDECAR = {"name": "proxy", "resources": {"requests": {"cpu": "1"}}}


def web(cpu=None, **options):
    return workload(name="web", **options | ({"requests": {"cpu": cpu}} if cpu else {}))


def without_replicas(manifest):
    del manifest["spec"]["replicas"]
    return manifest


def hpa(least, most):
    target = {"kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return resource("autoscaling/v2", "HorizontalPodAutoscaler", "web", "default", spec=spec)


def quota(**hard):
    return resource("v1", "ResourceQuota", "team", "default", spec={"hard": hard})


def limit_range(**rule):
    return resource(
        "v1", "LimitRange", "sizes", "default", spec={"limits": [{"type": "Container", **rule}]}
    )


def priority(name, value, **more):
    return resource("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **more)


def hooked(manifest, hook):
    manifest["metadata"]["annotations"] = {"helm.sh/hook": hook}
    return manifest


def injected(objects):
    for each in (each for each in objects if each["kind"] == "Pod"):
        each["spec"]["containers"].append(SIDECAR)
    return objects


def account(name):
    return resource("v1", "ServiceAccount", name, "default")


USES_CLAIM = {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]}
CLAIM = resource("v1", "PersistentVolumeClaim", "data", spec={"storageClassName": "disks"})
DISKS = resource("storage.k8s.io/v1", "StorageClass", "disks", provisioner="csi.example")
VOLUME = resource("v1", "PersistentVolume", "v", spec={"storageClassName": "disks"})
AS_ROBOT = {"serviceAccountName": "robot"}
URGENT = {"priorityClassName": "urgent"}
# The cluster, the manifests, the verdict for web, and its first cause.
CHANGES = {
    "room": (NODES, [web(2, replicas=4)], "fits", None),
    "one too many": (NODES, [web(2, replicas=5)], "stuck", "insufficient-resource"),
    "a limit is the request": (NODES, [web(limits={"cpu": 5})], "stuck", "insufficient-resource"),
    "a LimitRange's maximum is the default": (
        NODES,
        [web(), limit_range(max={"cpu": 5})],
        "stuck",
        "insufficient-resource",
    ),
    "a surge that its old pods block": (
        TIGHT,
        [web(image="new", **APART)],
        "stuck",
        "pod-anti-affinity",
    ),
    "an env value starts a rollout": (
        TIGHT,
        [web(container=ENV, **APART)],
        "stuck",
        "pod-anti-affinity",
    ),
    "no change starts none": (TIGHT, [web(**APART)], "fits", None),
    "Recreate needs no surge": (
        TIGHT,
        [web(image="new", workload={"strategy": {"type": "Recreate"}}, **APART)],
        "fits",
        None,
    ),
    "a revert gets its old pods back": (
        [*NODES, deployment({"on": ["a", "b"]}, {"on": [None], "image": "bad"}, **APART)],
        [web(**APART)],
        "fits",
        None,
    ),
    "omitted replicas stay": (
        [*NODES, deployment({"on": [*"aabb"]})],
        [without_replicas(web(3))],
        "stuck",
        "insufficient-resource",
    ),
    "an HPA's minimum": (
        NODES,
        [without_replicas(web(3)), hpa(3, 4)],
        "stuck",
        "insufficient-resource",
    ),
    "an HPA alone": (
        [*NODES, deployment({"on": ["a"], "requests": {"cpu": 3}})],
        [hpa(3, 4)],
        "stuck",
        "insufficient-resource",
    ),
    "a new quota counts what exists": (
        [*NODES, running("other", "a")],
        [quota(pods=2), web(replicas=2)],
        "stuck",
        "quota",
    ),
    "a quota that is raised": (
        [*NODES, quota(pods=1)],
        [quota(pods=2), web(replicas=2)],
        "fits",
        None,
    ),
    "a missing class": (NODES, [web(spec=URGENT)], "stuck", "admission"),
    "a class beside it": (NODES, [web(spec=URGENT), priority("urgent", 9)], "fits", None),
    "a missing account": ([*NODES, account("default")], [web(spec=AS_ROBOT)], "stuck", "admission"),
    "an account beside it": (
        [*NODES, account("default")],
        [web(spec=AS_ROBOT), account("robot")],
        "fits",
        None,
    ),
    "accounts that were not read": (NODES, [web(spec=AS_ROBOT)], "unknown", None),
    "a missing claim": (NODES, [web(spec=USES_CLAIM)], "stuck", "pvc-missing"),
    "a claim and its volume": (NODES, [web(spec=USES_CLAIM), CLAIM, VOLUME], "fits", None),
    "a volume that must be made": (NODES, [web(spec=USES_CLAIM), CLAIM, DISKS], "unknown", None),
    "its own sidecars": (
        [*NODES, injected(deployment({"on": ["a"]}))],
        [web("3500m")],
        "stuck",
        "insufficient-resource",
    ),
    "its namespace's sidecars": (
        [*NODES, injected(deployment({"on": ["a"]}, name="api"))],
        [web("3500m"), namespace("default", {"istio-injection": "enabled"})],
        "stuck",
        "insufficient-resource",
    ),
    "a neighbour's sidecars": (
        [*NODES, injected(deployment({"on": ["a"]}, name="api"))],
        [web("3500m")],
        "unknown",
        "insufficient-resource",
    ),
    "a request above its limit": (NODES, [web(2, limits={"cpu": 1})], "stuck", "admission"),
    "a new selector": (TIGHT, [web(labels={"app": "other"})], "stuck", "admission"),
    "paused": (TIGHT, [web(image="new", workload={"paused": True}, **APART)], "unknown", None),
    "a gate": (
        NODES,
        [web(spec={"schedulingGates": [{"name": "x/y"}]})],
        "unknown",
        "scheduling-gate",
    ),
    "Karpenter may add a node": (
        [pool_node("a"), node_pool("general")],
        [web(6)],
        "needs-nodes",
        "insufficient-resource",
    ),
    "but not past its limit": (
        [pool_node("a"), node_pool("general", limits={"cpu": 4}, used={"cpu": 4})],
        [web(6)],
        "stuck",
        "insufficient-resource",
    ),
    "a group that can grow": (
        [*NODES, autoscaler_status(node_group("g", 2, 5))],
        [web(3, replicas=3)],
        "needs-nodes",
        "insufficient-resource",
    ),
    "a group that cannot": (
        [*NODES, autoscaler_status(node_group("g", 2, 2))],
        [web(3, replicas=3)],
        "stuck",
        "insufficient-resource",
    ),
    "a DaemonSet and a full node": (
        [*NODES, running("other", "a", requests={"cpu": 4})],
        [web(1, kind="DaemonSet")],
        "stuck",
        "insufficient-resource",
    ),
    "a StatefulSet's pod that stays": (
        [*NODES, stateful_set({"on": [None], "requests": {"cpu": 9}}, name="web")],
        [web(1, kind="StatefulSet")],
        "stuck",
        "insufficient-resource",
    ),
    "a bare pod": (NODES, [pod("web", limits={"cpu": 5})], "stuck", "insufficient-resource"),
    "a bare pod over quota": (NODES, [pod("web"), quota(pods=0)], "stuck", "quota"),
    "a hook has finished before the rest": (
        NODES,
        [
            web(4, replicas=2),
            hooked(workload("Job", name="migrate", requests={"cpu": 4}), "pre-upgrade"),
        ],
        "fits",
        None,
    ),
}


@pytest.mark.parametrize(("cluster", "manifests", "verdict", "code"), CHANGES.values(), ids=CHANGES)
def test_the_verdict(cluster, manifests, verdict, code):
    found = forecast(cluster, *manifests)
    one = next(each for each in found.workloads if each.subject.name == "web")
    assert (found.verdict, one.verdict, next(iter(codes(one)), None)) == (verdict, verdict, code)
    assert verdict != "stuck" or one.fixes


def test_it_may_stick_where_small_pods_can_split_the_room():
    found = forecast(NODES, workload(name="small", replicas=2, requests={"cpu": 1}), web(4))
    assert verdicts(found) == {"web": "may-stick", "small": "fits"}


def test_a_snapshot_cannot_show_whether_an_env_value_has_changed():
    one = only(forecast(TIGHT, web(container=ENV, **APART), whole=False))
    assert (one.verdict, "starts a rollout" in one.summary) == ("unknown", True)
    assert forecast(TIGHT, web(**APART), whole=False).verdict == "fits"


def test_a_workload_that_was_stuck_already_does_not_fail_it():
    stuck = deployment({"on": [None], "requests": {"cpu": 9}}, name="other")
    assert verdicts(forecast([*NODES, stuck], web(1))) == {"web": "fits"}


def test_the_victim_of_a_preemption_does():
    victim = deployment({"on": ["a", "b"], "requests": {"cpu": 3}}, name="other")
    found = forecast([*NODES, victim, priority("urgent", 9)], web(3, spec=URGENT))
    assert verdicts(found) == {"other": "stuck", "web": "fits"}
    assert "evicts" in found.workloads[1].warnings[0]


def test_a_class_that_never_preempts():
    full = [running(name, name, requests={"cpu": 4}) for name in "ab"]
    patient = priority("urgent", 9, preemptionPolicy="Never")
    assert verdicts(forecast([*NODES, full, patient], web(1, spec=URGENT))) == {"web": "stuck"}


@pytest.mark.parametrize(("most", "warned"), [(8, False), (9, True)])
def test_an_hpas_maximum_only_warns(most, warned):
    one = only(forecast(NODES, web(1), hpa(1, most)))
    assert (one.verdict, "room for only 8" in "".join(one.warnings)) == ("fits", warned)


def test_what_makes_no_pods_is_passed_over():
    test = hooked(pod("test", requests={"cpu": 99}), "test")
    found = forecast(
        NODES, test, resource("v1", "Service", "web"), resource("v1", "ConfigMap", "c")
    )
    assert (found.verdict, found.workloads) == ("fits", [])


def test_an_unknown_kind_with_a_template_is_not_passed_over():
    rollout = web() | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    assert verdicts(forecast(NODES, rollout)) == {"web": "unknown"}


def test_a_remedy_names_its_field_and_is_proved_from_the_start():
    run = workload("Job", name="export", spec={"nodeSelector": {"pool": "genral"}})
    cron_job = resource(
        "batch/v1", "CronJob", "export", spec={"jobTemplate": {"spec": run["spec"]}}
    )
    best = only(forecast(NODES, cron_job)).fixes[0]
    assert (best.remedy.verified, best.remedy.commands) == (True, [])
    assert [each.field for each in best.fields] == [
        "spec.jobTemplate.spec.template.spec.nodeSelector.pool"
    ]


def test_a_statefulset_that_was_never_applied_needs_no_pod_deleted():
    typo = web(kind="StatefulSet", spec={"nodeSelector": {"pool": "genral"}})
    best = only(forecast(NODES, typo)).fixes[0].remedy
    assert (best.kinds, best.verified) == (["edit-placement"], True)


def test_a_typo_is_corrected_even_where_that_is_not_enough():
    best = only(
        forecast(NODES, web(3, replicas=9, spec={"nodeSelector": {"pool": "genral"}}))
    ).fixes[0]
    assert ("general" in best.fields[0].message, best.remedy.verified) == (True, False)


def test_no_fix_takes_the_room_of_another_manifest():
    other = workload(name="other", replicas=2, requests={"cpu": 4})
    found = forecast(NODES, other, web(1, spec={"nodeSelector": {"pool": "genral"}}))
    assert not any(fix.remedy.verified for fix in found.workloads[0].fixes)


def test_a_quota_in_the_input_is_raised_in_its_file():
    fixes = only(forecast(NODES, quota(pods=1), web(replicas=2))).fixes
    raised = next(each for each in fixes if "raise-quota" in each.remedy.kinds)
    assert (raised.fields[0].message, raised.remedy.commands) == ('set spec.hard.pods to "2"', [])


@pytest.mark.parametrize("kind", ["Node", "Pod", "ResourceQuota"])
def test_nothing_fits_for_certain_while_a_kind_is_unread(kind):
    cluster = NODES * (kind != "Node")
    assert forecast(cluster, web(1), unread={kind: "forbidden by RBAC"}).verdict == "unknown"


@pytest.mark.parametrize("owner", [None, "ReplicaSet"])
def test_a_victim_whose_workload_is_absent(owner):
    victim = running("other", "a", requests={"cpu": 3})
    victim = controlled(victim, "apps/v1", owner, "other") if owner else victim
    found = forecast([NODES[0], victim, priority("urgent", 9)], web(3, spec=URGENT))
    assert verdicts(found) == {"other": "stuck", "web": "fits"}


def test_a_fix_that_strands_the_victims_of_a_preemption_is_not_verified():
    victim = deployment({"on": ["a", "b"], "requests": {"cpu": 3}}, name="other")
    typo = web(3, spec=URGENT | {"nodeSelector": {"pool": "genral"}})
    one = only(forecast([*NODES, victim, priority("urgent", 9)], typo))
    assert one.fixes and not any(each.remedy.verified and each.fields for each in one.fixes)


@pytest.mark.parametrize("strategy", [{"type": "OnDelete"}, {"rollingUpdate": {"partition": 2}}])
@pytest.mark.parametrize(("cpu", "warned"), [(2, False), (9, True)])
def test_a_template_that_is_tried_only_later(strategy, cpu, warned):
    manifest = workload("StatefulSet", name="db", replicas=2, requests={"cpu": cpu})
    manifest["spec"]["updateStrategy"] = strategy
    one = only(forecast([*NODES, stateful_set({"on": ["a", "b"]})], manifest))
    assert (one.verdict, "it would be stuck" in "".join(one.warnings)) == ("fits", warned)


def test_a_daemon_set_that_selects_no_node_is_warned_of():
    manifest = workload("DaemonSet", name="agent", spec={"nodeSelector": {"pool": "genral"}})
    assert "selects no node" in only(forecast(NODES, manifest)).warnings[0]


def test_a_quota_counts_new_workloads():
    limit = quota(**{"count/deployments.apps": 2})
    found = forecast([*TIGHT, limit], workload(name="api"), workload(name="shop"))
    assert verdicts(found) == {"api": "fits", "shop": "stuck"}


def test_a_rollout_that_may_neither_add_nor_remove_a_pod_is_refused():
    manifest = web(1)
    manifest["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "0%"}}
    assert codes(only(forecast(NODES, manifest))) == ["admission"]


def test_an_hpas_minimum_is_named():
    assert "9 comes from minReplicas" in only(forecast(NODES, web(1), hpa(9, 20))).summary


def test_a_claim_with_no_class_is_pointed_at():
    one = only(forecast(NODES, web(spec=USES_CLAIM), CLAIM))
    assert [each.field for each in one.fixes[0].fields] == ["spec.storageClassName"]


def test_a_rollout_can_keep_its_quota_while_a_refused_scale_up_backs_off():
    one_by_one = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}
    cluster = [
        node("a", cpu=8),
        quota(pods=6) | {"status": {"used": {"pods": 6}}},
        deployment({"on": ["a"] * 4}, name="api", workload=one_by_one),
        deployment({"on": ["a"] * 2}, name="web"),
    ]
    rolling = workload(name="api", replicas=4, workload=one_by_one, requests={"cpu": "200m"})
    found = forecast(cluster, workload(name="web", replicas=4), rolling)
    assert verdicts(found) == {"api": "may-stick", "web": "stuck"}


@pytest.fixture
def played(monkeypatch):
    """Gets an item for each order that is played."""
    played, play = [], Trial._play
    monkeypatch.setattr(Trial, "_play", lambda *both: played.append(1) or play(*both))
    return played


@pytest.mark.parametrize(("shared", "orders"), [([], 2), ([quota(pods=100)], 60)])
def test_a_roomy_cluster_needs_few_orders_unless_a_quota_is_shared(played, shared, orders):
    nodes = [node(f"n{number}", cpu=4) for number in range(12)]
    assert forecast([*nodes, *shared], web(replicas=3), workload(name="api")).verdict == "fits"
    assert len(played) == orders


def test_many_nodes_are_no_comfort_where_the_first_pod_chooses_the_zone_for_all():
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": ZONE}
    together = {"affinity": {"podAffinity": {REQUIRED: [term]}}}
    nodes = [node(f"n{number:02}", cpu=8, zone="a") for number in range(24)]
    nodes.insert(5, node("n04-small", cpu=1, zone="b"))
    manifest = workload(name="web", replicas=3, requests={"cpu": 1}, spec=together)
    assert only(forecast(nodes, manifest)).verdict == "may-stick"


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(
    ("rare", "many"),
    [
        ({"requests": {"cpu": 3}}, {"requests": {"cpu": 1}, "replicas": 40}),
        ({"spec": anti_affinity("many", ZONE)}, {"replicas": 6}),
    ],
)
def test_many_nodes_are_no_comfort_where_another_workload_can_spoil_them_all(rare, many, backwards):
    nodes = [node(f"n{number:02}", cpu="3500m", zone=f"z{number % 3}") for number in range(33)]
    manifests = [workload(name="rare", **rare), workload(name="many", **many)]
    found = forecast(nodes, *manifests[:: -1 if backwards else 1], options=NO_REMEDIES)
    assert verdicts(found)["rare"] == "may-stick"


def spread(*keys):
    selector = {"matchLabels": {"app": "web"}}
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
    return {"topologySpreadConstraints": [rule | {"topologyKey": key} for key in keys]}


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("rule", [spread(ZONE), anti_affinity("web", ZONE)])
def test_many_nodes_are_no_comfort_where_a_replica_must_go_to_a_small_zone(rule, backwards):
    nodes = [node(f"{zone}{number}", cpu=8, zone=zone) for zone in "bc" for number in range(12)]
    manifests = [web(3, replicas=3, spec=rule), workload(name="x", replicas=2, requests={"cpu": 6})]
    cluster = [node("a0", cpu=8, zone="a"), *nodes]
    found = forecast(cluster, *manifests[:: -1 if backwards else 1], options=NO_REMEDIES)
    assert verdicts(found) == {"web": "may-stick", "x": "fits"}


def test_a_spread_over_roomy_zones_needs_few_orders(played):
    manifest = web(1, replicas=6, spec=spread(ZONE) | anti_affinity("web"))
    assert forecast(without_spot_in("a"), manifest).verdict == "fits" and len(played) == 2


def without_spot_in(lacking, each=10):
    kinds = {zone: ["on-demand"] + ["spot"] * (zone != lacking) for zone in "abc"}
    return [
        node(f"{zone}-{kind}-{number}", cpu=8, zone=zone, labels={"capacity": kind})
        for zone in kinds
        for kind in kinds[zone]
        for number in range(each)
    ]


@pytest.mark.parametrize("lacking", "abc")
def test_many_nodes_are_no_comfort_where_two_rules_can_ask_for_a_node_that_none_is(lacking):
    manifest = web("500m", replicas=6, spec=spread(ZONE, "capacity"))
    found = forecast(without_spot_in(lacking), manifest, options=NO_REMEDIES)
    assert only(found).verdict == "may-stick"


@pytest.mark.parametrize("lacking", "ac")
def test_two_rules_that_disagree_are_named_with_the_node_that_would_please_both(lacking):
    on = [each["metadata"]["name"] for each in without_spot_in(lacking, 1)]
    stuck = deployment({"on": [*on, None]}, spec=spread(ZONE, "capacity"))
    report = explain("Deployment/web", *without_spot_in(lacking, 1), stuck)
    assert f"zone {lacking} and capacity=spot, and no node is in both" in report.headline
    assert remedy(report, "add-capacity").title.endswith(f"capacity=spot, in zone {lacking}")


def test_with_a_larger_skew_a_full_node_that_meets_both_rules_is_the_cause():
    rules = spread(ZONE, "capacity")
    rules["topologySpreadConstraints"][1]["maxSkew"] = 2
    nodes = without_spot_in("a", 1)
    on = [each["metadata"]["name"] for each in nodes]
    stuck = deployment({"on": [*on, None]}, spec=rules, requests={"cpu": 1})
    full = running("full", "a-on-demand-0", requests={"cpu": 7})
    assert "both" not in explain("Deployment/web", *nodes, full, stuck).headline


def test_a_claim_templates_missing_class_is_pointed_at():
    storage = {"storageClassName": "gp2", "resources": {"requests": {"storage": "1Gi"}}}
    data = {"metadata": {"name": "data"}, "spec": storage | {"storageClassName": "gp3"}}
    claims = {"volumeClaimTemplates": [data, {"metadata": {"name": "wal"}, "spec": storage}]}
    gp3 = resource(
        "storage.k8s.io/v1", "StorageClass", "gp3",
        provisioner="ebs.csi.aws.com", volumeBindingMode="WaitForFirstConsumer",
    )  # fmt: skip
    one = only(forecast([*NODES, gp3], workload("StatefulSet", name="db", workload=claims)))
    assert one.fixes[0].fields[0].field == "spec.volumeClaimTemplates[1].spec.storageClassName"


def test_waiting_pods_that_would_take_the_freed_room_are_named():
    in_place = {"replicas": 2, "workload": {"strategy": {"type": "Recreate"}}}
    train = deployment({"on": [None]}, name="train", requests={"cpu": 3})
    cluster = [*NODES, deployment({"on": ["a", "b"]}, requests={"cpu": 3}, **in_place), train]
    one = only(forecast(cluster, web(3, container=ENV, **in_place)))
    assert one.verdict == "stuck"
    assert "The waiting pod train-h1-0 would take the room first." in one.summary
