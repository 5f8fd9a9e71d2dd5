"""`whypending doctor`: tries what the bot needs, changes no cluster, and says what to fix."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from shlex import quote
from typing import NamedTuple

from msgspec import Struct

from bot.actions.pulls.record import Proposal
from bot.actions.rollback.record import Attempt
from bot.alerts.queue import QueueRecord
from bot.app.doctor_gitops import check_argocd, check_forge
from bot.app.doctor_result import Area, CheckResult
from bot.app.doctor_slack import check_slack
from bot.app.exit_status import BAD_INPUT, NO_CLUSTER, OTHER_FAILURE
from bot.clock import Clock
from bot.cluster.fleet import connect
from bot.cluster.identity import ClusterId
from bot.cluster.listing import is_installed
from bot.errors import BadPolicy
from bot.gitops.argocd.api import ArgoCD
from bot.gitops.forges.forge import Forge
from bot.incidents.history import Page
from bot.incidents.record import Incident
from bot.incidents.snoozes import SnoozeRecord
from bot.kube.client import ApiClient
from bot.kube.errors import ClusterError, Forbidden, NotFound, NotServed, Rejected
from bot.policy_file import read_policy
from bot.settings import Settings, SettingsError, load_settings
from bot.slack.delivery import Delivery
from bot.state.location import StateLocation
from bot.state.store import CLUSTER_LABEL, LABEL, RecordStore, cure_for, orphaned_tags
from bot.terminal.safety import escape_controls
from diagnosis import KINDS, USUAL_KINDS
from diagnosis.wording import listing

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_USE_CHART = "Grant it as the Helm chart does"


# There are about a hundred rights to ask about, and the API server should not be flooded.
_PARALLEL_REVIEWS = 4
# More would not fit on one line.
_MOST_RESOURCES = 6
_ADD_ONS = {"Karpenter": "NodePool", "Kueue": "ClusterQueue", "Volcano": "PodGroup"}


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    namespace: str
    name: str = ""


def doctor(sample_channel: str | None) -> int:
    """With a `sample_channel`, it also posts a sample thread there."""
    statuses: dict[Area, int] = {"Settings": BAD_INPUT, "Cluster": NO_CLUSTER, "RBAC": NO_CLUSTER}
    for part in (Delivery, RecordStore):
        # With no handler at all, Python would print their errors, which the results repeat.
        logging.getLogger(part.__module__).addHandler(logging.NullHandler())
    status = 0
    for result in _examine(sample_channel):
        print(escape_controls(f"{result.level:<5} {result.area}: {result.text}"), flush=True)
        if result.fix:
            print(escape_controls(f"      Fix: {result.fix}"))
        if result.level == "FAIL":
            status = status or statuses.get(result.area, OTHER_FAILURE)
    return status


def _examine(sample_channel: str | None) -> Iterator[CheckResult]:
    settings = None
    try:
        settings = load_settings()
    except SettingsError as error:
        fix = "Set it, then run doctor again to check Slack and Argo CD."
        yield CheckResult("FAIL", "Settings", str(error), fix)
    try:
        read_policy(settings.policy if settings else None)
    except BadPolicy as error:
        yield CheckResult("FAIL", "Settings", str(error), "Correct it: the bot will not start.")
    yield from _unless_unreachable(_check_clusters(settings))
    if settings:
        yield from asyncio.run(check_slack(settings, sample_channel))
        if argo := ArgoCD.from_settings(settings):
            yield asyncio.run(check_argocd(argo))
        if forge := Forge.from_settings(settings, Clock()):
            yield from asyncio.run(check_forge(forge, argo, settings))


def _rights(verbs: str, group: str, resources: str, namespace: str = "") -> list[Right]:
    return [Right(v, group, r, namespace) for r in resources.split() for v in verbs.split()]


def _denied(api: ApiClient, rights: list[Right]) -> list[Right]:
    def allowed(right: Right) -> bool:
        review = api.create(_REVIEWS, {"spec": {"resourceAttributes": right._asdict()}})
        return bool(review["status"]["allowed"])

    pool = ThreadPoolExecutor(_PARALLEL_REVIEWS)
    try:
        return [r for r, yes in zip(rights, pool.map(allowed, rights), strict=True) if not yes]
    finally:
        pool.shutdown(cancel_futures=True)


def _spell(rights: Iterable[Right]) -> str:
    verbs: dict[str, list[str]] = {}
    for right in rights:
        name = f"{right.resource}.{right.group}" if "metrics" in right.group else right.resource
        name += f"/{right.name}" if right.name else ""
        verbs.setdefault(name, []).append(right.verb)
    return listing(
        (f"{'/'.join(dict.fromkeys(v))} {name}" for name, v in verbs.items()), _MOST_RESOURCES
    )


def _unless_unreachable(checks: Iterator[CheckResult]) -> Iterator[CheckResult]:
    try:
        yield from checks
    except ClusterError as error:
        fix = "Check KUBECONFIG, or in a pod its ServiceAccount, and the network to the API server."
        yield CheckResult("FAIL", "Cluster", str(error), fix)


def _check_clusters(settings: Settings | None) -> Iterator[CheckResult]:
    own = ApiClient.connect()
    apis = connect(settings, own) if settings else {ClusterId(): own}
    members = [*apis]
    yield from _distinct(apis)
    yield from _in_each(apis, _check_cluster)
    if settings:
        location = StateLocation.of(own, settings.state_namespace, Clock())
        yield (kept := _state(own, location.namespace))
        if kept.level == "ok":
            yield from _records(location, members)
        if settings.rollback_enabled:
            yield from _in_each(apis, partial(_check_rollback, settings))


def _distinct(apis: dict[ClusterId, ApiClient]) -> Iterator[CheckResult]:
    for one, other in combinations(apis, 2):
        if (server := apis[one].server) == apis[other].server:
            text = f"{one.name} and {other.name} are the same cluster, at {server}."
            fix = "Correct a context in WHYPENDING_CLUSTERS, or its server in the kubeconfig."
            yield CheckResult("FAIL", "Settings", text, fix)


def _in_each(
    apis: dict[ClusterId, ApiClient], check: Callable[[ApiClient], Iterator[CheckResult]]
) -> Iterator[CheckResult]:
    """A member that does not answer is left out of later checks."""
    for cluster, api in [*apis.items()]:
        if not cluster.tag:
            yield from check(api)
            continue
        for result in _unless_unreachable(check(api)):
            if (result.level, result.area) == ("FAIL", "Cluster"):
                del apis[cluster]
                if api.context:
                    fix = f"Check the context {api.context} in KUBECONFIG, and the network to it."
                    result = replace(result, fix=fix)
            yield replace(result, text=f"{cluster.tag}: {result.text}")


def _check_cluster(api: ApiClient) -> Iterator[CheckResult]:
    version = api.get("/version").get("gitVersion")
    yield CheckResult("ok", "Cluster", f"Kubernetes {version} answers at {api.server}.")
    yield from _reading(api)
    if not _denied(api, _rights("list", "", "secrets")):
        text = "These credentials can read every Secret, which the bot never needs."
        yield CheckResult("note", "RBAC", text, "Run it under the Helm chart's ServiceAccount.")


def _check_rollback(settings: Settings, api: ApiClient) -> Iterator[CheckResult]:
    yield _rolling_back(api, settings)
    yield from _suspending_flux(api)


def _reading(api: ApiClient) -> Iterator[CheckResult]:
    kinds = [k for k in USUAL_KINDS if any(is_installed(api, v) for v in k.versions)]
    rights = [Right(verb, k.group, k.plural, "", k.only) for k in kinds for verb in k.verbs]
    optional = {(kind.group, kind.plural) for kind in USUAL_KINDS if kind.optional}
    denied = _denied(api, rights)
    fix = f"{_USE_CHART}, in a ClusterRole."
    if needed := [right for right in denied if (right.group, right.resource) not in optional]:
        yield CheckResult("FAIL", "RBAC", f"It may not {_spell(needed)} in all namespaces.", fix)
    elif denied:
        text = f"It may not {_spell(denied)}, so some answers will have less detail."
        yield CheckResult("note", "RBAC", text, fix)
    else:
        yield CheckResult("ok", "RBAC", "It may read everything that a diagnosis needs.")
    if found := [name for name, kind in _ADD_ONS.items() if KINDS[kind] in kinds]:
        yield CheckResult("ok", "Cluster", f"It has {listing(found)}.")


def _state(api: ApiClient, namespace: str) -> CheckResult:
    rights = _rights("get list create update delete", "", "configmaps", namespace)
    rights += _rights("get create update", "coordination.k8s.io", "leases", namespace)
    if denied := _denied(api, rights):
        text = f"It may not {_spell(denied)} in {namespace}, where incidents are kept."
        return CheckResult(
            "FAIL", "RBAC", text, f"{_USE_CHART}, or set WHYPENDING_STATE_NAMESPACE."
        )
    try:
        api.get(f"/api/v1/namespaces/{namespace}")
    except NotFound:
        text = f"The namespace {namespace}, where incidents are kept, does not exist."
        return CheckResult(
            "FAIL", "Settings", text, "Create it, or set WHYPENDING_STATE_NAMESPACE."
        )
    trial = {"metadata": {"generateName": "whypending-", "labels": {LABEL: "incident"}}}
    try:
        api.create(f"/api/v1/namespaces/{namespace}/configmaps", trial, dry_run=True)
    except (Forbidden, Rejected) as error:
        text = f"It cannot store a new incident in {namespace}. {error}"
        return CheckResult("FAIL", "Records", text, cure_for(error, namespace))
    return CheckResult("ok", "RBAC", f"It may keep incidents in {namespace}.")


def _records(location: StateLocation, clusters: list[ClusterId]) -> Iterator[CheckResult]:
    kinds: dict[str, type[Struct]] = {
        "alerts": QueueRecord,
        "history": Page,
        "incident": Incident,
        "pull": Proposal,
        "rollback": Attempt,
        "snoozes": SnoozeRecord,
    }
    for (kind, record_type), cluster in product(kinds.items(), clusters):
        store = RecordStore(location.about(cluster), kind, record_type)
        asyncio.run(store.list())
        for name in sorted(store.unreadable):
            text = f"The ConfigMap {name} is damaged, or from a later release. The bot ignores it."
            fix = f"Upgrade, or run: kubectl -n {location.namespace} delete configmap {name}"
            fix += f" --context {quote(context)}" if (context := location.api.context) else ""
            yield CheckResult("FAIL", "Records", text, fix)
    for tag in orphaned_tags(location, clusters):
        whose = f"of cluster {tag}" if tag else "from before the fleet"
        text = f"Nothing follows the records {whose}. A rollback may have left GitOps paused."
        fix = "Name its member in WHYPENDING_CLUSTER."
        if tag:
            fix = f"Watch it again, or delete the ConfigMaps with {CLUSTER_LABEL}={tag}."
        yield CheckResult("note", "Records", text, fix)


def _rolling_back(api: ApiClient, settings: Settings) -> CheckResult:
    names = (item["metadata"]["name"] for item in api.list("/api/v1/namespaces"))
    namespaces = [name for name in names if settings.rollback_allowed_in(name)]
    if not namespaces:
        fix = "Correct WHYPENDING_ROLLBACK_NAMESPACES, which WHYPENDING_NAMESPACES must cover."
        return CheckResult("FAIL", "Settings", "None of the rollback namespaces exists.", fix)
    rights = []
    for name in namespaces:
        rights += _rights("patch", "apps", "deployments statefulsets daemonsets", name)
        rights += _rights("delete", "", "pods", name) + _rights("create", "", "events", name)
    if denied := _denied(api, rights):
        where = listing(right.namespace for right in denied)
        fix = "List them in the chart's rollback.namespaces, or allow fewer rollback namespaces."
        return CheckResult(
            "FAIL", "RBAC", f"To roll back, it must {_spell(denied)} in {where}.", fix
        )
    return CheckResult("ok", "RBAC", f"It may roll back in {listing(namespaces)}.")


def _suspending_flux(api: ApiClient) -> Iterator[CheckResult]:
    kind = KINDS["Kustomization"]
    try:
        namespaces = sorted({item["metadata"]["namespace"] for item in api.list(kind.path())})
    except (NotServed, Forbidden):
        return
    rights = [Right("patch", kind.group, kind.plural, name) for name in namespaces]
    if where := listing(right.namespace for right in _denied(api, rights)):
        text = f"It may not suspend the Kustomizations in {where}, so their rollbacks will fail."
        yield CheckResult("note", "RBAC", text, "List them in the chart's rollback.fluxNamespaces.")
