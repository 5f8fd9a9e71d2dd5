"""NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon."""

from diagnosis.blockers import Cordoned, NodeCheck
from diagnosis.model.pod import Pod
from diagnosis.model.selectors import CORDON
from diagnosis.model.snapshot import Snapshot


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    if pod.spec.tolerates(CORDON):
        return None
    return lambda node: (Cordoned(),) if node.node.spec.unschedulable else ()
