"""NodeResourcesFit: requests must fit in what the node's pods leave. Usage does not matter."""

from collections.abc import Iterator

from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.requests import requests_of
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import Blocker, NodeCheck, NoPodSlot, NotAdvertised, Shortfall
from diagnosis.scheduling.devices.claims import class_serving, leaves_to_class


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck:
    # A zero request passes even on an overcommitted node.
    wanted = sorted(item for item in requests_of(pod.spec).items() if item[1] > 0)
    advertised = {resource for resource, _ in wanted if snapshot.advertises(resource)}
    served = {resource for resource, _ in wanted if class_serving(resource, snapshot)}

    def check(node: NodeState) -> Iterator[Blocker]:
        if len(node.pods) >= node.pod_limit:
            yield NoPodSlot(node.pod_limit)
        for resource, amount in wanted:
            free = node.free.get(resource, 0)
            if resource in served and leaves_to_class(node, resource, snapshot):
                continue
            if resource not in advertised and resource not in served:
                yield NotAdvertised(resource, amount)
            elif amount > free:
                yield Shortfall(resource, amount, free, node.allocatable.get(resource, 0))

    return check
