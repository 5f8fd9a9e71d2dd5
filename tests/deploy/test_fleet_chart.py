"""The chart where the bot of a fleet runs, and in the other members."""

from tests.deploy.chart import NAMESPACE, RESTRICTED, helm, pod_spec, render, settings_of
from tests.lab import namespace, wait_for

ROLLBACK = {"namespaces": ["shop"], "fluxNamespaces": ["flux-system"]}
CLOUD = {"kind": "Group", "name": "cloud:whypending"}
MEMBER = {"rbacOnly": True, "rollback": ROLLBACK, "rbac": {"subjects": [CLOUD]}}
HUB = {
    "cluster": "hub",
    "rollback": {"users": ["U1"]},
    "fleet": {
        "clusters": {"hub": "", "eu.1": "arn:aws:eks:eu-west-1:1:cluster/prod"},
        "kubeconfigSecret": "members",
        "rollbackNamespaces": ["shop"],
    },
}


def test_the_bot_gets_its_members_and_their_kubeconfig(lab):
    lab.create(namespace(NAMESPACE, RESTRICTED))
    objects = render(**HUB)
    settings, spec = settings_of(objects), pod_spec(objects)
    mounts = {each["name"]: each for each in spec["containers"][0]["volumeMounts"]}
    (secret,) = (v for v in spec["volumes"] if v.get("secret") == {"secretName": "members"})
    (scratch,) = (v for v in spec["volumes"] if "emptyDir" in v)

    assert settings["WHYPENDING_CLUSTERS"] == "eu.1=arn:aws:eks:eu-west-1:1:cluster/prod,hub="
    assert settings["KUBECONFIG"] == mounts[secret["name"]]["mountPath"] + "/kubeconfig"
    assert mounts[secret["name"]]["readOnly"]
    assert settings["HOME"] == mounts[scratch["name"]]["mountPath"] == "/tmp"
    # That namespace is in another member.
    assert settings["WHYPENDING_ROLLBACK_NAMESPACES"] == "shop"
    assert {obj["metadata"].get("namespace") for obj in objects} == {NAMESPACE, None}
    (deployment,) = (obj for obj in objects if obj["kind"] == "Deployment")
    admitted = lab.api.post(
        f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments?dryRun=All", json=deployment
    )
    assert (admitted.status_code, admitted.headers.get("Warning")) == (201, None)


def test_a_member_gets_the_same_rights_but_for_the_records_and_nothing_that_runs():
    def roles(objects):
        return {o["metadata"]["name"]: o["rules"] for o in objects if o["kind"].endswith("Role")}

    def others(objects):
        return [o["kind"] for o in objects if "Role" not in o["kind"]]

    member = render(**MEMBER, policy={"never": [{"keys": ["a"]}]})
    whole = roles(render(rollback=ROLLBACK))
    del whole["whypending-state"]

    assert roles(member) == whole
    assert others(member) == ["ServiceAccount", "Secret"]
    assert others(render(rbacOnly=True, rbac={"tokenSecret": False})) == ["ServiceAccount"]


def test_a_member_installs_and_binds_its_account_and_a_cloud_identity(lab):
    for name in (NAMESPACE, "shop", "flux-system"):
        lab.create(namespace(name))

    done = helm("install", MEMBER, env=lab.env)
    lab.created += [*render(**MEMBER), *lab.list("v1", "Secret", NAMESPACE)]

    assert done.returncode == 0, done.stderr
    assert "get secret whypending-token" in done.stdout
    assert "doctor" not in done.stdout

    def may(who, verb, group, plural, place):
        attributes = {"verb": verb, "group": group, "resource": plural, "namespace": place}
        review = {"spec": {**who, "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return lab.api.post(path, json=review).json()["status"]["allowed"]

    account = {"user": f"system:serviceaccount:{NAMESPACE}:whypending"}
    for who in (account, {"groups": [CLOUD["name"]]}):
        wait_for("the bindings", lambda who=who: may(who, "patch", "apps", "deployments", "shop"))
        assert may(who, "list", "", "pods", "")
        assert not may(who, "patch", "apps", "deployments", "default")
        assert not may(who, "get", "", "secrets", NAMESPACE)
        assert not may(who, "create", "", "configmaps", NAMESPACE)
        assert not may(who, "update", "coordination.k8s.io", "leases", NAMESPACE)
