"""Tells when the controllers, the scheduler and the kubelet stand-in have nothing left to do."""

import time

from tests.lab.kubelet import has_work
from tests.lab.waiting import scheduling_message, wait_for

CONTROLLED = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def _awaits_scheduler(pod):
    spec = pod["spec"]
    if "nodeName" in spec or "resourceClaims" in spec or "deletionTimestamp" in pod["metadata"]:
        return False
    unseen = scheduling_message(pod) is None and pod["status"]["phase"] == "Pending"
    return unseen and spec["schedulerName"] == "default-scheduler"


def _awaits_controller(workload):
    # A controller that cannot create pods may never write a status.
    status = workload["status"]
    if workload["kind"] in ("DaemonSet", "StatefulSet") and "observedGeneration" not in status:
        return False
    return status.get("observedGeneration", 0) < workload["metadata"]["generation"]


def _awaits_provisioner(lab, pod):
    """The scheduler writes nothing for ten minutes while it waits for a volume to be made."""
    names = {
        v.get("persistentVolumeClaim", {}).get("claimName") for v in pod["spec"].get("volumes", ())
    }
    return any(
        claim["metadata"]["name"] in names
        and SELECTED_NODE in claim["metadata"].get("annotations", {})
        for claim in lab.list("v1", "PersistentVolumeClaim", pod["metadata"]["namespace"])
    )


def _is_idle(lab):
    pods = lab.list("v1", "Pod")
    if any(has_work(p) or (_awaits_scheduler(p) and not _awaits_provisioner(lab, p)) for p in pods):
        return False
    return not any(_awaits_controller(w) for kind in CONTROLLED for w in lab.list("apps/v1", kind))


def settle(lab, quiet):
    """Wait until no work is known to be outstanding and no pod has changed for `quiet` seconds."""
    start = time.monotonic()

    def is_quiet():
        return time.monotonic() - max(start, lab.kubelet.last_pod_change) >= quiet

    wait_for("the lab to settle", lambda: is_quiet() and _is_idle(lab) and is_quiet())
