"""What every cause is written as, and what the causes of an unplaced pod are written from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from msgspec import Struct

from diagnosis.causes.node_ranking import Verdicts
from diagnosis.causes.situation import Situation
from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import Blocker

B = TypeVar("B", bound=Blocker)


class ReportedCause(Struct, frozen=True):
    code: str
    message: str
    # What it is about, without the numbers that drift: "cpu", a taint, a claim. Two causes with
    # the same code and topic are the same cause.
    topic: str = ""


class NextStep(NamedTuple):
    """A read-only command, and what to do with what it shows."""

    title: str
    command: str
    advice: str = ""


@dataclass(frozen=True)
class Explanation:
    code: str
    topic: str
    # The lead goes into the summary, so it is what one can take in on a phone.
    lead: str
    more: Sequence[str] = ()
    step: NextStep | None = None
    # How it could clear by itself, where that is in the nature of the cause.
    hope: str = ""

    @property
    def cause(self) -> ReportedCause:
        return ReportedCause(self.code, " ".join(filter(None, (self.lead, *self.more))), self.topic)


@dataclass(frozen=True)
class Scene:
    """The nodes that one code blocks: of those, the ones nearest to taking the pod."""

    situation: Situation
    verdicts: Verdicts
    code: str
    nodes: list[NodeState]
    # Whether the pod has no better nodes than these.
    foremost: bool

    @property
    def pod(self) -> Pod:
        return self.verdicts.pod

    @property
    def snapshot(self) -> Snapshot:
        return self.verdicts.snapshot

    @property
    def names(self) -> list[str]:
        return [node.name for node in self.nodes]

    def hits(self, kind: type[B]) -> dict[B, list[str]]:
        """Map each blocker of this kind to the nodes that it blocks, nearest first."""
        found = defaultdict(list)
        for node in self.nodes:
            for blocker in self.verdicts.blockers[node.name]:
                if isinstance(blocker, kind) and blocker.code == self.code:
                    found[blocker].append(node.name)
        return found
