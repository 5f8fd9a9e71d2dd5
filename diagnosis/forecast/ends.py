"""A step of a change, or a drain, may depend on where the steps before it put their pods."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice, zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from diagnosis.causes.situation import Options
from diagnosis.forecast.change import Change
from diagnosis.forecast.fixes import with_one_amount_of_room
from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.result import Verdict, WorkloadForecast
from diagnosis.forecast.steps import Step
from diagnosis.forecast.surroundings import Surroundings
from diagnosis.forecast.trial import Effort
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import Edit
from diagnosis.wording import joined

# Ends are tried until this much work is done, so a large Job or drain gets fewer.
_WORK, _WORK_FOR_ALL_STEPS = 200_000, 600_000
_MOST_ENDS = 60
_DEPENDS = "It depends on where the pods of this change land. In some orders:"

Disruption = Callable[[Snapshot, Budget, Effort], list[WorkloadForecast]]


class Glance(NamedTuple):
    start: Snapshot
    change: Change


class Split(NamedTuple):
    good: list[Glance]
    bad: list[Glance]


class Ends(NamedTuple):
    """The states in which the steps so far may leave the cluster. The likeliest is first."""

    snapshots: list[Snapshot]
    around: Surroundings
    now: datetime
    options: Options
    # What one step may spend on trying them.
    work: int = _WORK

    def shared_by(self, steps: int) -> "Ends":
        return self._replace(work=min(_WORK, _WORK_FOR_ALL_STEPS // max(steps, 1)))

    def surrounded(self, step: Step, stated: Collection[Ref]) -> "Ends":
        """Apply the part of a step that makes no pods."""
        if not (step.passive or step.pruned):
            return self
        arounds = [
            Surroundings(step.passive, stated, each, self.now, step.pruned, self.around)
            for each in self.snapshots
        ]
        return self._replace(snapshots=[each.snapshot for each in arounds], around=arounds[0])

    def after(self, changes: Sequence[Change]) -> "Ends":
        """Each of these played one step, from another start."""
        in_turn = zip_longest(*(each.ends() for each in changes))
        ends = (end for row in in_turn for end in row if end)
        return self._replace(snapshots=[*islice(ends, _MOST_ENDS)])

    def split_for(self, manifests: Sequence[Manifest], edits: Sequence[Edit] = ()) -> Split:
        """Tell the ends after which these get their pods from those after which they stick."""
        found, budget = Split([], []), Budget(self.work)
        homes = {each.obj.namespace for each in manifests}
        with suppress(Exhausted):
            for end in self.snapshots if len(self.snapshots) > 1 else ():
                # Each end must first find the owners of these pods.
                budget.spend(sum(len(end.all(Pod, home)) for home in homes))
                tried = Change(
                    manifests,
                    self.around,
                    end,
                    self.now,
                    self.options,
                    budget,
                    edits=edits,
                    effort=Effort.QUICK,
                )
                sticks = any(each.bad for each in tried.judged.values())
                (found.bad if sticks else found.good).append(Glance(end, tried))
        return found


def after_any(ends: Sequence[Snapshot], play: Disruption, budget: Budget) -> list[WorkloadForecast]:
    """Play it after the likeliest end, and after each other one that brings new trouble."""
    found = {each.subject: each for each in play(ends[0], budget, Effort.USUAL)}
    always, glancing = _troubled(found.values()), Budget(_WORK)
    for end in ends[1:]:
        troubled = _troubled(play(end, glancing, Effort.QUICK))
        if glancing.is_exhausted:
            break
        always &= troubled
        if new := troubled - _troubled(found.values()):
            found |= {e.subject: e for e in play(end, budget, Effort.USUAL) if e.subject in new}
    return with_one_amount_of_room(
        [each if ref in always else after_some(each) for ref, each in found.items()]
    )


def after_some(found: WorkloadForecast) -> WorkloadForecast:
    """Weaken a verdict that holds after some of the ends, and not after others."""
    if found.verdict is not Verdict.STUCK:
        return found
    summary, lead = joined(_DEPENDS, found.summary), joined(_DEPENDS, found.progress)
    return replace(found, verdict=Verdict.MAY_STICK, summary=summary, progress=lead)


def _troubled(found: Iterable[WorkloadForecast]) -> set[Ref]:
    return {each.subject for each in found if each.verdict.is_trouble}
