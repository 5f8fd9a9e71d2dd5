"""Builders for the tables of the four volume filters."""

from tests.engine.filters.table import wanting
from tests.engine.scenes import running
from tests.lab import resource

DRIVER = "disk.example.com"
STORAGE = "storage.k8s.io/v1"
EPHEMERAL = {
    "ephemeral": {
        "volumeClaimTemplate": {
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": "1Gi"}},
            }
        }
    }
}
# The claim that the controller makes for the new pod's first volume.
GENERATED = "new-v0"


def _volumes(sources):
    return [
        {"name": f"v{number}"}
        | ({"persistentVolumeClaim": {"claimName": each}} if isinstance(each, str) else each)
        for number, each in enumerate(sources)
    ]


def mounting(*sources):
    """Build the pod to be placed. A source is a claim's name, or an inline volume."""
    return wanting(volumes=_volumes(sources))


def user(name, *sources, on="a", namespace="default"):
    return running(name, on, namespace, spec={"volumes": _volumes(sources)})


def claim(name, *, size="1Gi", annotations=None, namespace="default", phase="Pending", **spec):
    defaults = {"accessModes": ["ReadWriteOnce"], "storageClassName": "late"}
    return resource(
        "v1", "PersistentVolumeClaim", name, namespace,
        metadata={"annotations": annotations or {}}, status={"phase": phase},
        spec=defaults | {"resources": {"requests": {"storage": size}}} | spec,
    )  # fmt: skip


def bound_claim(name, **options):
    """Its volume is `pv-NAME`."""
    marked = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}, "phase": "Bound"}
    return claim(name, volumeName=f"pv-{name}", **marked | options)


def volume(name, *, size="1Gi", labels=None, terms=None, phase="Available", source=None, **spec):
    defaults = {"accessModes": ["ReadWriteOnce"], "storageClassName": "late"}
    defaults |= source or {"csi": {"driver": DRIVER, "volumeHandle": name}}
    if terms:
        defaults["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return resource(
        "v1", "PersistentVolume", name, metadata={"labels": labels or {}},
        spec=defaults | {"capacity": {"storage": size}} | spec, status={"phase": phase},
    )  # fmt: skip


def bound(name, **options):
    """Build a claim and its volume, from the volume's options."""
    return [bound_claim(name), volume(f"pv-{name}", phase="Bound", **options)]


def storage_class(name="late", provisioner=DRIVER, mode="WaitForFirstConsumer", **fields):
    fields |= {"provisioner": provisioner, "volumeBindingMode": mode}
    return resource(STORAGE, "StorageClass", name, **fields)


def csi_node(limit=None, driver=DRIVER, *, name="a", migrated=None):
    entry = {"name": driver, "nodeID": name}
    if limit is not None:
        entry["allocatable"] = {"count": limit}
    annotations = {"storage.alpha.kubernetes.io/migrated-plugins": migrated} if migrated else {}
    metadata = {"annotations": annotations}
    return resource(STORAGE, "CSINode", name, metadata=metadata, spec={"drivers": [entry]})


def ebs(volume_id, **fields):
    return {"awsElasticBlockStore": {"volumeID": volume_id, **fields}}


def gce(name, **fields):
    return {"gcePersistentDisk": {"pdName": name, **fields}}
