"""How near each node comes to taking a pod, and which nodes the pod was meant for."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

from diagnosis.causes.label_typos import correction
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import is_countable
from diagnosis.model.selectors import Requirement
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import (
    AffinityMiss,
    Blocker,
    SelectorMiss,
    Shortfall,
    Untolerated,
)
from diagnosis.scheduling.filters.run import Checks, Finding

# Taints that keep ordinary workloads off the nodes that run the cluster itself.
CONTROL_PLANE = (
    *(
        f"node-role.kubernetes.io/{role}"
        for role in ("control-plane", "master", "controlplane", "etcd")
    ),
    "CriticalAddonsOnly",
)
AILMENTS = ("node-not-ready", "node-cordoned", "node-pressure")
# How strongly each says "this node is for something else". A selector states the pod's intent,
# while a toleration is easily forgotten.
_FOREIGN = {
    "taint": 2,
    "no-matching-volume": 3,
    "volume-node-conflict": 3,
    "node-selector": 4,
    "node-affinity": 4,
}


def is_control_plane(node: NodeState) -> bool:
    return any(taint.key in CONTROL_PLANE for taint in node.taints)


class Standing(NamedTuple):
    """Sorts nearest first."""

    # Zero on a node that the pod's selector, tolerations, volumes and devices allow.
    foreign: int
    ailing: bool
    codes: int
    # The share of its requests that the node lacks, summed over resources.
    lacking: float
    name: str


class Verdicts:
    """Every node's blockers for one pod."""

    def __init__(self, pod: Pod, snapshot: Snapshot) -> None:
        self.pod, self.snapshot = pod, snapshot
        checks = Checks(pod, snapshot)
        self.findings: dict[str, list[Finding]] = checks.by_node()
        self.unchecked = checks.unchecked
        self.fitting = [name for name, found in self.findings.items() if not found]

    @cached_property
    def blockers(self) -> dict[str, tuple[Blocker, ...]]:
        """Several filters can trip over one claim. Here each fact stands once."""
        return {
            name: tuple(dict.fromkeys([finding.blocker for finding in found]))
            for name, found in self.findings.items()
        }

    @cached_property
    def standings(self) -> list[Standing]:
        corrected = cache(lambda blocker: _corrected(blocker, self.snapshot))
        nodes = self.snapshot.nodes
        return sorted(
            _standing(nodes[name], found, corrected) for name, found in self.blockers.items()
        )

    @cached_property
    def meant(self) -> list[NodeState]:
        """The nodes that it was meant for, ailing ones too, nearest first. There may be none."""
        return [self.snapshot.nodes[each.name] for each in self.standings if not each.foreign]


def _corrected(blocker: Blocker, snapshot: Snapshot) -> Requirement | None:
    match blocker:
        case SelectorMiss(key, wanted):
            return correction(Requirement(key, "In", (wanted,)), snapshot)
        case AffinityMiss(_, (missed,)):
            return correction(missed, snapshot)
    return None


def _standing(
    node: NodeState,
    blockers: tuple[Blocker, ...],
    corrected: Callable[[Blocker], Requirement | None],
) -> Standing:
    foreign, lacking, codes = 0, 0.0, set()
    for blocker in blockers:
        codes.add(code := blocker.code)
        # A node that only a typo rules out is nearly one that the pod was meant for.
        meant = corrected(blocker) if code in ("node-selector", "node-affinity") else None
        foreign += (
            1 if meant and meant.accepts(node.labels.get(meant.key)) else _FOREIGN.get(code, 0)
        )
        if isinstance(blocker, Shortfall):
            lacking += 1 - max(blocker.free, 0) / blocker.wanted
            foreign += 8 if not blocker.allocatable and is_countable(blocker.resource) else 0
        elif isinstance(blocker, Untolerated):
            foreign += 5 if blocker.taint.key in CONTROL_PLANE else 0
        elif isinstance(blocker, AffinityMiss):
            foreign += 100 if any(each.key == "metadata.name" for each in blocker.missed) else 0
    return Standing(foreign, not codes.isdisjoint(AILMENTS), len(codes), lacking, node.name)
