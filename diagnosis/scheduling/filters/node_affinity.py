"""NodeAffinity: the nodeSelector and the required node affinity must both hold."""

from collections.abc import Iterator

from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import AffinityMiss, Blocker, NodeCheck, SelectorMiss


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    selector, required = pod.spec.node_selector, pod.spec.affinity.node_affinity.required
    if not selector and required is None:
        return None
    stated = required.node_selector_terms if required else ()
    terms = [(index, term) for index, term in enumerate(stated) if term.usable]

    def check(node: NodeState) -> Iterator[Blocker]:
        for key, value in selector.items():
            if node.labels.get(key) != value:
                yield SelectorMiss(key, value)
        if required is None:
            return
        nearest = AffinityMiss(0, ())
        for index, term in terms:
            missed = term.misses(node.labels, node.name)
            if not missed:
                return
            if not nearest.missed or len(missed) < len(nearest.missed):
                nearest = AffinityMiss(index, tuple(missed))
        yield nearest

    return check
