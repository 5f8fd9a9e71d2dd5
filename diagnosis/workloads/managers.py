"""Who owns a workload's fields, and would put back a change made by hand."""

import posixpath
from collections import Counter, defaultdict
from typing import Literal

from msgspec import Struct

from diagnosis.model.gitops import Application, GitRepository, Kustomization, Source
from diagnosis.model.kinds import KINDS
from diagnosis.model.meta import Object, Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import CronJob, HorizontalPodAutoscaler
from diagnosis.workloads.adapters import adapter_for_owner
from diagnosis.workloads.owners import owner_of

# The kinds of Flux whose own objects are not read, with the prefix of the labels that they set.
_FLUX_GROUPS = {
    "HelmRelease": "helm.toolkit.fluxcd.io",
    "ResourceSet": "resourceset.fluxcd.controlplane.io",
}


class Manager(Struct, frozen=True):
    """The tool that owns a workload, and would undo a change made by hand."""

    tool: Literal["argocd", "flux", "helm", "argo-rollouts", "operator"]
    # Its object: an Application, Kustomization, HelmRelease, Helm "release", Rollout or other
    # owner. An Application's namespace is empty when it is only known to be Argo CD's own.
    kind: str
    namespace: str
    name: str
    repository: str = ""
    path: str = ""
    # The addresses of the repositories that it is known to read.
    repositories: tuple[str, ...] = ()
    # The files and folders that are this workload's own, and not shared with other apps.
    files: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """Its object, for the reader: "Argo CD app shop"."""
        match self.tool:
            case "argocd":
                return f"Argo CD app {self.name}"
            case "flux":
                return f"Flux {self.kind} {self.namespace}/{self.name}"
            case "helm":
                return f"Helm release {self.name}"
        return f"{self.kind} {self.name}"

    @property
    def deploys_from_git(self) -> bool:
        return self.tool in ("argocd", "flux")


def manager_of(snapshot: Snapshot, subject: Object) -> Manager | None:
    owner, outer = subject.controller, owner_of(snapshot, subject)
    if isinstance(outer, CronJob):
        return manager_of(snapshot, outer)
    if outer and outer.kind == "Rollout":
        return Manager("argo-rollouts", outer.kind, subject.namespace, outer.name)
    if owner and owner.kind != "Node" and not adapter_for_owner(owner):
        return Manager("operator", owner.kind, subject.namespace, owner.name)
    return _argocd(snapshot, subject) or _flux(snapshot, subject) or _helm(subject)


def autoscaler_of(snapshot: Snapshot, subject: Object) -> HorizontalPodAutoscaler | None:
    return snapshot.digest(HorizontalPodAutoscaler, _by_target).get(subject.ref)


def _by_target(autoscalers: list[HorizontalPodAutoscaler]) -> dict[Ref, HorizontalPodAutoscaler]:
    return {each.target: each for each in reversed(autoscalers)}


def _by_resource(apps: list[Application]) -> dict[tuple[str, str, str], list[Application]]:
    listing = defaultdict(list)
    for app in sorted(apps, key=lambda each: each.ref):
        for each in app.status.resources:
            listing[each.kind, each.namespace, each.name].append(app)
    return dict(listing)


def _deploying(snapshot: Snapshot, subject: Object) -> Application | None:
    """Helm charts set the tracking label too, so only an Application's own list is proof.

    A hub's Applications also list what they deploy to other clusters, often under the same names.
    """
    apps = snapshot.digest(Application, _by_resource).get(subject.ref, ())
    labelled = set(subject.labels.values())
    named = (app for app in apps if labelled & {app.name, f"{app.namespace}_{app.name}"})
    return next(named, None) or next((a for a in apps if a.spec.destination.is_local), None)


def _argocd(snapshot: Snapshot, subject: Object) -> Manager | None:
    tracked, _, identity = subject.metadata.annotations.argocd_tracking.partition(":")
    # The annotation gets copied, so it counts only on the object that it names.
    annotated = identity == (
        f"{KINDS[subject.kind].group}/{subject.kind}:{subject.namespace}/{subject.name}"
    )
    namespace, _, name = tracked.rpartition("_") if annotated else ("", "", "")
    if annotated:
        named = (
            a
            for a in snapshot.all(Application)
            if a.name == name and namespace in ("", a.namespace)
        )
        app = min(named, key=lambda each: each.ref, default=None)
    else:
        app = _deploying(snapshot, subject)
    if app is None:
        return Manager("argocd", "Application", namespace, name) if annotated else None
    sources = app.spec.all_sources
    urls = tuple(dict.fromkeys(source.repo_url for source in sources))
    path = ", ".join(filter(None, (source.path or source.chart for source in sources)))
    readers = snapshot.digest(Application, _readers)
    files = [file for source in sources for file in value_files_in(source, app)] or [
        each.path for each in sources if each.path and readers[each.repo_url, each.path] == 1
    ]
    where = ", ".join(urls), path, urls, tuple(files)
    return Manager("argocd", "Application", app.namespace, app.name, *where)


def _readers(apps: list[Application]) -> Counter[tuple[str, str]]:
    return Counter((each.repo_url, each.path) for app in apps for each in app.spec.all_sources)


def value_files_in(source: Source, app: Application) -> list[str]:
    """List the app's Helm values files that lie in this source, by their paths in Git."""
    found = []
    for user in app.spec.all_sources:
        for name in user.helm.value_files if user.helm else ():
            first, _, rest = name.partition("/")
            if first == f"${source.ref}":
                found.append(rest)
            elif user is source and not (first.startswith("$") or user.chart):
                found.append(posixpath.normpath(posixpath.join("/", user.path, name)).lstrip("/"))
    return found


def _flux(snapshot: Snapshot, subject: Object) -> Manager | None:
    labels = subject.labels
    for kind, group in _FLUX_GROUPS.items():
        if name := labels.get(f"{group}/name"):
            return Manager("flux", kind, labels.get(f"{group}/namespace", subject.namespace), name)
    name = labels.get("kustomize.toolkit.fluxcd.io/name")
    if not name:
        return None
    namespace = labels.get("kustomize.toolkit.fluxcd.io/namespace", subject.namespace)
    repository, path, urls = "", "", tuple[str, ...]()
    if kustomization := snapshot.get(Kustomization, namespace, name):
        path, source = kustomization.spec.path, kustomization.spec.source_ref
        git = snapshot.get(GitRepository, source.namespace or namespace, source.name)
        is_git = git and source.kind == "GitRepository"
        repository = git.spec.url if git and is_git else f"{source.kind} {source.name}"
        urls = (repository,) if git and is_git else ()
    files = (posixpath.normpath(path),) if path else ()
    return Manager("flux", "Kustomization", namespace, name, repository, path, urls, files)


def _helm(subject: Object) -> Manager | None:
    annotations = subject.metadata.annotations
    if not annotations.helm_release:
        return None
    namespace = annotations.helm_namespace or subject.namespace
    return Manager("helm", "release", namespace, annotations.helm_release)
