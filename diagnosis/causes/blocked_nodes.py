"""What the cause of an unplaced pod is found from."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TypeVar

from diagnosis.causes.node_ranking import NodeVerdicts
from diagnosis.causes.situation import Situation
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import Blocker
from diagnosis.scheduling.codes import Code

B = TypeVar("B", bound=Blocker)


@dataclass(frozen=True)
class BlockedNodes:
    """Of the nodes that one code blocks, those nearest to taking the pod."""

    situation: Situation
    verdicts: NodeVerdicts
    code: Code
    nodes: list[NodeState]
    # Whether the pod has no better nodes than these.
    are_best: bool

    @property
    def pod(self) -> Pod:
        return self.verdicts.pod

    @property
    def snapshot(self) -> Snapshot:
        return self.verdicts.snapshot

    @property
    def names(self) -> list[str]:
        return [node.name for node in self.nodes]

    def by(self, kind: type[B]) -> dict[B, list[str]]:
        """Map each blocker of this kind to the nodes that it blocks, nearest first."""
        found = defaultdict(list)
        for node in self.nodes:
            for blocker in self.verdicts.blockers[node.name]:
                if isinstance(blocker, kind) and blocker.code is self.code:
                    found[blocker].append(node.name)
        return dict(found)
