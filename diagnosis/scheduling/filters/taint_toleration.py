"""TaintToleration: every NoSchedule and NoExecute taint needs a toleration."""

from functools import cache

from diagnosis.model.pod import Pod
from diagnosis.model.selectors import Taint
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import NodeCheck, Untolerated


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck:
    # The nodes of a pool share their taints.
    @cache
    def untolerated(taints: tuple[Taint, ...]) -> list[Untolerated]:
        return [Untolerated(t) for t in taints if t.blocks and not pod.spec.tolerates(t)]

    return lambda node: untolerated(node.taints)
