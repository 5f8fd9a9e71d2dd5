"""DynamicResources: the pod's claims must be usable, and the node must have devices for them."""

from collections.abc import Iterator

from diagnosis.model.devices import DeviceClass
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.selectors import NodeSelector
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import Blocker, DeviceProblem, NodeCheck
from diagnosis.scheduling.devices.allocator import allocate
from diagnosis.scheduling.devices.claims import claims_of, needs_devices, unallocated


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    if not needs_devices(pod, snapshot):
        return None
    problems: list[Blocker] = []
    tied: list[tuple[str, NodeSelector]] = []
    for claim in claims_of(pod, snapshot):
        if isinstance(claim, DeviceProblem):
            problems.append(claim)
        elif allocation := claim.status.allocation:
            tied += [(claim.name, allocation.node_selector)] if allocation.node_selector else []
        else:
            problems += [
                DeviceProblem(claim.name, "no-class", device_class)
                for device_class in claim.class_names
                if snapshot.find(DeviceClass, "", device_class) is None
            ]

    def check(node: NodeState) -> Iterator[Blocker]:
        yield from problems
        for name, selector in tied:
            if not selector.matches(node.labels, node.name):
                yield DeviceProblem(name, "elsewhere")
        claims = [] if problems else unallocated(pod, node, snapshot)
        if claims and isinstance(found := allocate(claims, node, snapshot), Blocker):
            yield found

    return check
