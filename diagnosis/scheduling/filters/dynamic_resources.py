"""DynamicResources, except for allocating devices, which needs CEL and a search of the slices."""

from collections.abc import Iterator

from diagnosis.model.devices import DeviceClass, ResourceClaim
from diagnosis.model.doubts import Doubt, Unknowable
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.selectors import NodeSelector
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import Blocker, DeviceProblem, NodeCheck


class NotAllocated(Doubt, frozen=True):
    claim: str

    @property
    def message(self) -> str:
        return f"whypending does not look for free devices for ResourceClaim {self.claim}"


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    if not pod.spec.resource_claims:
        return None
    generated = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    problems: list[Blocker] = []
    tied: list[tuple[str, NodeSelector]] = []
    unallocated: list[str] = []
    for use in pod.spec.resource_claims:
        name = use.resource_claim_name or generated.get(use.name)
        if name is None:
            problems.append(DeviceProblem(use.resource_claim_template_name, "not-generated"))
        elif not name:
            continue  # The controller found that no claim is needed.
        elif (claim := snapshot.find(ResourceClaim, pod.namespace, name)) is None:
            problems.append(DeviceProblem(name, "absent"))
        elif claim.deleting:
            problems.append(DeviceProblem(name, "deleting"))
        elif use.resource_claim_template_name and not claim.is_controlled_by(pod):
            problems.append(DeviceProblem(name, "foreign"))
        elif allocation := claim.status.allocation:
            tied += [(name, allocation.node_selector)] if allocation.node_selector else []
        else:
            unallocated.append(name)
            problems += [
                DeviceProblem(name, "no-class", device_class)
                for device_class in claim.class_names
                if snapshot.find(DeviceClass, "", device_class) is None
            ]

    def check(node: NodeState) -> Iterator[Blocker]:
        yield from problems
        for name, selector in tied:
            if not selector.matches(node.labels, node.name):
                yield DeviceProblem(name, "elsewhere")
        if unallocated and not problems:
            raise Unknowable(NotAllocated(unallocated[0]))

    return check
