"""Empties a lab between tests."""

from tests.lab.api import MERGE
from tests.lab.waiting import wait_for

# Owners come before what they own, so that little is recreated during the sweep.
SWEPT = (
    "batch/v1/CronJob", "autoscaling/v2/HorizontalPodAutoscaler",
    "apps/v1/Deployment", "apps/v1/StatefulSet", "apps/v1/DaemonSet", "batch/v1/Job",
    "apps/v1/ReplicaSet", "apps/v1/ControllerRevision", "v1/Pod", "v1/PersistentVolumeClaim",
    "v1/PersistentVolume", "v1/ResourceQuota", "v1/LimitRange", "v1/Node", "v1/ConfigMap",
    "storage.k8s.io/v1/StorageClass", "coordination.k8s.io/v1/Lease",
)  # fmt: skip
KEPT_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease", "argocd")
KEPT_KINDS = ("ConfigMap", "Lease")


def _is_kept(obj):
    metadata = obj["metadata"]
    standing = (
        metadata.get("namespace") in KEPT_NAMESPACES or metadata["name"] == "kube-root-ca.crt"
    )
    return standing and obj["kind"] in KEPT_KINDS


def _remove(lab, obj):
    lab.delete(obj)
    if obj["metadata"].get("finalizers"):
        lab.api.patch(lab.path(obj), json={"metadata": {"finalizers": None}}, headers=MERGE)


def _sweep_once(lab):
    """Return whether nothing was left to delete."""
    clean = True
    for entry in SWEPT:
        for obj in lab.list(*entry.rsplit("/", 1)):
            if not _is_kept(obj):
                clean = False
                _remove(lab, obj)
    return clean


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
    for event in lab.list("v1", "Event"):
        lab.delete(event)
