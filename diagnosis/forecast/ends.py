"""Hooks and CronJobs run after the rollouts, so it can matter where those put their pods."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from diagnosis.causes.situation import Options
from diagnosis.forecast.change import Change
from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.surroundings import Surroundings
from diagnosis.forecast.trial import Effort
from diagnosis.model.snapshot import Snapshot
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import Edit

# Ends are tried until this much work is done, so a large Job gets fewer.
_WORK = 200_000


class Split(NamedTuple):
    good: list[Snapshot]
    bad: list[Snapshot]


@dataclass
class Ends:
    around: Surroundings
    now: datetime
    options: Options
    # The cluster after each order of the rollouts. Empty until those have been played.
    snapshots: list[Snapshot] = field(default_factory=list)

    def split_for(self, manifests: Sequence[Manifest], edits: Sequence[Edit] = ()) -> Split:
        """Tell the ends after which these get their pods from those after which they stick."""
        found, given = Split([], []), (self.now, self.options, Budget(_WORK))
        with suppress(Exhausted):
            for end in self.snapshots if len(self.snapshots) > 1 else ():
                tried = Change(
                    manifests, self.around, end, *given, edits=edits, effort=Effort.QUICK
                )
                sticks = any(each.bad for each in tried.judged.values())
                (found.bad if sticks else found.good).append(end)
        return found
