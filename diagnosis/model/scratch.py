"""A snapshot that its one owner changes in place, so that a step of a simulation copies nothing."""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Self

from diagnosis.model.doubts import Unknowable
from diagnosis.model.index import Value
from diagnosis.model.meta import Object, Ref
from diagnosis.model.node import NodeState
from diagnosis.model.snapshot import Changes, Move, Snapshot
from diagnosis.model.tally import Tally, TallyRule

_FEW_MOVES = 16


class Scratch(Snapshot):
    """What it was made from never changes, and neither does what has been made from it.

    Anything else that was read from it, such as a prepared filter, is good until the next `store`.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        # Its tallies are those of the base, corrected for each pod that has come or gone since.
        self._base, self._moves = snapshot, list[Move]()
        # Each with the number of moves that it has seen.
        self._tallies: dict[Hashable, tuple[Tally, int]] = {}
        # A draft's own base, moves and tallies take the place of those.
        vars(self).update(vars(snapshot._copy()))
        # How many moves it has looked at, for whoever pays for the work.
        self.recounted = 0

    def store(self, put: Iterable[Object] = (), delete: Iterable[Ref] = ()) -> None:
        """Like `updated`, in place."""
        changes: Changes = dict.fromkeys(delete)
        changes.update((obj.ref, obj) for obj in put)
        if changes:
            self._remembered = {}
            self._apply(changes)

    def tally(self, rule: TallyRule) -> Tally:
        # The doubt may be about a pod that has gone since.
        with suppress(Unknowable):
            return self._caught_up(rule)
        return rule.taken(self)

    def _per_node(
        self, question: Hashable, value: Callable[[NodeState], Value | None]
    ) -> dict[str, Value]:
        """Its nodes are those of the base, and any new ones."""
        known = self._base.per_node(question, value)
        if len(self.nodes) == len(self._base.nodes):
            return known
        new = (
            (name, value(self.nodes[name])) for name in self.nodes.keys() - self._base.nodes.keys()
        )
        added = {name: found for name, found in new if found is not None}
        return dict(sorted((known | added).items())) if added else known

    def _caught_up(self, rule: TallyRule) -> Tally:
        tally, seen = self._tallies.pop(rule.question, (None, 0))
        behind = len(self._moves) - seen
        # Among many workloads most moves are of others' pods, and counting anew is less work.
        if behind > _FEW_MOVES and len(few := [*islice(rule.pods(self), behind)]) < behind:
            self.recounted += len(few)
            tally = rule.taken(self)
        else:
            self.recounted += behind
            tally = tally or self._base.tally(rule).fork()
            for pod, came in self._moves[seen:]:
                rule.move(tally, pod, self.nodes[pod.spec.node_name], came=came)
        self._tallies[rule.question] = tally, len(self._moves)
        return tally

    def _copy(self) -> Self:
        """From here on, each of the two copies whatever it writes to."""
        new, shared = super()._copy(), self._tallies
        self._own, new._moves = set(), self._moves.copy()
        for each in (self, new):
            each._tallies = {key: (tally.fork(), seen) for key, (tally, seen) in shared.items()}
        return new

    def _apply(self, changes: Changes) -> dict[str, list[Move]]:
        version, regroups = self.version, any(map(self._regroups_pods, changes))
        moves = super()._apply(changes)
        if regroups or self.version != version:
            self._moves, self._tallies, self._base = [], {}, Snapshot()
            now = vars(self._copy())
            vars(self._base).update({name: now[name] for name in vars(self._base)})
        else:
            self._moves += (move for name in moves if name in self.nodes for move in moves[name])
        return moves

    def _regroups_pods(self, ref: Ref) -> bool:
        """Whether a change to this object can alter how the pods that did not move are counted."""
        known = ref.kind == "Node" and (ref.name in self.nodes or self._by_node[ref.name])
        return bool(known) or ref.kind == "Namespace"
