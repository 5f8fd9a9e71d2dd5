"""The claims that controllers create together with a pod."""

from msgspec.structs import replace

from diagnosis.model.meta import Owner
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import ClaimSpec, ClaimTemplate, PersistentVolumeClaim, StorageClass
from diagnosis.model.workload import Workload


def stateful_claims(
    pod: Pod, workload: Workload, snapshot: Snapshot
) -> list[PersistentVolumeClaim]:
    """List those that a StatefulSet must create before it creates the pod."""
    templates = {f"{t.metadata.name}-{pod.name}": t for t in workload.spec.volume_claim_templates}
    return [
        _claim(name, template, pod, snapshot)
        for name, template in templates.items()
        if not snapshot.get(PersistentVolumeClaim, pod.namespace, name)
    ]


def ephemeral_claims(pod: Pod, snapshot: Snapshot) -> list[PersistentVolumeClaim]:
    """List those that are created after the pod, and deleted with it."""
    return [
        _claim(f"{pod.name}-{volume.name}", volume.ephemeral.volume_claim_template, pod, snapshot)
        for volume in pod.spec.volumes
        if volume.ephemeral
    ]


def _claim(
    name: str, template: ClaimTemplate, pod: Pod, snapshot: Snapshot
) -> PersistentVolumeClaim:
    owners = (Owner("Pod", pod.name, controller=True),)
    return PersistentVolumeClaim(
        replace(template.metadata, name=name, namespace=pod.namespace, owner_references=owners),
        with_default_class(template.spec, snapshot),
    )


def with_default_class(spec: ClaimSpec, snapshot: Snapshot) -> ClaimSpec:
    defaults = [each for each in snapshot.all(StorageClass) if each.is_default]
    if spec.storage_class_name is not None or not defaults:
        return spec
    newest = max(defaults, key=lambda each: (each.created, each.name))
    return replace(spec, storage_class_name=newest.name)
