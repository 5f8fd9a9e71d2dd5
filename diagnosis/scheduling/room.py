"""How many more replicas of a pod a node could take."""

from collections.abc import Sequence

from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.requests import occupied_by, requests_of
from diagnosis.model.selectors import HOSTNAME


def room_for(pod: Pod, node: NodeState, without: Sequence[Pod] = ()) -> int:
    """Count by requests, pod slots and rules that allow one on a node. `without` have left."""
    spec, freed = pod.spec, list(map(occupied_by, without))
    slots = [node.pod_limit - len(node.pods) + len(without)]
    slots += [
        (node.free.get(name, 0) + sum(each.get(name, 0) for each in freed)) // amount
        for name, amount in requests_of(spec).items()
        if amount
    ]
    exclusive = any(
        term.topology_key == HOSTNAME
        and term.label_selector
        and term.label_selector.matches(pod.labels)
        for term in spec.affinity.pod_anti_affinity.required
    ) or any(port.host_port for container in spec.containers for port in container.ports)
    return max(min(*slots, 1) if exclusive else min(slots), 0)
