"""The forecast for manifests: each step of the change starts where the one before has ended."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from diagnosis.causes.situation import Options
from diagnosis.forecast.change import Change
from diagnosis.forecast.ends import Ends
from diagnosis.forecast.manifest import Manifest, Phase
from diagnosis.forecast.obstacles import Obstacles, refused
from diagnosis.forecast.proofs import Fixer, Neighbours
from diagnosis.forecast.refusals import invalid
from diagnosis.forecast.result import Place, Verdict, WorkloadForecast
from diagnosis.forecast.rollouts import Rollouts
from diagnosis.forecast.steps import Step, steps_of
from diagnosis.forecast.surroundings import Surroundings
from diagnosis.forecast.trial import Effort
from diagnosis.forecast.warnings import with_warnings
from diagnosis.forecast.workloads import is_edited
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import HorizontalPodAutoscaler, Workload
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.json_patch import Path

# All the workloads of one check share this.
_WORK_FOR_WARNINGS = 500_000

# Plays what is done to the nodes, after any of these ends of the change.
NodesGo = Callable[[Sequence[Snapshot], Options, Budget], list[WorkloadForecast]]


class Released(NamedTuple):
    workloads: list[WorkloadForecast]
    # The states in which it may leave the cluster. The likeliest is first.
    ends: list[Snapshot]
    warnings: list[str]


@dataclass
class Release:
    manifests: Mapping[Ref, Manifest]
    # With the sync wave of each.
    pruned: Mapping[Ref, int]
    before: Snapshot
    now: datetime
    options: Options
    # Not a part of the forecast, but a fix must hold through it.
    then: NodesGo | None = None

    def forecast(self, budget: Budget) -> Released:
        found, accepted = [], []
        for manifest in self.manifests.values():
            if not manifest.makes_pods and (fault := invalid(manifest, self.before)):
                found.append(refused(manifest, [fault], fault.path))
            else:
                accepted.append(manifest)
        steps = steps_of([*accepted, *self._scaled_by_autoscalers()], self.pruned)
        around = Surroundings([], self.manifests, self.before, self.now)
        start = Ends([around.snapshot], around, self.now, self.options)
        played, ends = self._play(steps, start, budget)
        hooks = {ref for ref, each in self.manifests.items() if each.hook}
        given = self.before, ends.snapshots[0], self.now, self.options, Budget(_WORK_FOR_WARNINGS)
        found += (e if e.subject in hooks else with_warnings(e, *given) for e in played)
        warnings = [
            f"Namespace {name} does not exist, and no manifest makes it. It is taken to be new."
            for name in around.absent
            if Ref("Namespace", "", name) not in (*self.manifests, *self.pruned)
        ]
        return Released(found, ends.snapshots, warnings)

    def _play(
        self, steps: Sequence[Step], ends: Ends, budget: Budget
    ) -> tuple[list[WorkloadForecast], Ends]:
        obstacles = Obstacles(self.manifests, self.pruned, self.before, self.now)
        fixer = Fixer(self.manifests, self.before, self.options)
        found, stuck = list[WorkloadForecast](), list[Ref]()
        lasting = sum(bool(each.makers) and each.lasts for each in steps)
        for number, step in enumerate(steps, start=1):
            start, later = ends.surrounded(step, self.manifests), steps[number:]
            settled = [obstacles.settle(m, start.around, start.snapshots[0]) for m in step.makers]
            makers = [m for m, verdict in zip(step.makers, settled, strict=True) if not verdict]
            own, after = [*filter(None, settled)], start
            is_last = all(m.is_suspended for each in later for m in each.makers)
            is_followed = step.lasts and bool(self.then or not is_last)
            # With no pods of its own, it may still free room for pods that wait already.
            if makers or (is_last and start is not ends):
                must_hold = is_followed or any(each.repeats for each in makers)
                rest = partial(self._rest, step, later, start) if must_hold else None
                with_fixes = partial(fixer.with_fixes, neighbours=Neighbours([*stuck], rest))
                rollouts = Rollouts(
                    start, self.manifests, obstacles, with_fixes, self._syncs(later)
                )
                effort = Effort.THOROUGH if is_followed else Effort.USUAL
                played, after = rollouts.forecast(makers, budget, effort, lasting)
                own += played
            found += own
            if step.lasts:
                ends = after
                stuck += self._stuck_by_edits(step, own)
        return found, ends

    def _syncs(self, steps: Sequence[Step]) -> bool:
        """Whether any of them is a sync wave that starts or stops pods."""
        prunes = any(ref in self.pruned for step in steps for ref in step.pruned)
        return prunes or any(m.phase is Phase.TOGETHER for step in steps for m in step.makers)

    def _stuck_by_edits(self, step: Step, found: list[WorkloadForecast]) -> list[Ref]:
        stuck = {each.subject for each in found if each.verdict is Verdict.STUCK}
        return [m.obj.ref for m in step.makers if m.obj.ref in stuck and is_edited(m, self.before)]

    def _rest(
        self,
        step: Step,
        later: Sequence[Step],
        start: Ends,
        change: Change,
        manifest: Manifest,
        budget: Budget,
    ) -> list[WorkloadForecast]:
        """Play what follows a step, in which this manifest may have been corrected."""
        briefly = replace(self.options, remedies=False)
        found, ends = replace(self, options=briefly)._play(
            [each.with_corrected(manifest) for each in later],
            (start.after([change]) if step.lasts else start)._replace(payer=budget),
            budget,
        )
        return found + (self.then(ends.snapshots, briefly, budget) if self.then else [])

    def _scaled_by_autoscalers(self) -> Iterator[Manifest]:
        """An autoscaler's manifest can change a workload that is not among the manifests."""
        for manifest in self.manifests.values():
            if not isinstance(hpa := manifest.obj, HorizontalPodAutoscaler):
                continue
            live = self.before.lookup(hpa.target)
            if hpa.target in self.manifests or hpa.target in self.pruned:
                continue
            if isinstance(live, Workload) and 0 < live.spec.replicas < hpa.spec.min_replicas:
                locate = partial(_always, manifest, ("spec", "minReplicas"))
                yield Manifest(live, locate, same_template={live.ref: True}, wave=manifest.wave)


def _always(manifest: Manifest, path: Path, _: Path) -> Place:
    return manifest.locate(path)
