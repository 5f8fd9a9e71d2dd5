"""Runs a plan's commands on a copy of the cluster, and follows the rollout that they start."""

from dataclasses import dataclass, replace

from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.remedies.budget import Budget
from diagnosis.remedies.controllers import CONTROLLERS, Controller
from diagnosis.remedies.edits import DeletePods, NodeEdit
from diagnosis.remedies.plan import Plan
from diagnosis.remedies.world import Member, Order, Refusal, World

_MOST_ORDERS = 12
# Orders times pods times nodes. Large workloads get fewer orders.
_ORDER_WORK = 20_000


@dataclass(frozen=True)
class Outcome:
    """Where a simulation came to rest."""

    cured: bool
    snapshot: Snapshot
    members: list[Member]
    wanted: int
    # The pod that could not be placed, or that admission refused for these faults.
    stuck: Pod | None
    faults: list[Refusal]
    created: int
    doubts: list[str]


def simulate(plan: Plan, budget: Budget) -> Outcome:
    """A plan cures only if it does so in every order that is tried."""
    first = _run(plan, Order(0), budget)
    situation = plan.situation
    alone = (
        first.wanted == 1
        and len(situation.pods) <= 1
        and not any(p.spec.node_name for p in situation.pods)
    )
    if not first.cured or (alone and first.created == 0):
        return first
    size = max(first.wanted * len(first.snapshot.nodes), 1)
    doubts = dict.fromkeys(first.doubts)
    for number in range(1, 2 if alone else min(max(_ORDER_WORK // size, 2), _MOST_ORDERS)):
        outcome = _run(plan, Order(number), budget)
        if not outcome.cured:
            return outcome
        doubts |= dict.fromkeys(outcome.doubts)
    return replace(first, doubts=list(doubts))


def _run(plan: Plan, order: Order, budget: Budget) -> Outcome:
    world = World(plan, order, budget)
    controller = CONTROLLERS.get(plan.original.kind, Controller)(world)

    def settle() -> None:
        while True:
            budget.spend(len(world.members))
            stepped = controller.step()
            placed = (order.eager or not stepped) and world.schedule()
            if not (stepped or placed or world.finish_terminations()):
                return

    # The commands, in the order in which they are printed: nodes, the workload, pods.
    if names := [name for edit in plan.of(NodeEdit) for name in edit.nodes]:
        world.nodes_changed(plan.with_node_edits(world.snapshot), names)
        if order.eager and len(plan.of(NodeEdit)) < len(plan.edits):
            settle()
    world.workload, world.revision = plan.workload, plan.revision
    world.templates[plan.revision] = plan.workload.spec.template
    if plan.edits_template and plan.is_immutable:
        for member in [each for each in world.members.values() if not each.node]:
            member.pod, member.revision = plan.remake(member.pod), plan.revision
    for edit in plan.of(DeletePods):
        for name in edit.pods:
            if name in world.members:
                world.delete(world.members[name])
    settle()
    members = controller.members
    unplaced = sorted(
        (m for m in members if not m.node), key=lambda m: m.revision != world.revision
    )
    stuck, faults = world.refused or (unplaced[0].pod if unplaced else None, [])
    return Outcome(
        controller.done(), world.snapshot, members, controller.wanted, stuck, faults,
        world.created, list(world.doubts),
    )  # fmt: skip
