"""Runs every filter on every node, with no early exit."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import NamedTuple

from diagnosis.model.doubts import Doubt, Unknowable
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import AllocationError, Blocker, NodeCheck
from diagnosis.scheduling.filters import (
    dynamic_resources,
    inter_pod_affinity,
    node_affinity,
    node_declared_features,
    node_ports,
    node_resources_fit,
    node_unschedulable,
    node_volume_limits,
    pod_topology_spread,
    taint_toleration,
    volume_binding,
    volume_restrictions,
    volume_zone,
)

FILTERS: Mapping[str, Callable[[Pod, Snapshot], NodeCheck | None]] = {
    "NodeUnschedulable": node_unschedulable.prepare,
    "TaintToleration": taint_toleration.prepare,
    "NodeAffinity": node_affinity.prepare,
    "NodePorts": node_ports.prepare,
    "NodeResourcesFit": node_resources_fit.prepare,
    "VolumeRestrictions": volume_restrictions.prepare,
    "NodeVolumeLimits": node_volume_limits.prepare,
    "VolumeBinding": volume_binding.prepare,
    "VolumeZone": volume_zone.prepare,
    "PodTopologySpread": pod_topology_spread.prepare,
    "InterPodAffinity": inter_pod_affinity.prepare,
    "DynamicResources": dynamic_resources.prepare,
    "NodeDeclaredFeatures": node_declared_features.prepare,
}
_DEVICES, _ROOM = "DynamicResources", "NodeResourcesFit"


class Finding(NamedTuple):
    filter: str
    blocker: Blocker


class FilterUnchecked(Doubt, frozen=True):
    filter: str
    why: Doubt

    @property
    def message(self) -> str:
        return f"{self.filter} was not evaluated: {self.why.message}"


class Checks:
    """The filters, prepared for one pod in one snapshot."""

    def __init__(
        self, pod: Pod, snapshot: Snapshot, *, only: Collection[str] | None = None
    ) -> None:
        """`only` is for the second look at a node, with its nominated pods in place."""
        self._pod, self._snapshot = pod, snapshot
        # The filters that could not be evaluated, by name. They block nothing.
        self.unchecked: dict[str, FilterUnchecked] = {}
        self._checks: list[tuple[str, NodeCheck]] = []
        for name in FILTERS if only is None else only:
            try:
                if check := FILTERS[name](pod, snapshot):
                    self._checks.append((name, check))
            except Unknowable as gap:
                self.unchecked[name] = FilterUnchecked(name, gap.doubt)
        self._nominated = nominated_ahead_of(pod, snapshot) if only is None else {}
        by_name = dict(self._checks)
        self._room, self._may_abort = by_name.get(_ROOM), only is None and _DEVICES in by_name

    def findings(self, node: NodeState) -> list[Finding]:
        found = self._own_findings(node)
        if (abort := self._abort) and all(
            type(each.blocker) is not AllocationError for each in found
        ):
            return [*found, abort]
        return found

    @cached_property
    def _abort(self) -> Finding | None:
        """An error on a node that the other filters pass keeps the pod off every node."""
        for node in self._snapshot.nodes.values() if self._may_abort else ():
            match self._own_findings(node):
                case [Finding(_, AllocationError()) as finding]:
                    return finding
        return None

    def _own_findings(self, node: NodeState) -> list[Finding]:
        found = []
        for name, check in self._checks:
            try:
                for blocker in check(node):
                    found.append(Finding(name, blocker))
            except Unknowable as gap:
                self.unchecked[name] = FilterUnchecked(name, gap.doubt)
        if node.name not in self._nominated:
            return found
        # The node must pass with the pods nominated to it, and again without them. A filter that
        # had nothing to check without them is not asked.
        asked = [name for name, _ in self._checks]
        crowded = self._snapshot.updated(self._nominated[node.name])
        again = Checks(self._pod, crowded, only=asked)
        with_them = again.findings(crowded.nodes[node.name])
        self.unchecked |= again.unchecked
        refusing = {finding.filter for finding in with_them}
        return with_them + [finding for finding in found if finding.filter not in refusing]

    def has_room(self, node: NodeState) -> bool:
        """Test only its requests, which depend on nothing but the node and its own pods."""
        for _ in self._room(node) if self._room else ():
            return False
        return True

    def fits(self, node: NodeState) -> bool:
        """Stop at the first blocker, for simulations. Check `unchecked` afterwards."""
        if node.name in self._nominated or self._may_abort:
            return not self.findings(node)
        for name, check in self._checks:
            try:
                for _ in check(node):
                    return False
            except Unknowable as gap:
                self.unchecked[name] = FilterUnchecked(name, gap.doubt)
        return True

    def by_node(self) -> dict[str, list[Finding]]:
        return {name: self.findings(node) for name, node in self._snapshot.nodes.items()}


def nominated_ahead_of(pod: Pod, snapshot: Snapshot) -> dict[str, list[Pod]]:
    """Group by node the waiting pods that preemption has promised room ahead of this one."""
    ahead = defaultdict(list)
    for other in snapshot.nominated:
        node = other.status.nominated_node_name
        if other.spec.priority >= pod.spec.priority and other.ref != pod.ref:
            ahead[node].append(other.on(node))
    return ahead
