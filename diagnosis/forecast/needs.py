"""The objects that a pod names, and cannot be made or started without."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from diagnosis.causes.cause import Cause, Explanation
from diagnosis.causes.starting.missing import Missing
from diagnosis.model.codes import Code
from diagnosis.model.meta import Ref
from diagnosis.model.pod import PodSpec
from diagnosis.simulation.json_patch import POD_SPEC, Path
from diagnosis.wording import joined

CLAIM = "PersistentVolumeClaim"
_FROM_ENV = {
    "configMapRef": "ConfigMap", "configMapKeyRef": "ConfigMap",
    "secretRef": "Secret", "secretKeyRef": "Secret",
}  # fmt: skip
_FROM_VOLUME = {"configMap": "ConfigMap", "secret": "Secret"}


class Need(NamedTuple):
    ref: Ref
    # The field of a workload that names it.
    path: Path
    key: str = ""
    optional: bool = False

    @property
    def is_for_pulls(self) -> bool:
        return "imagePullSecrets" in self.path


class Absence(Enum):
    NOWHERE = auto()
    PRUNED = auto()
    # It is in the input, and is applied only after its user has finished or become healthy.
    LATER = auto()
    # It is a hook, which its tool deletes once it has succeeded.
    TRANSIENT = auto()
    # It is a claim that waits for a pod, and the pod's sync wave waits for the claim.
    TOO_EARLY = auto()


class Lack(Cause, frozen=True):
    need: Need
    absence: Absence
    # One of a like name that is there.
    alike: str = ""

    @property
    def code(self) -> Code:
        if self.need.ref.kind in _FROM_VOLUME.values():
            return Code.VOLUME_MOUNT if "volumes" in self.need.path else Code.CONTAINER_CONFIG
        if self.absence is Absence.TOO_EARLY:
            return Code.PVC_UNBOUND
        return Code.PVC_MISSING if self.need.ref.kind == CLAIM else Code.ADMISSION

    @property
    def topic(self) -> str:
        return self.need.ref.name

    @property
    def what(self) -> str:
        ref, key = self.need.ref, self.need.key
        return f"{key and f'the key {key} of '}{ref.kind} {ref.name}"

    def failure(self) -> str:
        return Missing(self.need.ref.kind, self.need.ref.name, self.need.key).failure()

    def explain(self) -> Explanation:
        why = {
            Absence.NOWHERE: "is not in the manifests"
            + ("" if self.need.key else " and not in the cluster"),
            Absence.PRUNED: "this change removes",
            Absence.LATER: "is applied only in a later hook or sync wave. The deploy waits for"
            " this one first, so it would hang",
            Absence.TRANSIENT: "is a hook that is deleted as soon as it has succeeded",
            Absence.TOO_EARLY: "is in an earlier sync wave, and is bound only once a pod uses it."
            " Argo CD waits for the claim first, so it would hang",
        }[self.absence]
        typo = f"Did you mean {self.alike}?" if self.alike else ""
        return Explanation(joined(f"It needs {self.what}, which {why}.", typo))

    @property
    def cure(self) -> str:
        if self.absence is Absence.LATER:
            needed = f"{self.need.ref.kind} {self.topic}"
            return f"Put {needed}, or what makes it, in an earlier hook or sync wave"
        if self.absence is Absence.TOO_EARLY:
            return f"Put {self.what} in the same sync wave as this workload"
        if self.absence is Absence.TRANSIENT:
            return f"Take hook-succeeded out of the delete policy of {self.what}"
        if self.absence is Absence.PRUNED:
            return f"Keep {self.what}, or stop using it"
        return (
            f"Use the name {self.alike}" if self.alike else f"Add {self.what}, or correct the name"
        )


def named_by(spec: PodSpec, namespace: str) -> Iterator[Need]:
    """Yield those of kinds that a snapshot has."""
    for kind, home, field, name in (
        ("ServiceAccount", namespace, "serviceAccountName", spec.service_account_name),
        ("PriorityClass", "", "priorityClassName", spec.priority_class_name),
        ("RuntimeClass", "", "runtimeClassName", spec.runtime_class_name),
    ):
        # A controller makes this account in every namespace, and makes it again.
        if name and (kind, name) != ("ServiceAccount", "default"):
            yield Need(Ref(kind, home, name), (*POD_SPEC, field))
    for index, volume in enumerate(spec.volumes):
        if claim := volume.persistent_volume_claim:
            yield Need(Ref(CLAIM, namespace, claim.claim_name), (*POD_SPEC, "volumes", index))


def config_needs(spec: Any, namespace: str, *, is_whole: bool) -> Iterator[Need]:
    """Yield the ConfigMaps and Secrets of a pod's spec, as JSON.

    The model has no `optional`, mounts or projected volumes. Only a whole spec shows those.
    """

    def needs(holder: Any, kinds: dict[str, str], path: Path) -> Iterator[Need]:
        for field, kind in kinds.items():
            if isinstance(holder, dict) and isinstance(source := holder.get(field), dict):
                name = "secretName" if "secretName" in source else "name"
                ref, at = Ref(kind, namespace, str(source.get(name, ""))), (*path, field, name)
                keys = [each.get("key") for _, each in _items(source, "items")]
                for key in keys or [source.get("key")]:
                    yield Need(
                        ref, (*POD_SPEC, *at), str(key or ""), source.get("optional") is True
                    )

    mounted = [name for name, _ in mounts_in(spec)]
    for index, volume in _items(spec, "volumes"):
        # The kubelet passes over a volume that no container uses.
        if is_whole and volume.get("name") not in mounted:
            continue
        yield from needs(volume, _FROM_VOLUME, ("volumes", index))
        for number, source in _items(volume.get("projected"), "sources"):
            yield from needs(
                source, _FROM_VOLUME, ("volumes", index, "projected", "sources", number)
            )
    for group in ("initContainers", "containers"):
        for index, container in _items(spec, group):
            for number, source in _items(container, "envFrom"):
                yield from needs(source, _FROM_ENV, (group, index, "envFrom", number))
            for number, each in _items(container, "env"):
                path = (group, index, "env", number, "valueFrom")
                yield from needs(each.get("valueFrom"), _FROM_ENV, path)
    for index, each in _items(spec, "imagePullSecrets"):
        ref = Ref("Secret", namespace, str(each.get("name", "")))
        yield Need(ref, (*POD_SPEC, "imagePullSecrets", index))


def unquoted_values(spec: Any) -> Iterator[tuple[Any, Path]]:
    """Yield the name of each env variable whose value is not text, and the field that has it."""
    for group in ("initContainers", "containers"):
        for index, container in _items(spec, group):
            for number, each in _items(container, "env"):
                if not isinstance(each.get("value", ""), str):
                    yield each.get("name"), (*POD_SPEC, group, index, "env", number, "value")


def mounts_in(spec: Any) -> Iterator[tuple[Any, Path]]:
    """Yield the name of each volume that a container uses, and the field that says so."""
    for group in ("initContainers", "containers"):
        for index, container in _items(spec, group):
            for field in ("volumeMounts", "volumeDevices"):
                for number, each in _items(container, field):
                    yield each.get("name"), (*POD_SPEC, group, index, field, number, "name")


def _items(holder: Any, field: str) -> list[tuple[int, dict[str, Any]]]:
    found = holder.get(field) if isinstance(holder, dict) else None
    listed = enumerate(found if isinstance(found, list) else ())
    return [(index, each) for index, each in listed if isinstance(each, dict)]
