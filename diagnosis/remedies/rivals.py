"""The other pods that compete for whatever room an edit opens."""

from diagnosis.admission.defaults import as_daemon
from diagnosis.admission.factory import PodFactory
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod, PodSpec
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import DaemonSet
from diagnosis.situation import Situation


def others_waiting(situation: Situation) -> list[Pod]:
    """List other workloads' unplaced pods, in the order of the scheduler's queue."""
    own = {pod.ref for pod in situation.pods}
    waiting = [
        pod
        for pod in situation.snapshot.waiting
        if pod.ref not in own and pod.live and not pod.spec.scheduling_gates
    ]
    return sorted(waiting, key=lambda pod: (-pod.spec.priority, pod.created, pod.ref))


def waiting_rivals(situation: Situation) -> list[Pod]:
    """Leave out those that the subject's pods would simply preempt."""
    preempting = [p.spec.priority for p in situation.pods if p.spec.preemption_policy != "Never"]
    return [
        p for p in others_waiting(situation) if not preempting or p.spec.priority >= min(preempting)
    ]


def runs_on(daemon: PodSpec, node: NodeState) -> bool:
    """Whether a DaemonSet wants a pod on a node. The spec has the controller's tolerations."""
    named = daemon.node_name in ("", node.name)
    return named and daemon.selects(node.labels, node.name) and daemon.tolerates_all(node.taints)


def new_daemons(situation: Situation, after: Snapshot, names: list[str]) -> list[Pod]:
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
