"""Where Argo CD and Flux take a workload from."""

import re

from msgspec import field
from msgspec.structs import force_setattr

from diagnosis.model.meta import Object, Slim
from diagnosis.model.storage import ObjectReference

_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")


class Source(Slim, frozen=True):
    repo_url: str = field(default="", name="repoURL")
    path: str = ""
    chart: str = ""

    def __post_init__(self) -> None:
        force_setattr(self, "repo_url", _CREDENTIALS.sub("", self.repo_url))


class Destination(Slim, frozen=True):
    server: str = ""
    name: str = ""

    @property
    def is_local(self) -> bool:
        """Whether it is the cluster that Argo CD runs in. Older snapshots do not say."""
        return (self.server or self.name) in ("", "in-cluster", "https://kubernetes.default.svc")


class ApplicationSpec(Slim, frozen=True):
    destination: Destination = Destination()
    source: Source | None = None
    sources: tuple[Source, ...] = ()


class ApplicationStatus(Slim, frozen=True):
    resources: tuple[ObjectReference, ...] = ()


class Application(Object, frozen=True):
    spec: ApplicationSpec = ApplicationSpec()
    status: ApplicationStatus = ApplicationStatus()


class KustomizationSpec(Slim, frozen=True):
    path: str = ""
    source_ref: ObjectReference = ObjectReference()


class Kustomization(Object, frozen=True):
    spec: KustomizationSpec = KustomizationSpec()


class RepositorySpec(Slim, frozen=True):
    url: str = ""

    def __post_init__(self) -> None:
        force_setattr(self, "url", _CREDENTIALS.sub("", self.url))


class GitRepository(Object, frozen=True):
    spec: RepositorySpec = RepositorySpec()
