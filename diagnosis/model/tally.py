"""Placed pods, sorted into the domains in which a rule counts them."""

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from diagnosis.model.index import Index
from diagnosis.model.meta import Ref
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod

if TYPE_CHECKING:
    from diagnosis.model.snapshot import Snapshot

# A topology key and its value.
Domain = tuple[str, str]
# In each domain: the pods, each with the position of the term that counts it.
Tally = Index[Domain, tuple[Ref, int], bool]


class TallyRule(NamedTuple):
    """A rule looks at one pod at a time, so a tally can follow the pods that come and go."""

    # All that `places` depends on, apart from the namespaces and the version.
    question: Hashable
    # Returns quickly some pods, among which are all that count.
    pods: Callable[["Snapshot"], Iterable[Pod]]
    # Where a placed pod counts, and by which term.
    places: Callable[[Pod, NodeState], Iterable[tuple[Domain, int]]]

    def taken(self, snapshot: "Snapshot") -> Tally:
        tally: Tally = Index()
        for pod in self.pods(snapshot):
            if (node := snapshot.nodes.get(pod.spec.node_name)) and not pod.finished:
                self.move(tally, pod, node, came=True)
        return tally

    def move(self, tally: Tally, pod: Pod, node: NodeState, *, came: bool) -> None:
        for domain, term in self.places(pod, node):
            tally.set(domain, (pod.ref, term), came or None)
