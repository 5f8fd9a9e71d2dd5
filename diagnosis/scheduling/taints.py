"""Taints with a known owner: Kubernetes itself, or an add-on."""

from enum import Enum, auto

from diagnosis.model.karpenter import NodePool
from diagnosis.model.selectors import Taint
from diagnosis.model.snapshot import Snapshot

# The prefixes of taints that report a node's state.
SYSTEM_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
# A person sets it, to say that a silent machine is off.
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
# Taints that keep ordinary workloads off the nodes that run the cluster itself.
CONTROL_PLANE = (
    *(
        f"node-role.kubernetes.io/{role}"
        for role in ("control-plane", "master", "controlplane", "etcd")
    ),
    "CriticalAddonsOnly",
)


class AddOnTaint(Enum):
    """What a taint means when an add-on sets and removes it. People should do neither."""

    NODE_LEAVING = auto()
    NODE_STARTING = auto()
    SINGLE_POD_NODE = auto()


_KEY_FRAGMENTS = {
    AddOnTaint.NODE_LEAVING: (
        "ToBeDeletedByClusterAutoscaler",
        "karpenter.sh/disrupt",
        "aws-node-termination-handler/",
        "impending-node-termination",
    ),
    AddOnTaint.NODE_STARTING: (
        "agent-not-ready",
        "/not-ready",
        "startup-taint.",
        "ignore-taint.",
        "karpenter.sh/unregistered",
    ),
    AddOnTaint.SINGLE_POD_NODE: ("eks.amazonaws.com/compute-type",),
}


def _startup_keys(pools: list[NodePool]) -> set[str]:
    return {taint.key for pool in pools for taint in pool.spec.template.spec.startup_taints}


def add_on_taint(taint: Taint, snapshot: Snapshot) -> AddOnTaint | None:
    if taint.key in snapshot.digest(NodePool, _startup_keys):
        return AddOnTaint.NODE_STARTING
    for meaning, fragments in _KEY_FRAGMENTS.items():
        if any(fragment in taint.key for fragment in fragments):
            return meaning
    return None


def is_about_platform(taint: Taint) -> bool:
    """Whether it keeps out images that were built for another system or processor."""
    by_value = taint.value.lower() in ("windows", "arm64", "arm")
    return by_value or taint.key.rpartition("/")[2] in ("os", "arch")
