"""The other pods that compete for whatever room an edit opens."""

from diagnosis.causes.situation import Situation
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod, PodSpec
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import DaemonSet
from diagnosis.remedies.budget import Budget
from diagnosis.scheduling.admission.defaults import as_daemon
from diagnosis.scheduling.admission.factory import PodFactory


def others_waiting(situation: Situation) -> list[Pod]:
    """List other workloads' unplaced pods, in the order of the scheduler's queue."""
    own = {pod.ref for pod in situation.pods}
    waiting = [
        pod
        for pod in situation.snapshot.waiting
        if pod.ref not in own and pod.live and not pod.spec.scheduling_gates
    ]
    return sorted(waiting, key=lambda pod: (-pod.spec.priority, pod.created, pod.ref))


class Rivals:
    """They were refused before, so they try only the nodes on which something has changed."""

    def __init__(self, situation: Situation, budget: Budget) -> None:
        self._situation, self._budget = situation, budget
        # The subject's pods would simply preempt those of a lower priority.
        own = [pod.spec.priority for pod in situation.pods if pod.spec.preemption_policy != "Never"]
        self._waiting = [
            p for p in others_waiting(situation) if not own or p.spec.priority >= min(own)
        ]
        self._opened: dict[str, None] = {}

    def nodes_edited(self, after: Snapshot, names: list[str]) -> None:
        self._opened |= dict.fromkeys(names)
        self._waiting[:0] = _new_daemons(self._situation, after, list(dict.fromkeys(names)))

    def room_opened(self, node: str) -> None:
        self._opened[node] = None

    def schedule(self, snapshot: Snapshot) -> Snapshot:
        opened, self._opened = self._opened, {}
        if not opened:
            return snapshot
        waiting, self._waiting, hopeless = self._waiting, [], set()
        for rival in waiting:
            pin = rival.spec.pinned_to
            likeness = (rival.controller or rival.ref, pin)
            places = opened.keys() & {pin} if pin else opened.keys()
            names = [] if likeness in hopeless else list(places)
            self._budget.spend(len(names))
            nodes = [snapshot.nodes[n] for n in names if snapshot.nodes[n].is_open_to(rival.spec)]
            if nodes and (
                node := next(filter(self._budget.checks(rival, snapshot).fits, nodes), None)
            ):
                snapshot = snapshot.updated([rival.on(node.name)])
            else:
                hopeless.add(likeness)
                self._waiting.append(rival)
        return snapshot


def runs_on(daemon: PodSpec, node: NodeState) -> bool:
    """Whether a DaemonSet wants a pod on a node. The spec has the controller's tolerations."""
    return daemon.node_name in ("", node.name) and node.is_open_to(daemon)


def _new_daemons(situation: Situation, after: Snapshot, names: list[str]) -> list[Pod]:
    """List the pods that other DaemonSets would start on these nodes, once they are edited."""
    pods = []
    for daemons in sorted(after.all(DaemonSet), key=lambda each: each.ref):
        template = daemons.spec.template
        spec = as_daemon(template.spec)
        for name in names if daemons.ref != situation.subject.ref else ():
            before = situation.snapshot.nodes.get(name)
            if runs_on(spec, after.nodes[name]) and not (before and runs_on(spec, before)):
                pods.append(
                    PodFactory(daemons, after).make(template, f"{daemons.name}-{name}", node=name)
                )
    return pods
