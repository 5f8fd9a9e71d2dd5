"""Finds fixes for a manifest that sticks, and proves each by playing the whole change again."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from diagnosis.causes.situation import Options
from diagnosis.forecast import fixes
from diagnosis.forecast.change import Change
from diagnosis.forecast.ends import Ends
from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.refusals import invalid
from diagnosis.forecast.result import Fix, WorkloadForecast, worst
from diagnosis.forecast.stalls import Because
from diagnosis.forecast.workloads import is_edited
from diagnosis.model.doubts import Doubt
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.remedies.advice import MOST_REMEDIES
from diagnosis.remedies.proof import TooLarge
from diagnosis.simulation.budget import Budget, Exhausted
from diagnosis.simulation.edits import Edit
from diagnosis.wording import joined, listing
from diagnosis.workloads.targets import Visible

# Searching for a remedy costs work for each node, so a large cluster gets fewer searches.
_SEARCHED_NODES, _FEWEST_SEARCHES = 2000, 2
# All the workloads of one check share these.
_WORK_FOR_SEARCHES, _WORK_FOR_PROOFS = 2_000_000, 2_000_000


class Played(NamedTuple):
    """One step of a change, and what it takes to play it again."""

    change: Change
    play: Callable[..., Change]
    starts: Ends


class Correction(NamedTuple):
    manifest: Manifest
    # Those that are not in the manifest.
    edits: Sequence[Edit]


Replay = Callable[[Correction | None, Budget], list[WorkloadForecast]]


class Fixer:
    def __init__(
        self,
        manifests: Mapping[Ref, Manifest],
        before: Snapshot,
        options: Options,
        replay: Replay | None,
    ) -> None:
        """`replay` plays the whole change, where that is more than one step."""
        self._all, self._before, self._options, self._replay = manifests, before, options, replay
        self._search, self._proofs = Budget(_WORK_FOR_SEARCHES), Budget(_WORK_FOR_PROOFS)
        searches = max(_SEARCHED_NODES // max(len(before.nodes), 1), _FEWEST_SEARCHES)
        self._searches = searches if options.remedies else 0
        self._uncorrected: list[WorkloadForecast] | None = None

    def with_fixes(
        self, found: WorkloadForecast, played: Played, stuck_before: Sequence[Ref]
    ) -> WorkloadForecast:
        """`stuck_before` is what the change edits in an earlier step, and is stuck."""
        ref = found.subject
        applied, stall = played.change.applied[ref], played.change.judged[ref].stall
        edits: list[Fix] = []
        # The few searches are for what the change edits.
        if is_edited(applied.manifest, self._before) and self._searches > 0:
            self._searches -= 1
            prove = partial(self._prove, played, stuck_before, ref)
            edits = list(fixes.for_manifest(applied, stall, prove, self._all, self._search))
        if first := _named(stuck_before):
            # Nodes that were counted without the earlier pods would be too few.
            edits = [each for each in edits if not each.remedy.new_nodes]
            again = f"Check it again after you correct what comes before it: {first}."
            found = replace(found, summary=joined(found.summary, again))
        pointer = fixes.point_at_fault(applied.manifest, stall, self._all)
        if pointer and not any(each.fields and not each.remedy.tradeoff for each in edits):
            edits.insert(sum(not each.remedy.tradeoff for each in edits), pointer)
        places = (each.place for fix in edits for each in fix.fields)
        return replace(found, fixes=edits[:MOST_REMEDIES], place=next(places, found.place))

    def _prove(
        self,
        played: Played,
        stuck_before: Sequence[Ref],
        ref: Ref,
        corrected: Manifest,
        edits: Sequence[Edit],
    ) -> list[Doubt] | None:
        change, starts = played.change, played.starts
        manifests = [corrected if r == ref else each.manifest for r, each in change.applied.items()]
        if invalid(corrected, starts.snapshots[0]):
            return None
        try:
            again = played.play(manifests, budget=self._proofs, edits=edits)
        except Exhausted:
            return [TooLarge()]
        if again.judged[ref].bad or _harms(change, again) or starts.split_for(manifests, edits).bad:
            return None
        unmet = [lack.what for lack in corrected.lacks]
        unmet += (f"{e.ref.kind} {e.ref.name}" for e in corrected.unverified if e.counts)
        doubts: list[Doubt] = [Because(f"it also needs {listing(unmet)}")] if unmet else []
        if first := _named(stuck_before):
            doubts.append(Because(f"{first} may take this room first, once corrected"))
        doubts += again.judged[ref].doubts()
        return doubts or self._in_other_steps(Correction(corrected, edits))

    def _in_other_steps(self, fix: Correction) -> list[Doubt]:
        """Doubt a fix that takes room which another step had only while this one was stuck."""
        if not self._replay:
            return []
        ref = fix.manifest.obj.ref
        troubled = [each for each in self._replay(fix, self._proofs) if each.verdict.is_trouble]
        if troubled and self._uncorrected is None:
            self._uncorrected = self._replay(None, self._proofs)
        if self._proofs.is_exhausted:
            return [TooLarge()]
        # For the workload that is fixed, any trouble counts.
        others = [each for each in self._uncorrected or () if each.subject != ref]
        worse = (
            each.subject
            for each in troubled
            if each.verdict.rank
            < worst(e.verdict for e in others if e.subject == each.subject).rank
        )
        names = _named(worse, self._options.visible)
        return [Because(f"with this fix, {names} may get stuck at another step")] if names else []


def _harms(change: Change, again: Change) -> bool:
    before, after = ({each.subject for each in c.victims} for c in (change, again))
    sticks = (each.bad and not change.judged[ref].bad for ref, each in again.judged.items())
    return any(sticks) or bool(after - before)


def _named(refs: Iterable[Ref], visible: Visible = lambda _: True) -> str:
    names = (f"{r.kind} {r.name}" if visible(r.namespace) else "another workload" for r in refs)
    return listing(dict.fromkeys(names))
