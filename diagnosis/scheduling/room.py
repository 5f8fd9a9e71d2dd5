"""How many more replicas of a pod a node could take."""

from collections.abc import Sequence

from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.requests import occupied_by, requests_of
from diagnosis.model.selectors import HOSTNAME


def room_for(pod: Pod, node: NodeState, without: Sequence[Pod] = ()) -> int:
    """`without` are pods that have left the node."""
    room = room_by_size(pod, node, without)
    return min(room, 1) if is_one_per_node(pod) else room


def room_by_size(pod: Pod, node: NodeState, without: Sequence[Pod] = ()) -> int:
    freed = list(map(occupied_by, without))
    slots = [node.pod_limit - len(node.pods) + len(without)]
    slots += [
        (node.free.get(name, 0) + sum(each.get(name, 0) for each in freed)) // amount
        for name, amount in requests_of(pod.spec).items()
        if amount
    ]
    return max(min(slots), 0)


def is_one_per_node(pod: Pod) -> bool:
    spec = pod.spec
    return any(
        term.topology_key == HOSTNAME
        and term.label_selector
        and term.label_selector.matches(pod.labels)
        for term in spec.affinity.pod_anti_affinity.required
    ) or any(port.host_port for container in spec.containers for port in container.ports)
