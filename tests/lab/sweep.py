"""Empties a lab between tests."""

from tests.lab.api import MERGE
from tests.lab.builders import resource
from tests.lab.waiting import wait_for

# Owners come before what they own, so that little is recreated during the sweep.
SWEPT = (
    "batch/v1/CronJob", "autoscaling/v2/HorizontalPodAutoscaler",
    "apps/v1/Deployment", "apps/v1/StatefulSet", "apps/v1/DaemonSet", "batch/v1/Job",
    "apps/v1/ReplicaSet", "apps/v1/ControllerRevision", "v1/Pod", "v1/PersistentVolumeClaim",
    "v1/PersistentVolume", "v1/ResourceQuota", "v1/LimitRange", "v1/Node", "v1/ConfigMap",
    "storage.k8s.io/v1/StorageClass", "coordination.k8s.io/v1/Lease",
)  # fmt: skip
# Where etcd does not use the plural.
FOLDERS = {"nodes": "minions"}
KEPT_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease", "argocd")
KEPT_KINDS = ("ConfigMap", "Lease")


def _is_kept(obj):
    metadata = obj["metadata"]
    standing = (
        metadata.get("namespace") in KEPT_NAMESPACES or metadata["name"] == "kube-root-ca.crt"
    )
    return standing and obj["kind"] in KEPT_KINDS


def _remove(lab, obj):
    if lab.delete(obj).json().get("metadata", {}).get("finalizers"):
        lab.api.patch(lab.path(obj), json={"metadata": {"finalizers": None}}, headers=MERGE)


def _stored(lab):
    """Yield the objects of the swept kinds, by name. One look at etcd saves a list of each kind."""
    keys = [key.split("/")[2:] for key in lab.etcd.keys("/registry/")]
    for api_version, kind in (entry.rsplit("/", 1) for entry in SWEPT):
        plural = lab.collection(api_version, kind).rpartition("/")[2]
        for folder, *place in keys:
            if folder == FOLDERS.get(plural, plural):
                yield resource(api_version, kind, *reversed(place))


def _sweep_once(lab):
    """Return whether nothing was left to delete."""
    left = [obj for obj in _stored(lab) if not _is_kept(obj)]
    for obj in left:
        _remove(lab, obj)
    return not left


def sweep(lab, created):
    """Delete `created`, and whatever else affects scheduling or on the bot's state."""
    for obj in reversed(created):
        if obj["kind"] == "Namespace":
            # Deleting one takes over five seconds, so it stays, bare.
            lab.patch(obj, {"metadata": {"labels": None, "annotations": None}})
        elif f"{obj['apiVersion']}/{obj['kind']}" not in SWEPT or _is_kept(obj):
            _remove(lab, obj)
        if obj["kind"] == "CustomResourceDefinition":
            wait_for("a CRD's removal", lambda crd=obj: not lab.exists(crd))
    wait_for("an empty lab", lambda: _sweep_once(lab))
    lab.etcd.delete_all("/registry/events/")
