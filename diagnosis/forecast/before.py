"""Tells the trouble that was there before a change from the trouble that it brings."""

import dataclasses
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.needs import Absence
from diagnosis.forecast.refusals import invalid
from diagnosis.forecast.result import Verdict, WorkloadForecast
from diagnosis.forecast.workloads import is_as_it_runs
from diagnosis.model.codes import Nature, codes_of
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import Workload
from diagnosis.workloads.adapters import adapter_for
from diagnosis.workloads.state import WorkloadState

# Which of the other causes leads depends on where the neighbours' pods land.
_OBSTACLES = codes_of(Nature.EVERY_NODE, Nature.VETO, Nature.OTHER_STAGE)


def with_earlier_trouble_marked(
    found: list[WorkloadForecast],
    manifests: Sequence[Manifest],
    base: Sequence[Manifest],
    snapshot: Snapshot,
    forecast: Callable[[list[Manifest]], list[WorkloadForecast]],
    *,
    runs_hooks: bool,
) -> list[WorkloadForecast]:
    """`forecast` checks other manifests on the same cluster: here, those of before the change."""
    earlier = {each.obj.ref: each for each in base}
    unchanged = {each.obj.ref for each in manifests if each.is_in_base}
    # Unchanged, and yet it is this change that makes their pods.
    made_anew = set()
    for each in manifests:
        if each.is_in_base and (runs_hooks if each.hook else _has_drifted(each, snapshot)):
            made_anew.add(each.obj.ref)
        elif not each.is_in_base and is_as_it_runs(each, snapshot) and not invalid(each, snapshot):
            lacks = tuple(lack for lack in each.lacks if lack.absence is Absence.NOWHERE)
            same = {each.obj.ref: True}
            earlier[each.obj.ref] = dataclasses.replace(
                each, same_template=same, lacks=lacks, unverified=()
            )
            unchanged.add(each.obj.ref)
    troubled = unchanged & {each.subject for each in found if each.verdict is not Verdict.FITS}
    troubled -= made_anew & {each.subject for each in found if each.verdict is not Verdict.UNKNOWN}
    if not troubled:
        return found
    before = {each.subject: each for each in forecast([*earlier.values()])}
    return [
        replace(each, preexisting=True, fixes=[])
        if each.subject in troubled and _is_no_worse(each, before.get(each.subject))
        else each
        for each in found
    ]


def _has_drifted(manifest: Manifest, snapshot: Snapshot) -> bool:
    """Whether it is well only because someone changed it by hand, which the next sync undoes."""
    live = snapshot.lookup(manifest.obj.ref)
    if not (isinstance(live, Workload) and adapter_for(live.kind).revision_type):
        return False
    state = WorkloadState(snapshot, live)
    is_well = not (state.missing or any(pod.pending for pod in state.pods))
    return is_well and not (is_as_it_runs(manifest, snapshot) or invalid(manifest, snapshot))


def _is_no_worse(after: WorkloadForecast, before: WorkloadForecast | None) -> bool:
    if not before or before.verdict.rank > after.verdict.rank or after.unplaced > before.unplaced:
        return False
    now, then = (
        {(c.code, c.topic) for c in e.causes if c.code in _OBSTACLES} for e in (after, before)
    )
    return now <= then
