"""Hooks, sync waves and pruning come in turn, and each finds what those before it have left."""

import pytest

from diagnosis import Options
from diagnosis.model.pod import PREFERRED, REQUIRED
from tests.engine.add_ons import autoscaler_status, node_group, node_pool, pool_node
from tests.engine.forecasts import forecast, only, verdicts
from tests.engine.scenes import deployment, running
from tests.lab.builders import namespace, node, resource, workload

NODES = [node(name, cpu=4, labels={"pool": "general"}) for name in "ab"]
NO_REMEDIES = Options(remedies=False)
MISTYPED = {"nodeSelector": {"pool": "genral"}}
ON_DEMAND = {"nodeSelector": {"capacity": "on-demand"}}
NOTES = {
    "helm": "helm.sh/hook",
    "weight": "helm.sh/hook-weight",
    "argo": "argocd.argoproj.io/hook",
    "wave": "argocd.argoproj.io/sync-wave",
    "release": "meta.helm.sh/release-name",
    "sync": "argocd.argoproj.io/sync-options",
}


def noted(manifest, **notes):
    annotations = {NOTES[key]: str(value) for key, value in notes.items()}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def app(cpu, name="web", **options):
    return workload(name=name, requests={"cpu": cpu}, **options)


def live(cpu, *on, name="web"):
    return deployment({"on": [*on]}, name=name, requests={"cpu": cpu})


def job(cpu, spec=None, **notes):
    return noted(workload("Job", name="migrate", requests={"cpu": cpu}, spec=spec or {}), **notes)


def local(kind, name, api="v1", **fields):
    return resource(api, kind, name, "default", **fields)


def quota(pods, used=0):
    return local(
        "ResourceQuota", "q", spec={"hard": {"pods": pods}}, status={"used": {"pods": used}}
    )


def named(found, name):
    return next(each for each in found.workloads if each.subject.name == name)


@pytest.mark.parametrize("place", [0, 5, 20])
def test_a_later_hook_may_lose_its_only_node_to_the_rollout(place):
    nodes = [node(f"n{number:02}", cpu=16 if number == place else 8) for number in range(24)]
    found = forecast(nodes, app(5, replicas=2), job(12, helm="post-upgrade"), options=NO_REMEDIES)
    assert verdicts(found) == {"migrate": "may-stick", "web": "fits"}


def test_so_it_may_where_another_wave_comes_between_them():
    nodes = [node("small", cpu=8), node("smaller", cpu=7), node("large", cpu=16)]
    between = noted(app("100m", "api"), wave=1)
    found = forecast(nodes, app(5), between, job(12, argo="PostSync"), options=NO_REMEDIES)
    assert verdicts(found) == {"migrate": "may-stick", "web": "fits", "api": "fits"}


@pytest.mark.parametrize(
    "notes", [{"helm": "pre-upgrade,post-upgrade"}, {"argo": "PreSync,PostSync"}]
)
def test_a_hook_of_two_phases_must_fit_in_both(notes):
    found = forecast([*NODES, live(3, "a")], app(3, replicas=2), job(2, **notes))
    assert verdicts(found) == {"migrate": "stuck", "web": "fits"}
    assert "its second run" in named(found, "migrate").summary


def test_its_fix_must_hold_in_both():
    hook = job(2, MISTYPED, helm="pre-upgrade,post-upgrade")
    found = forecast([*NODES, live(3, "a")], app(3, replicas=2), hook)
    fix = named(found, "migrate").fixes[0].remedy
    assert "pool=general" in fix.title and not fix.verified


def test_a_hook_of_two_phases_counts_once_against_a_quota_of_objects():
    one_job = local("ResourceQuota", "q", spec={"hard": {"count/jobs.batch": 1}})
    assert forecast([*NODES, one_job], job(1, argo="PreSync,PostSync")).verdict == "fits"


@pytest.mark.parametrize(("weight", "verdict"), [(5, "stuck"), (-5, "fits")])
def test_a_hook_that_keeps_running_takes_room_from_the_later_ones(weight, verdict):
    lasting = noted(app(3, replicas=2), helm="post-upgrade")
    found = forecast(NODES, lasting, job(2, helm="post-upgrade", weight=weight))
    assert verdicts(found) == {"migrate": verdict, "web": "fits"}


@pytest.mark.parametrize("notes", [{"argo": "Sync"}, {}])
def test_a_job_of_an_earlier_wave_has_finished(notes):
    assert forecast(NODES[:1], job(2, wave=-1, **notes), app(3)).verdict == "fits"


SHARED = [*NODES, live(3, "a"), live(3, "b", name="old")]
NEW_IMAGE = app(3, image="registry.example/app:2")


@pytest.mark.parametrize(("wave", "verdict"), [(1, "stuck"), (0, "fits"), (-1, "fits")])
def test_room_that_a_later_wave_frees_comes_too_late(wave, verdict):
    found = named(forecast(SHARED, NEW_IMAGE, noted(app(3, "old", replicas=0), wave=wave)), "web")
    assert found.verdict == verdict
    assert ("later sync waves" in found.summary) == (verdict == "stuck")


@pytest.mark.parametrize(
    ("notes", "other_wave", "verdict"),
    [
        ({}, 0, "fits"),
        ({"sync": "PruneLast=true"}, 0, "stuck"),
        ({"wave": 1}, 1, "stuck"),
        # The highest wave goes first.
        ({"wave": 1}, 0, "fits"),
    ],
)
def test_so_does_room_from_late_pruning(notes, other_wave, verdict):
    other = noted(local("ConfigMap", "old"), wave=other_wave)
    base = [app(3), noted(app(3, "old"), **notes), other]
    assert only(forecast(SHARED, NEW_IMAGE, base=base)).verdict == verdict


def test_all_that_is_pruned_has_gone_after_the_lowest_of_its_waves():
    base = [app(3), app(3, "old"), noted(local("ConfigMap", "old"), wave=2)]
    assert only(forecast(SHARED, noted(NEW_IMAGE, wave=1), base=base)).verdict == "fits"
    assert only(forecast(SHARED, NEW_IMAGE, base=base)).verdict == "stuck"


def test_helm_has_no_waves():
    nodes, (top, *own), old = SHARED[:2], *SHARED[2:]
    cluster = [*nodes, noted(top, release="shop"), *own, old]
    assert forecast(cluster, NEW_IMAGE, noted(app(3, "old", replicas=0), wave=1)).verdict == "fits"


@pytest.mark.parametrize(
    ("notes", "verdict"), [({"argo": "PostSync"}, "fits"), ({"helm": "post-upgrade"}, "stuck")]
)
def test_only_argo_cd_waits_for_a_plain_job(notes, verdict):
    plain = workload("Job", name="seed", requests={"cpu": 3})
    assert forecast(NODES[:1], plain, job(3, **notes)).verdict == verdict


@pytest.mark.parametrize(
    ("wave", "mode", "hangs"),
    [
        (-1, "WaitForFirstConsumer", True),
        (0, "WaitForFirstConsumer", False),
        (-1, "Immediate", False),
    ],
)
def test_a_claim_that_waits_for_its_pod_must_not_come_before_it(wave, mode, hangs):
    disks = resource(
        "storage.k8s.io/v1", "StorageClass", "gp3", provisioner="ebs", volumeBindingMode=mode
    )
    claim = local("PersistentVolumeClaim", "data", spec={"storageClassName": "gp3"})
    uses = {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]}
    found = only(forecast([*NODES, disks], noted(claim, wave=wave), app(1, spec=uses)))
    assert (found.verdict == "stuck") == hangs == ("waits for the claim first" in found.summary)


FILLER = running("other", "a", requests={"cpu": 4})


def karpenter(**limits):
    return [pool_node("a", cpu=4), node_pool("general", **limits)]


@pytest.mark.parametrize("later", [noted(app(3, "api"), wave=1), job(3, helm="post-upgrade")])
@pytest.mark.parametrize(("more", "suffices"), [(1, False), (2, True)])
@pytest.mark.parametrize(
    "autoscaler",
    [
        lambda more: karpenter(limits={"cpu": 4 + 4 * more}, used={"cpu": 4}),
        lambda more: karpenter(limits={"nodes": 1 + more}),
        lambda more: [NODES[0], autoscaler_status(node_group("g", 1, 1 + more))],
    ],
)
def test_all_the_steps_share_an_autoscalers_limit(autoscaler, more, suffices, later):
    found = forecast([FILLER, *autoscaler(more)], app(3), later, options=NO_REMEDIES)
    assert verdicts(found)["web"] == "needs-nodes"
    assert (found.verdict == "needs-nodes") == suffices


def test_a_later_step_finds_the_pods_that_got_new_nodes():
    term = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    follower = app(1, "api", spec={"affinity": {"podAffinity": {REQUIRED: [term]}}})
    found = forecast([FILLER, *karpenter()], app(2), noted(follower, wave=1))
    assert found.verdict == "needs-nodes"


def test_an_account_that_is_pruned_last_is_still_missed_by_the_next_pod():
    account, uses = local("ServiceAccount", "robot"), {"spec": {"serviceAccountName": "robot"}}
    cluster = [*NODES, account, deployment({"on": ["a"]}, **uses)]
    base = [noted(account, sync="PruneLast=true"), workload(name="web", **uses)]
    assert only(forecast(cluster, app(1, **uses), base=base)).verdict == "may-stick"


@pytest.mark.parametrize(("wave", "verdict"), [(1, "stuck"), (-1, "fits")])
def test_a_quota_is_raised_in_its_own_wave(wave, verdict):
    found = forecast([*NODES, quota(1)], app(1, replicas=2), noted(quota(5), wave=wave))
    assert only(found).verdict == verdict


def autoscaler(least, most):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}}
    spec |= {"minReplicas": least, "maxReplicas": most}
    return local("HorizontalPodAutoscaler", "web", "autoscaling/v2", spec=spec)


@pytest.mark.parametrize(("least", "verdict"), [(2, "fits"), (3, "stuck")])
def test_the_pods_that_a_later_autoscaler_adds_may_wait_for_pruning(least, verdict):
    cluster, base = (
        [*NODES, live(3, "b", name="old")],
        [noted(app(3, "old"), sync="PruneLast=true")],
    )
    found = forecast(cluster, app(3), noted(autoscaler(least, 9), wave=2), base=base)
    assert only(found).verdict == verdict


def test_until_then_the_old_autoscaler_holds():
    cluster = [*NODES, live(1, *"aaabbb"), autoscaler(6, 9)]
    assert only(forecast(cluster, app(2), noted(autoscaler(1, 2), wave=1))).verdict == "stuck"


def test_a_namespace_of_a_later_wave_is_not_called_missing():
    found = forecast(NODES, app(1, namespace="shop"), noted(namespace("shop"), wave=1))
    assert found.warnings == []


@pytest.mark.parametrize(("replicas", "counts"), [(2, True), (1, False)])
def test_an_unchanged_hook_counts_whenever_the_release_changes(replicas, counts):
    hook = job(9, helm="pre-upgrade")
    found = forecast([*NODES, live(1, "a")], app(1, replicas=replicas), hook, base=[app(1), hook])
    assert named(found, "migrate").preexisting != counts
    assert found.verdict == ("stuck" if counts else "fits")


@pytest.mark.parametrize(
    ("notes", "verdict"),
    [
        ({"helm": "pre-delete"}, "stuck"),
        ({"argo": "PreDelete"}, "stuck"),
        ({"helm": "post-delete"}, "fits"),
    ],
)
def test_removing_an_app_runs_its_delete_hooks(notes, verdict):
    cluster, base = [*NODES, live(3, "a", "b")], [app(3, replicas=2), job(2, **notes)]
    assert verdicts(forecast(cluster, base=base)) == {"migrate": verdict}
    assert verdicts(forecast(cluster, *base, base=base)) == {"web": "fits"}


@pytest.mark.parametrize(("phase", "verdict"), [("pre-delete", "fits"), ("post-delete", "stuck")])
def test_a_delete_hook_finds_the_apps_secret_only_before_the_removal(phase, verdict):
    secret, mounts = local("Secret", "db"), [{"name": "v", "secret": {"secretName": "db"}}]
    hook = job(1, {"volumes": mounts}, helm=phase)
    container = hook["spec"]["template"]["spec"]["containers"][0]
    container["volumeMounts"] = [{"name": "v", "mountPath": "/v"}]
    found = forecast([*NODES, secret, live(1, "a")], base=[app(1), secret, hook])
    assert only(found).verdict == verdict


def test_removing_an_app_that_is_not_there_gets_a_hint():
    (warning,) = forecast(NODES, base=[app(1)]).warnings
    assert "Is the namespace right?" in warning


def prefers(field, **term):
    return {"affinity": {field: {PREFERRED: [{"weight": 100, **term}]}}}


def beside(name):
    term = {"topologyKey": "capacity", "labelSelector": {"matchLabels": {"app": name}}}
    return {"podAffinityTerm": term}


IS_ON_DEMAND = {"key": "capacity", "operator": "In", "values": ["on-demand"]}


@pytest.mark.parametrize(
    ("spec", "taints", "verdict"),
    [
        ({}, [], "fits"),
        (prefers("nodeAffinity", preference={"matchExpressions": [IS_ON_DEMAND]}), [], "may-stick"),
        (prefers("podAffinity", **beside("redis")), [], "may-stick"),
        (prefers("podAntiAffinity", **beside("batch")), [], "may-stick"),
        (prefers("podAntiAffinity", **beside("web")), [], "fits"),
        ({}, ["spot:PreferNoSchedule"], "may-stick"),
    ],
)
def test_a_rollout_may_fill_the_nodes_that_it_only_prefers(spec, taints, verdict):
    spot = [node(f"s{n:02}", cpu=4, labels={"capacity": "spot"}, taints=taints) for n in range(40)]
    dear = [node(name, cpu=4, labels={"capacity": "on-demand"}) for name in ("s09b", "s29b")]
    peers = [running(n, on, labels={"app": n}) for n, on in (("redis", "s09b"), ("batch", "s00"))]
    nodes = sorted([*spot, *dear], key=lambda each: each["metadata"]["name"])
    hook = job(2, ON_DEMAND, helm="post-install")
    found = forecast(
        [*nodes, *peers], app("1500m", replicas=4, spec=spec), hook, options=NO_REMEDIES
    )
    assert verdicts(found) == {"migrate": verdict, "web": "fits"}


def test_a_snapshot_without_its_preferences_starts_no_rollout():
    spec = prefers("nodeAffinity", preference={"matchExpressions": [IS_ON_DEMAND]})
    older = deployment(
        {"on": ["a", "b"]}, requests={"cpu": 3}, spec={"affinity": {"nodeAffinity": {}}}
    )
    same = app(3, replicas=2, spec=spec)
    assert only(forecast([*NODES, older], same, base=[same], whole=False)).verdict == "fits"


URGENT = resource("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=9)
TWO_MISTYPED = app(3, replicas=2, spec=MISTYPED)


@pytest.mark.parametrize(
    ("cluster", "manifests", "drain", "harmed"),
    [
        ([], [TWO_MISTYPED, job(1, helm="post-upgrade")], [], ""),
        ([], [TWO_MISTYPED, job(3, helm="post-upgrade")], [], "Job migrate"),
        ([], [TWO_MISTYPED, job(3, argo="PreSync,PostSync")], [], "Job migrate"),
        ([], [TWO_MISTYPED, noted(app(3, "api"), wave=1)], [], "Deployment api"),
        ([], [TWO_MISTYPED], ["a"], "Deployment web"),
        ([], [app(3, spec=MISTYPED)], ["a"], ""),
        (
            [URGENT, live(3, "a", name="ledger")],
            [app(3, spec=MISTYPED | {"priorityClassName": "urgent"}),
             job(3, {"priorityClassName": "urgent"}, helm="post-upgrade")],
            [],
            "Deployment ledger",
        ),
    ],
)  # fmt: skip
def test_a_fix_is_proved_through_all_that_follows_it(cluster, manifests, drain, harmed):
    fix = named(forecast([*NODES, *cluster], *manifests, drain=drain), "web").fixes[0].remedy
    assert "pool=general" in fix.title and fix.verified == (not harmed)
    assert harmed in fix.unproved


def test_a_fix_is_not_proved_against_an_earlier_rollout_that_is_still_stuck():
    hook = named(forecast(NODES, TWO_MISTYPED, job(3, MISTYPED, helm="post-upgrade")), "migrate")
    fix = hook.fixes[0].remedy
    assert "pool=general" in fix.title and not fix.verified and "Deployment web" in fix.unproved


def test_a_nodes_new_label_is_tried_on_the_earlier_steps_too():
    needs_both = app(3, replicas=2, spec={"nodeSelector": {"pool": "general"}})
    hook = named(forecast(NODES, needs_both, job(1, MISTYPED, helm="post-upgrade")), "migrate")
    assert {each.remedy.kinds[0]: each.remedy.verified for each in hook.fixes} == {
        "edit-placement": True,
        "label-node": False,
    }


def test_nor_are_nodes_counted_for_what_follows_it():
    found = forecast(NODES, app(3, replicas=3), job(3, helm="post-upgrade"))
    counts = [[fix.remedy.new_nodes for fix in named(found, n).fixes] for n in ("web", "migrate")]
    assert [any(each) for each in counts] == [True, False]
    assert "Check it again after you correct" in named(found, "migrate").summary
