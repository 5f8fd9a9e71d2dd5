"""The cluster that the released records are about. Recording and tests stage it alike."""

import uuid
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from tests.bot.process import Bot
from tests.deploy.chart import account
from tests.lab import node, resource, scheduling_message, wait_for, workload
from tests.lab.argocd import ArgoCD, open_crd
from tests.slack_standin import Slack

GOOD, BAD = "100m", "50"
STORM = [f"storm-{number}" for number in range(11)]
ARGO_POLICY = {"automated": {"prune": True, "selfHeal": True}, "retry": {"limit": 2}}
KUSTOMIZE, SOURCE = "kustomize.toolkit.fluxcd.io", "source.toolkit.fluxcd.io"
ROLLBACK = {"users": ["U1"], "namespaces": ["shop"], "fluxNamespaces": ["flux-system"]}


@contextmanager
def running_bot(lab):
    """Yield `lab`, `slack`, `argo`, and a `bot` that has only the chart's rights."""
    with ExitStack() as stack:
        env = stack.enter_context(account(lab, rollback=ROLLBACK))
        argo = stack.enter_context(ArgoCD(lab))
        add_flux_kinds(lab)
        lab.create(node("a", cpu=16))
        slack = stack.enter_context(Slack())
        env |= {"WHYPENDING_ARGOCD_URL": argo.url, "WHYPENDING_ARGOCD_TOKEN": argo.token}
        bot = stack.enter_context(Bot(slack, env["KUBECONFIG"], **env))
        yield SimpleNamespace(lab=lab, slack=slack, argo=argo, bot=bot)


def add_flux_kinds(lab):
    lab.create(open_crd("Kustomization", KUSTOMIZE, "v1"))
    lab.create(open_crd("GitRepository", SOURCE, "v1"))


def manifest(name, cpu, kind="Deployment", **options):
    return workload(kind, name=name, namespace="shop", requests={"cpu": cpu}, **options)


def create(lab, obj):
    """A record holds its subject's UID, and is named after it, so it must be the same each time."""
    return lab.create_with_uid(obj, str(uuid.uuid5(uuid.NAMESPACE_OID, obj["metadata"]["name"])))


def pods_of(lab, obj):
    return lab.list("v1", "Pod", "shop", labelSelector=f"app={obj['metadata']['name']}")


def wait_until_stuck(lab, obj):
    wait_for("a refusal", lambda: any(map(scheduling_message, pods_of(lab, obj))))


def is_running(lab, obj):
    return {pod["status"]["phase"] for pod in pods_of(lab, obj)} == {"Running"}


def set_cpu(lab, obj, cpu):
    (container,) = obj["spec"]["template"]["spec"]["containers"]
    changed = container | {"resources": {"requests": {"cpu": cpu}}}
    lab.patch(obj, {"spec": {"template": {"spec": {"containers": [changed]}}}})


def broken(lab, name, kind="Deployment", labels=None):
    """Return a workload whose first revision ran, and whose second cannot be scheduled."""
    obj = manifest(name, GOOD, kind)
    obj["metadata"]["labels"] = labels or {}
    # The digests in a record leave this stamp out, and must go on doing so.
    restarted = {"kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z"}
    obj["spec"]["template"]["metadata"]["annotations"] = restarted
    create(lab, obj)
    wait_for("running pods", lambda: is_running(lab, obj))
    set_cpu(lab, obj, BAD)
    wait_until_stuck(lab, obj)
    return obj


def stuck(lab, *names):
    """Return Deployments that wait for a node of the pool that has the first one's name."""
    pool = {"nodeSelector": {"pool": names[0]}}
    made = [create(lab, manifest(name, GOOD, spec=pool)) for name in names]
    for obj in made:
        wait_until_stuck(lab, obj)
    return made


def flux_managed(lab):
    """Return a broken Deployment, its Kustomization and their source."""
    at_fault = f"main@sha1:{'a' * 40}"
    source = resource(
        f"{SOURCE}/v1", "GitRepository", "cart", "flux-system",
        spec={"url": "https://git.example/shop"}, status={"artifact": {"revision": at_fault}},
    )  # fmt: skip
    owner = resource(
        f"{KUSTOMIZE}/v1", "Kustomization", "cart", "flux-system",
        spec={"path": "./cart", "sourceRef": {"kind": "GitRepository", "name": "cart"}},
        status={"lastAppliedRevision": at_fault},
    )  # fmt: skip
    for obj in (source, owner):
        create_with_status(lab, obj)
    labels = {f"{KUSTOMIZE}/name": "cart", f"{KUSTOMIZE}/namespace": "flux-system"}
    return broken(lab, "cart", labels=labels), owner, source


def create_with_status(lab, obj):
    """These stand-in CRDs have no status subresource."""
    lab.create({key: value for key, value in obj.items() if key != "status"})
    lab.patch(obj, {"status": obj.get("status", {})})


def argo_managed(lab, argo):
    """Return a Deployment that a good commit and then a bad one were synced to, and its app."""
    obj = create(lab, manifest("api", GOOD))
    first = argo.commit("api", manifest("api", GOOD))
    app = lab.create(argo.application("api", "shop", syncPolicy=ARGO_POLICY))
    argo.wait_until_deployed(app, first)
    wait_for("running pods", lambda: is_running(lab, obj))
    argo.wait_until_deployed(app, argo.commit("api", manifest("api", BAD)))
    wait_until_stuck(lab, obj)
    return obj, app
