"""The simulation in one order."""

from collections.abc import Callable, Collection, Sequence
from itertools import filterfalse
from sys import maxsize

from diagnosis.model.snapshot import Snapshot
from diagnosis.simulation.budget import POD_WORK, Budget
from diagnosis.simulation.cluster import SimulatedCluster
from diagnosis.simulation.controllers import controller_for
from diagnosis.simulation.controllers.base import Controller
from diagnosis.simulation.drain import Drain
from diagnosis.simulation.edited import EditedWorkload
from diagnosis.simulation.edits import (
    AddNode,
    DeletePods,
    Edit,
    NodeEdit,
    NodeModel,
    RaiseQuota,
    ScaleNeighbour,
    WorkloadEdit,
)
from diagnosis.simulation.orders import UNTIL_REST, Order
from diagnosis.simulation.outcome import Outcome, outcome_of
from diagnosis.simulation.scheduler import Scheduler
from diagnosis.simulation.workload import SimulatedWorkload
from diagnosis.workloads.state import WorkloadState

# A new node can open old ones, as under a spread rule, so those are tried again after each batch.
# Batches grow by this share, which keeps the work small and any excess of nodes below it.
_GROWTH = 0.2


class Run:
    def __init__(
        self,
        snapshot: Snapshot,
        states: Sequence[WorkloadState],
        order: Order,
        budget: Budget,
        *,
        preempts: bool = True,
        drained: Collection[str] = (),
        opened: Collection[str] = (),
    ) -> None:
        """`opened` are the nodes that have just got room, for which other waiting pods compete."""
        self._order, self._budget = order, budget
        self._cluster = SimulatedCluster(snapshot, states, order, budget)
        for name in opened:
            self._cluster.other_pods.room_opened(name)
        self._workloads = {each.ref: SimulatedWorkload(each, self._cluster) for each in states}
        self._controllers = list(map(controller_for, self._workloads.values()))
        self._scheduler = Scheduler(
            self._cluster, list(self._workloads.values()), preempts=preempts
        )
        self._drain = Drain(drained, list(self._workloads.values()), self._cluster)

    def play(self, commands: list[list[Edit]]) -> Outcome:
        for number, command in enumerate(commands):
            self._advance(self._order.pause if number else 0)
            self._apply(command)
        self._advance(UNTIL_REST)
        return self._outcome()

    def grow(
        self, models: Sequence[NodeModel], limit: int = maxsize
    ) -> tuple[list[AddNode], Outcome]:
        """Whenever it comes to rest with pods waiting, add nodes for them, up to the limit."""
        added: list[AddNode] = []
        first = len(self._cluster.snapshot.nodes)
        while True:
            self._advance(UNTIL_REST)
            most = min(max(int(len(added) * _GROWTH), 1), limit - len(added))
            names = [f"new-node-{first + len(added) + number}" for number in range(most)]
            if not (more := self._scheduler.place_on_new_nodes(models, names)):
                return added, self._outcome()
            added += more
            self._require_work_for_the_rest()

    def _require_work_for_the_rest(self) -> None:
        """Each pod that is still to come has to be made, checked and bound."""
        admitted = (each for each in self._controllers if not each.workload.refused)
        to_come = sum(each.wanted - len(each.replicas) for each in admitted)
        self._budget.require(to_come * 3 * POD_WORK)

    def _outcome(self) -> Outcome:
        # The pods that were held back would have used their quota too.
        crowded = {c.workload.state.namespace for c in self._controllers if c.holds_pods_back()}
        outcomes = {
            each.workload.state.ref: outcome_of(each, crowded) for each in self._controllers
        }
        cluster = self._cluster
        is_roomy = not (cluster.is_tight or cluster.other_pods.took_room)
        return Outcome(cluster.snapshot, outcomes, [*cluster.quotas.values()], is_roomy)

    def _apply(self, command: list[Edit]) -> None:
        match command[0]:
            case AddNode() as edit:
                self._cluster.add_node(edit)
            case NodeEdit() as edit:
                self._cluster.edit_nodes(edit)
            case RaiseQuota(quota, hard):
                self._cluster.quotas[quota.namespace].set_limits(quota.name, hard)
            case ScaleNeighbour(stopped=stopped):
                self._cluster.stop_other_pods(stopped)
            case DeletePods(ref, pods):
                workload = self._workloads[ref]
                for name in filter(workload.replicas.__contains__, pods):
                    workload.delete(workload.replicas[name])
            case WorkloadEdit(ref):
                workload = self._workloads[ref]
                workload.update(EditedWorkload(workload.state, [*workload.edited.edits, *command]))

    def _advance(self, rounds: int) -> None:
        """In a round each controller takes a step, and then pods get nodes or finish leaving."""
        workloads = self._workloads.values()
        for _ in range(rounds):
            self._budget.spend(sum(len(workload.replicas) for workload in workloads))
            acted = self._round_of_chance() if self._cluster.dice else self._round()
            if not (acted or self._retry()):
                return

    def _is_backing_off(self, controller: Controller) -> bool:
        return self._order.backs_off and controller.workload.refused is not None

    def _steps(self) -> list[Callable[[], bool]]:
        awake = filterfalse(self._is_backing_off, self._controllers)
        return [self._drain.step, *(controller.step for controller in awake)]

    def _retry(self) -> bool:
        return any(each.step() for each in filter(self._is_backing_off, self._controllers))

    def _round(self) -> bool:
        stepped = sum(step() for step in self._steps())
        placed = (self._order.eager or not stepped) and self._scheduler.schedule()
        workloads = self._workloads.values()
        return bool(stepped or placed or sum(each.finish_terminations() for each in workloads))

    def _round_of_chance(self) -> bool:
        """About half of them act. The others do only if those had nothing to do."""
        actors = [*self._steps(), self._scheduler.schedule_some]
        actors += [each.finish_terminations for each in self._workloads.values()]
        actors = self._cluster.shuffled(actors)
        half = len(actors) // 2
        return bool(sum(act() for act in actors[:half]) or sum(act() for act in actors[half:]))
