"""Whether a stalled workload fits once autoscalers have added the nodes that they may."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from sys import maxsize
from typing import NamedTuple

from msgspec import structs

from diagnosis.causes.addons.autoscalers.cluster_autoscaler import open_groups
from diagnosis.causes.addons.autoscalers.karpenter import open_pools
from diagnosis.culprits.outages import doubtful_zones
from diagnosis.forecast.stalls import Stall
from diagnosis.model.codes import Code
from diagnosis.model.karpenter import POOL_LABEL
from diagnosis.model.node import Node, NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.quantity import Amounts
from diagnosis.model.requests import requests_of
from diagnosis.model.selectors import ZONE
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import Blocker
from diagnosis.scheduling.node_pools import offers_of, usage
from diagnosis.scheduling.pool_nodes import ordinary_nodes
from diagnosis.scheduling.room import room_by_size
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.edits import AddNode, NodeModel, StatedNode
from diagnosis.simulation.new_nodes import new_node, state_of
from diagnosis.simulation.orders import Order
from diagnosis.simulation.outcome import WorkloadOutcome
from diagnosis.simulation.rest import at_rest
from diagnosis.simulation.run import Run
from diagnosis.workloads.state import WorkloadState

_ONE_NODE = {"nodes": 1000}
_MOST_MODELS = 12
# A peer that a pod must join may itself be waiting for a node, so that is not among them.
_AT_ANY_SIZE = (Code.TOPOLOGY_SPREAD, Code.POD_ANTI_AFFINITY)


class Supply(NamedTuple):
    """A NodePool or a node group."""

    name: str
    # What its limits have left, before the change.
    left: Amounts
    # Those of the first list are tried first.
    models: list[list[NodeModel]]
    # Whether all its nodes are alike, so that it could not do better with other sizes.
    is_uniform: bool = False
    # Whether the models show every zone that it can use.
    has_every_zone: bool = True


class Grown(NamedTuple):
    outcome: WorkloadOutcome
    # The supplies that were open to it.
    supplies: list[str]
    # Whether their limits surely leave some of its pods without a node.
    is_capped: bool
    # Or else, why every node that they could add would refuse such a pod too.
    blockers: list[Blocker]


class Growth:
    """Serves one workload after another. Each finds the nodes that the earlier ones got."""

    def __init__(self, rest: Snapshot, leaving: Collection[str], budget: Budget) -> None:
        self.snapshot, self._budget = rest, budget
        self._leaving = leaving

    def serve(self, stall: Stall) -> Grown | None:
        """Return None where nothing shows what a new node would be like. Raises Exhausted."""
        supplies, outcome = [*_supplies(stall)], None
        for supply, models in ((s, models) for s in supplies for models in s.models if models):
            outcome = self._grow(stall, supply, models, outcome)
            if not outcome.stuck or outcome.faults:
                break
        if not outcome:
            return None
        waiting = max(outcome.wanted - len(outcome.placed), 1)
        pod = None if outcome.faults else outcome.stuck
        capped = bool(pod and sum(self._most_pods(each, pod) for each in supplies) < waiting)
        blockers = self._on_any_new_node(pod, supplies) if pod else []
        names = [each.name for each in supplies if any(each.models)]
        return Grown(outcome, names, capped and not blockers, blockers)

    def _on_any_new_node(self, pod: Pod, supplies: list[Supply]) -> list[Blocker]:
        if not all(any(each.models) and each.has_every_zone for each in supplies):
            return []
        found: list[Blocker] = []
        for model in (m for each in supplies for models in each.models for m in models):
            grown = new_node(AddNode("new-node", model), self.snapshot)
            findings = self._budget.checks(pod, grown).findings(grown.nodes["new-node"])
            if not (lasting := [e.blocker for e in findings if e.blocker.code in _AT_ANY_SIZE]):
                return []
            found = found or lasting
        return found

    def _nodes_of(self, supply: Supply) -> list[NodeState]:
        return _added_by(supply.name, self.snapshot)

    def _grow(
        self, stall: Stall, supply: Supply, models: list[NodeModel], earlier: WorkloadOutcome | None
    ) -> WorkloadOutcome:
        snapshot, limit = self.snapshot, maxsize
        sizes = [state_of(each, snapshot).allocatable | _ONE_NODE for each in models]
        for resource, left in supply.left.items():
            taken = sum(
                (n.allocatable | _ONE_NODE).get(resource, 0) for n in self._nodes_of(supply)
            )
            if size := max(each.get(resource, 0) for each in sizes):
                limit = min(limit, max(left - taken, 0) // size)
        subject = snapshot.lookup(stall.situation.ref)
        assert subject
        state, order = WorkloadState(snapshot, subject), Order(packs=True)
        run = Run(snapshot, [state], order, self._budget, preempts=False, drained=self._leaving)
        added, played = run.grow(models, limit)
        grown = at_rest(played, [state], stall.situation.now)
        self.snapshot = grown.updated(_marked(grown.nodes[e.name].node, supply) for e in added)
        found = played.workloads[state.ref]
        return replace(found, doubts=[*(earlier.doubts if earlier else ()), *found.doubts])

    def _most_pods(self, supply: Supply, pod: Pod) -> int:
        """Bound how many more of these pods it could serve, with machines of any size."""
        nodes = self._nodes_of(supply)
        if supply.is_uniform:
            return 0 if len(nodes) * 1000 >= supply.left.get("nodes", maxsize) else maxsize
        bounds = [maxsize]
        for resource, wanted in requests_of(pod.spec).items():
            if wanted and resource in supply.left:
                held = sum(sum(node.held(resource)) for node in nodes)
                bounds.append(max(supply.left[resource] - held, 0) // wanted)
        return min(bounds)


def _marked(node: Node, supply: Supply) -> Node:
    """The mark stays in the snapshot, so the node counts against the limits in later steps too."""
    return structs.replace(node, metadata=structs.replace(node.metadata, uid=supply.name))


def _added_by(supply: str, snapshot: Snapshot) -> list[NodeState]:
    return [each for each in snapshot.nodes.values() if each.node.metadata.uid == supply]


def _supplies(stall: Stall) -> Iterator[Supply]:
    verdicts = stall.assessment.verdicts
    assert verdicts
    pod, snapshot = verdicts.pod, verdicts.snapshot
    down = doubtful_zones(snapshot)

    def copies(nodes: Collection[NodeState]) -> list[NodeModel]:
        distinct = {
            (node.labels.get(ZONE), *node.allocatable.values()): NodeModel(node.name)
            for node in nodes
            if node.labels.get(ZONE) not in down and room_by_size(pod, NodeState(node.node, {}))
        }
        return [*distinct.values()][:_MOST_MODELS]

    for pool in open_pools(verdicts):
        title = f"NodePool {pool.name}"
        used = usage(
            pool, snapshot.updated(delete=[e.node.ref for e in _added_by(title, snapshot)])
        )
        left = {name: each.milli - used.get(name, 0) for name, each in pool.spec.limits.items()}
        own = [node for node in verdicts.intended if node.labels.get(POOL_LABEL) == pool.name]
        made = (n for n in ordinary_nodes(pool, pod, snapshot) if n.labels.get(ZONE) not in down)
        models: list[NodeModel] = [StatedNode(node=each) for each in made]
        lists_zones = any(each.operator == "In" for each in offers_of(pool).get(ZONE, ()))
        is_known = lists_zones and 0 < len(models) < _MOST_MODELS
        yield Supply(title, left, [copies(own), models], has_every_zone=is_known)
    for group, nodes in open_groups(stall.situation, verdicts):
        most, size = group.health.max_size, group.health.cloud_provider_target
        left = {} if most is None else {"nodes": (most - size) * 1000}
        yield Supply(f"node group {group.label}", left, [copies(nodes)], is_uniform=True)
