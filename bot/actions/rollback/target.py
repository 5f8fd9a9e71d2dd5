"""A workload and its earlier revision in full, as the slim model cannot give them."""

import asyncio
import copy
import hashlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from bot.cluster.client import ApiClient, Json
from bot.cluster.errors import Conflict, NotFound
from bot.errors import Outdated, Refused
from diagnosis import KINDS, Ref, RollbackVerdict

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_REVISION_HASH = "controller-revision-hash"


def dig(value: Any, *keys: str) -> Any:
    """Return a nested field, or None where any level is absent or null."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]


def restart_time(template: Json) -> str:
    """Return the time that `kubectl rollout restart` wrote. Empty if there is none."""
    return dig(template, "metadata", "annotations", RESTARTED_AT) or ""


def without_restart(template: Json) -> Json:
    """Drop the time that `kubectl rollout restart` writes, which is not in Git."""
    metadata = template.get("metadata") or {}
    annotations = dict(metadata.get("annotations") or {})
    annotations.pop(RESTARTED_AT, None)
    return template | {"metadata": metadata | {"annotations": annotations}}


def template_digest(template: Json) -> str:
    """Identify a pod template, whenever it was restarted. Records store this: never change it."""
    metadata = without_restart(template)["metadata"]
    return digest([metadata.get("labels") or {}, metadata["annotations"], template.get("spec")])


def path_of(ref: Ref) -> str:
    return f"{KINDS[ref.kind].path(ref.namespace)}/{ref.name}"


async def read(api: ApiClient, path: str) -> Json | None:
    try:
        return await asyncio.to_thread(api.get, path)
    except NotFound:
        return None


@dataclass(frozen=True)
class LiveWorkload:
    ref: Ref
    manifest: Json

    @classmethod
    async def read(cls, api: ApiClient, ref: Ref, uid: str) -> "LiveWorkload | None":
        """Return None if it is gone, even if another has taken its name."""
        manifest = await read(api, path_of(ref))
        return cls(ref, manifest) if manifest and manifest["metadata"]["uid"] == uid else None

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"]["uid"])

    @property
    def generation(self) -> int:
        return int(self.manifest["metadata"]["generation"])

    @property
    def template(self) -> Json:
        return dict(self.manifest["spec"]["template"])

    @property
    def annotations(self) -> Json:
        return dig(self.manifest, "metadata", "annotations") or {}

    @property
    def observed(self) -> bool:
        """Whether its controller has seen the latest change, so that revisions are current."""
        return (dig(self.manifest, "status", "observedGeneration") or 0) >= self.generation

    @property
    def running(self) -> bool:
        """Whether it has just the pods that it wants, all ready."""
        status = self.manifest["status"]
        if self.ref.kind == "DaemonSet":
            wanted, counted = status["desiredNumberScheduled"], ["numberReady"]
        else:
            wanted, counted = self.manifest["spec"]["replicas"], ["replicas", "readyReplicas"]
        if self.ref.kind == "Deployment":
            counted.append("updatedReplicas")
        return self.observed and all(status.get(field, 0) == wanted for field in counted)


@dataclass(frozen=True)
class RollbackTarget:
    """A workload, and the ReplicaSet or ControllerRevision that it would return to."""

    workload: LiveWorkload
    rollback: RollbackVerdict
    earlier: Json

    @classmethod
    async def read(
        cls, api: ApiClient, workload: LiveWorkload, rollback: RollbackVerdict
    ) -> "RollbackTarget":
        if dig(workload.manifest, "metadata", "deletionTimestamp"):
            raise Refused(f"{workload.ref} is being deleted.")
        if dig(workload.manifest, "spec", "paused"):
            raise Refused(f"{workload.ref} is paused, so an undo would not roll out.")
        earlier = await read(api, path_of(rollback.source))
        owners = dig(earlier, "metadata", "ownerReferences") or ()
        if not earlier or not any(owner["uid"] == workload.uid for owner in owners):
            raise Outdated(f"Revision {rollback.to_revision} is no longer kept.")
        return cls(workload, rollback, earlier)

    @property
    def template(self) -> Json:
        holder = self.earlier.get("data", self.earlier)
        template: Json = copy.deepcopy(holder["spec"]["template"])
        template.pop("$patch", None)
        if self.workload.ref.kind == "Deployment":
            template["metadata"]["labels"].pop("pod-template-hash", None)
        return template

    @property
    def is_of_a_restart(self) -> bool:
        """Whether the two templates differ only in the time of a restart."""
        now, earlier = self.workload.template, self.template
        same = template_digest(now) == template_digest(earlier)
        return same and restart_time(now) != restart_time(earlier)


async def revisions_of_pods(api: ApiClient, namespace: str, names: list[str]) -> dict[str, str]:
    pods = {name: await read(api, path_of(Ref("Pod", namespace, name))) for name in names}
    hashes = {name: dig(pod, "metadata", "labels", _REVISION_HASH) for name, pod in pods.items()}
    return {name: revision for name, revision in hashes.items() if revision}


async def delete_stuck_pods(api: ApiClient, namespace: str, pods: dict[str, str]) -> None:
    """Delete those that are still Pending at the bad revision, and never a replacement."""
    for name, bad_revision in pods.items():
        path = path_of(Ref("Pod", namespace, name))
        pod = await read(api, path)
        if (
            pod
            and dig(pod, "status", "phase") == "Pending"
            and dig(pod, "metadata", "labels", _REVISION_HASH) == bad_revision
            and not dig(pod, "metadata", "deletionTimestamp")
        ):
            version = pod["metadata"]["resourceVersion"]
            with suppress(NotFound, Conflict):
                await asyncio.to_thread(api.delete, path, resource_version=version)
