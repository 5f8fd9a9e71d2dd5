"""A snapshot, a change and the time go in; a forecast comes out."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from diagnosis.causes.hidden import as_seen
from diagnosis.causes.partial_dump import partial_dump
from diagnosis.causes.situation import Options
from diagnosis.causes.unchecked import not_decoded
from diagnosis.forecast.before import with_earlier_trouble_marked
from diagnosis.forecast.displaced import forecast_disruption
from diagnosis.forecast.disruptions import lost_data, nodes_meant
from diagnosis.forecast.drift import limits_below_use, shut_out
from diagnosis.forecast.ends import after_any
from diagnosis.forecast.manifest import Manifest
from diagnosis.forecast.needs import Lack
from diagnosis.forecast.next_pods import next_pods
from diagnosis.forecast.pruning import removal_warnings
from diagnosis.forecast.release import NodesGo, Release, Released
from diagnosis.forecast.result import Forecast, NotChecked, Verdict, WorkloadForecast
from diagnosis.forecast.unseen import levels_partly_checked, unseen_effects
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import NOT_IN_FILES, Snapshot
from diagnosis.simulation.budget import Budget
from diagnosis.wording import host, listing, sentence

# From a few seconds to about a minute, by the pods that exist and not by those that are asked for.
# What is not done by then is unknown.
_LEAST_WORK, _WORK_PER_POD, _MOST_WORK = 4_000_000, 1000, 20_000_000
_OFTEN_EMPTY = ("LimitRange", "ResourceQuota", "PodDisruptionBudget")


class Scenario(NamedTuple):
    manifests: Sequence[Manifest] = ()
    # The new or changed objects that are not simulated.
    unjudged: Sequence[NotChecked] = ()
    # Each is a node's name or a label selector, as it was typed.
    drain: Sequence[str] = ()
    lose: Sequence[str] = ()
    replace: Sequence[str] = ()
    # From reading the manifests.
    warnings: Sequence[str] = ()
    # The manifests before the change, and the objects that only they have, by sync wave.
    base: Sequence[Manifest] = ()
    pruned: Mapping[Ref, int] = {}
    # Whether anything differs from the base, so that the tool deploys.
    runs_hooks: bool = True
    # The ConfigMaps and Secrets that the change takes from each running workload.
    losses: Mapping[Ref, Sequence[Lack]] = {}
    # The whole specs of running workloads' pods, where the change sets a PodSecurity level.
    running_specs: Mapping[Ref, Mapping[str, Any]] = {}


def check(snapshot: Snapshot, change: Scenario, now: datetime, options: Options) -> Forecast:
    """The manifests come first, and then the nodes go. Raises TargetError for unknown nodes."""
    snapshot = snapshot.with_scheduler_names(options.scheduler_names)
    snapshot = as_seen(snapshot, None, options.visible)
    lost, drained, replaced = (
        sorted({name for text in texts for name in nodes_meant(text, snapshot)})
        for texts in (change.lose, change.drain, change.replace)
    )
    drained = [name for name in drained if name not in lost]
    replaced = [name for name in replaced if name not in lost and name not in drained]

    def nodes_go(ends: Sequence[Snapshot], how: Options, budget: Budget) -> list[WorkloadForecast]:
        play = partial(forecast_disruption, drained, replaced, lost, now, how)
        return after_any(ends, play, budget)

    budget, then = _budget_for(snapshot), nodes_go if drained or replaced or lost else None
    found = [_not_simulated(each) for each in change.unjudged if each.is_workload]
    unjudged = [*change.unjudged, *unseen_effects(change.manifests, change.pruned, snapshot)]
    unjudged += levels_partly_checked(change.manifests, change.running_specs, snapshot)
    warnings, ends = list[str](), [snapshot]
    if change.manifests or change.pruned or change.losses:
        of_manifests, ends, warnings = _apply(change, snapshot, now, options, budget, then)
        snapshot = ends[0]
        found += of_manifests
        unjudged += (each for workload in of_manifests for each in workload.not_checked)
    if then:
        found += then(ends, options, budget)
        warnings = [*warnings, *lost_data([*drained, *replaced], snapshot, options.visible)]
    absent = [kind for kind in _OFTEN_EMPTY if snapshot.unread.get(kind) == NOT_IN_FILES]
    if absent and any(each.verdict is Verdict.UNKNOWN for each in found):
        hint = "A dump cannot show that there are none. whypending snapshot can."
        warnings = [*warnings, f"The dump has no {listing(absent, last='or')}. {hint}"]
    if incomplete := partial_dump(snapshot):
        warnings = [sentence(incomplete.message), *warnings]
    skipped = (each.ref.kind for each in snapshot.skipped)
    misses_pods = bool(incomplete) or "Pod" in (*snapshot.unread, *skipped)
    merged: dict[Ref, WorkloadForecast] = {}
    for each in found:
        merged[each.subject] = _worse(merged.get(each.subject, each), each)
    ordered = sorted(
        merged.values(),
        key=lambda w: (
            w.preexisting,
            w.verdict.rank,
            not w.serves_nothing,
            not w.warnings,
            w.subject.namespace,
            w.subject.name,
        ),
    )
    events = _event(drained, "drained"), _event(replaced, "replaced"), _event(lost, "lost")
    hidden = (w for w in ordered if not (options.visible(w.subject.namespace) or w.preexisting))
    return Forecast(
        [each for each in ordered if options.visible(each.subject.namespace)],
        listing(filter(None, events)),
        [*change.warnings, *warnings, *not_decoded(snapshot, options.visible)],
        [each.verdict for each in hidden],
        misses_pods and any(events),
        [*{each.ref: each for each in sorted(unjudged, key=lambda each: each.counts)}.values()],
        len(change.pruned),
    )


def _budget_for(snapshot: Snapshot) -> Budget:
    pods = sum(len(node.pods) for node in snapshot.nodes.values())
    return Budget(min(_LEAST_WORK + _WORK_PER_POD * pods, _MOST_WORK))


def _apply(
    change: Scenario,
    snapshot: Snapshot,
    now: datetime,
    options: Options,
    budget: Budget,
    then: NodesGo | None,
) -> Released:
    def earlier(manifests: list[Manifest]) -> list[WorkloadForecast]:
        briefly = dataclasses.replace(options, remedies=False)
        release = Release(_by_ref(manifests), {}, snapshot, now, briefly)
        return release.forecast(_budget_for(snapshot)).workloads

    release = Release(_by_ref(change.manifests), change.pruned, snapshot, now, options, then)
    found, ends, warnings = release.forecast(budget)
    found = with_earlier_trouble_marked(
        found, change.manifests, change.base, snapshot, earlier, runs_hooks=change.runs_hooks
    )
    specs = {**change.running_specs, **{each.obj.ref: each.written for each in change.manifests}}
    found += next_pods(change.manifests, change.pruned, change.losses, specs, snapshot, ends[0])
    found += shut_out(change.manifests, snapshot, ends[0])
    warnings += (*limits_below_use(snapshot, ends[0]), *removal_warnings(change.pruned, snapshot))
    return Released(found, ends, warnings)


def _by_ref(manifests: Sequence[Manifest]) -> dict[Ref, Manifest]:
    return {each.obj.ref: each for each in manifests}


def _not_simulated(found: NotChecked) -> WorkloadForecast:
    why = found.why
    return WorkloadForecast(found.ref, Verdict.UNKNOWN, why, unchecked=[why], place=found.place)


def _worse(first: WorkloadForecast, second: WorkloadForecast) -> WorkloadForecast:
    def badness(each: WorkloadForecast) -> tuple[float, bool]:
        # Trouble that does not count is still worth more words than none.
        return (
            Verdict.FITS.rank - 0.5 if each.preexisting else each.verdict.rank,
            not each.serves_nothing,
        )

    worse = min(first, second, key=badness)
    warnings = list(dict.fromkeys(first.warnings + second.warnings))
    return replace(worse, warnings=warnings, place=worse.place or first.place)


def _event(nodes: list[str], done: str) -> str:
    which = f"node {host(nodes[0])} is" if len(nodes) == 1 else f"{len(nodes)} nodes are"
    return f"{which} {done}" if nodes else ""
