"""NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon."""

from diagnosis.model.pod import Pod
from diagnosis.model.selectors import CORDON
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import Cordoned, NodeCheck


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    if pod.spec.tolerates(CORDON):
        return None
    return lambda node: (Cordoned(),) if node.node.spec.unschedulable else ()
