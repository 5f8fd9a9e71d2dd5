import pytest

from diagnosis.forecast.disruptions import nodes_meant
from diagnosis.model.kinds import KINDS, from_builtins
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Skipped, Snapshot
from diagnosis.workloads.targets import (
    AmbiguousTarget,
    BadTarget,
    UnknownTarget,
    parse_target,
    resolve,
    spelled,
)
from tests.engine.scenes import deployment, snapshot_of


def thing(address, owner=None, phase="Running"):
    namespace, kind, name = address.split("/")
    metadata = {"name": name, "namespace": namespace}
    if owner:
        owner_kind, owner_name = owner.split("/")
        metadata["ownerReferences"] = [{"kind": owner_kind, "name": owner_name, "controller": True}]
    return from_builtins({"metadata": metadata, "status": {"phase": phase}}, KINDS[kind].type)


CLUSTER = Snapshot.of(
    [
        thing("shop/Deployment/web"),
        thing("shop/ReplicaSet/web-7d9f", "Deployment/web"),
        thing("shop/ReplicaSet/web-55c1", "Deployment/web"),
        thing("shop/Pod/web-7d9f-abcde", "ReplicaSet/web-7d9f"),
        thing("shop/Pod/web-7d9f-fghij", "ReplicaSet/web-7d9f"),
        thing("shop/Deployment/website"),
        thing("shop/StatefulSet/db"),
        thing("shop/Pod/db-0", "StatefulSet/db"),
        thing("vault/StatefulSet/db"),
        thing("vault/Pod/db-0", "StatefulSet/db", phase="Pending"),
        thing("vault/Pod/unsealer"),
        thing("jobs/Pod/nightly"),
        thing("shop/Job/nightly"),
    ]
)


def find(text, namespace="", visible=lambda _: True, snapshot=CLUSTER):
    return spelled(resolve(snapshot, parse_target(text, namespace), visible))


def choices(error, *arguments, **options):
    with pytest.raises(error) as raised:
        find(*arguments, **options)
    return [spelled(ref) for ref in raised.value.choices]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("web", ("", "given", "web")),
        (" Shop/WEB ", ("", "shop", "web")),
        ("po/web", ("Pod", "given", "web")),
        ("Deployments/web", ("Deployment", "given", "web")),
        ("deployment.apps/web", ("Deployment", "given", "web")),
        ("RS/web", ("ReplicaSet", "given", "web")),
        ("sts/web", ("StatefulSet", "given", "web")),
        ("ds/web", ("DaemonSet", "given", "web")),
        ("jobs.v1.batch/web", ("Job", "given", "web")),
        ("ml/RayCluster/web", ("raycluster", "ml", "web")),
        ("cronjobs.batch/web", ("CronJob", "given", "web")),
        ("jobs/pod/web.v2", ("Pod", "jobs", "web.v2")),
    ],
)
def test_forms(text, expected):
    assert parse_target(text, "given")[:3] == expected


@pytest.mark.parametrize(
    "text", ["", "/", "pod/", "/web", "a/b/c/d", "a b", "../x", "x?y", "a" * 254]
)
def test_what_is_no_target(text):
    with pytest.raises(BadTarget):
        parse_target(text)


def test_a_namespace_cannot_reach_into_another_api_path():
    with pytest.raises(BadTarget):
        parse_target("web", "shop/secrets")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("web", "shop/deployment/web", id="exact beats longer names"),
        pytest.param("web-7d9f-a", "shop/pod/web-7d9f-abcde", id="one pod"),
        pytest.param("web-7d9", "shop/replicaset/web-7d9f", id="a ReplicaSet and its pods"),
        pytest.param("pod/web-7d9f-", "shop/replicaset/web-7d9f", id="siblings"),
        pytest.param("web-", "shop/deployment/web", id="several revisions"),
        pytest.param("vault/db", "vault/statefulset/db", id="namespace"),
        pytest.param("jobs/nightly", "shop/job/nightly", id="a kind beats a namespace"),
        pytest.param("jobs/pod/nightly", "jobs/pod/nightly", id="as it is spelled back"),
    ],
)
def test_resolution(text, expected):
    assert find(text) == expected


def test_unrelated_matches_are_a_choice_with_the_stuck_one_first():
    assert choices(AmbiguousTarget, "db") == ["vault/statefulset/db", "shop/statefulset/db"]
    assert choices(AmbiguousTarget, "we") == ["shop/deployment/web", "shop/deployment/website"]


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        pytest.param("websiet", "shop/deployment/website", id="typo"),
        pytest.param("web-7d9f-zzzzz", "shop/deployment/web", id="replaced pod"),
        pytest.param("shop/unsealer", "vault/pod/unsealer", id="wrong namespace"),
        pytest.param("sts/website", "shop/deployment/website", id="wrong kind"),
    ],
)
def test_the_nearest_name_is_suggested(text, nearest):
    assert choices(UnknownTarget, text)[0] == nearest


def test_nothing_is_suggested_when_nothing_is_near():
    assert choices(UnknownTarget, "qqqqqqq") == []


def test_a_hidden_namespace_is_never_matched_or_suggested():
    def visible(namespace):
        return namespace != "vault"

    assert find("db", visible=visible) == "shop/statefulset/db"
    for text in ("unsealer", "unsealr", "vault/db"):
        assert choices(UnknownTarget, text, visible=visible) == []


def test_not_found_admits_what_could_not_be_read():
    odd = Skipped(Ref("Pod", "shop", "odd"), "Expected `str`")
    partial = CLUSTER.updated(unread={"DaemonSet": "forbidden by RBAC"}, skipped=[odd])
    with pytest.raises(UnknownTarget, match=r"DaemonSet objects were not read \(forbidden"):
        find("agent", snapshot=partial)
    with pytest.raises(UnknownTarget, match="shop/pod/odd exists but could not be decoded"):
        find("odd", snapshot=partial)


def test_owners_that_form_a_loop_end_the_search():
    loop = [thing("a/Job/x-1", "Job/x-2"), thing("a/Job/x-2", "Job/x-1")]
    assert find("x-1", snapshot=Snapshot.of(loop)) == "a/job/x-1"


@pytest.mark.parametrize("typed", ["ip-10-0-1-1", "node/ip-10-0-1-1", "ip-10-0-1-1.ec2.internal"])
def test_a_node_is_found_by_the_short_name_that_messages_print(typed):
    snapshot = Snapshot.of([thing(f"/Node/ip-10-0-1-{n}.ec2.internal") for n in (1, 11)])
    assert resolve(snapshot, parse_target(typed, "shop")).name == "ip-10-0-1-1.ec2.internal"
    assert nodes_meant(f"{typed},ip-10-0-1-11", snapshot) == sorted(snapshot.nodes)


@pytest.mark.parametrize(
    ("unread", "kinds"), [({}, ["Deployment"]), ({"Deployment": "not in the files"}, ["Pod"] * 2)]
)
def test_a_workload_of_another_namespace_is_suggested_from_its_pods(unread, kinds):
    _, _, *pods = deployment({"on": ["a", "a"]}, name="cart")
    with pytest.raises(UnknownTarget) as raised:
        resolve(snapshot_of(pods, unread=unread), parse_target("cart", "staging"))
    assert [each.kind for each in raised.value.choices] == kinds
