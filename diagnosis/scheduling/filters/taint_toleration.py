"""TaintToleration: every NoSchedule and NoExecute taint needs a toleration."""

from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.selectors import Taint
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import NodeCheck, Untolerated


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck:
    # The nodes of a pool share their taints.
    known: dict[tuple[Taint, ...], list[Untolerated]] = {(): []}

    def check(node: NodeState) -> list[Untolerated]:
        if (found := known.get(node.taints)) is None:
            blocking = (t for t in node.taints if t.blocks and not pod.spec.tolerates(t))
            found = known[node.taints] = list(map(Untolerated, blocking))
        return found

    return check
