"""Signs that a provider has taken a node out of service in order to replace it."""

import re
from collections import defaultdict
from datetime import timedelta

from diagnosis.model.node import UPGRADE_TAINT, NodeState
from diagnosis.model.selectors import CORDON
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.node_roles import pool_of

# AKS sets this on a node that its upgrade could not drain.
_UPGRADE_STATUS = "kubernetes.azure.com/upgrade-status"
# An upgrade adds its first node shortly before it cordons an old one.
_BEFORE_THE_CORDON = timedelta(hours=3)


def being_upgraded(snapshot: Snapshot) -> frozenset[str]:
    return snapshot.of_nodes("being upgraded", lambda: _find(snapshot))


def _find(snapshot: Snapshot) -> frozenset[str]:
    pools = defaultdict(list)
    for node in snapshot.nodes.values():
        pools[pool_of(node)].append(node)
    found = set()
    for pool, nodes in pools.items():
        newest = max(nodes, key=lambda each: (_version(each), each.node.created))
        for node in nodes:
            signs = _UPGRADE_STATUS in node.labels or (pool and _replaces(newest, node))
            if UPGRADE_TAINT in node.taints or (node.node.spec.unschedulable and signs):
                found.add(node.name)
    return frozenset(found)


def _replaces(new: NodeState, old: NodeState) -> bool:
    """GKE and AKS only cordon, so there the sign is a new node with a later kubelet.

    An upgrade that keeps the kubelet's version looks like any other cordon.
    """
    joined = new.node.metadata.creation_timestamp
    cordoned = next((t.time_added for t in old.node.spec.taints if t.key == CORDON.key), None)
    long_before = joined and cordoned and cordoned - joined > _BEFORE_THE_CORDON
    return () < _version(old) < _version(new) and not long_before


def _version(node: NodeState) -> tuple[int, ...]:
    """GKE's own number counts too. EKS ends a version with a hash, which has no order."""
    found = re.match(
        r"v?(\d{1,9})\.(\d{1,9})\.(\d{1,9})(?:-gke\.(\d{1,9}))?",
        node.node.status.node_info.kubelet_version,
    )
    return tuple(map(int, found.groups("0"))) if found else ()
