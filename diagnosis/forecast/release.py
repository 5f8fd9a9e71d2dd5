"""The forecast for manifests: each step of the change starts where the one before has ended."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from typing import NamedTuple

from diagnosis.causes.situation import Options
from diagnosis.forecast.ends import Ends
from diagnosis.forecast.manifest import Manifest, Phase
from diagnosis.forecast.obstacles import Obstacles, refused
from diagnosis.forecast.proofs import Correction, Fixer
from diagnosis.forecast.refusals import Invalid, invalid
from diagnosis.forecast.result import Verdict, WorkloadForecast
from diagnosis.forecast.rollouts import Rollouts
from diagnosis.forecast.steps import Step, scaled_by_autoscalers, steps_of
from diagnosis.forecast.surroundings import Surroundings
from diagnosis.forecast.trial import Effort
from diagnosis.forecast.warnings import with_warnings
from diagnosis.forecast.workloads import is_edited
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.simulation.budget import Budget
from diagnosis.simulation.edits import Edit, NodeEdit

# All the workloads of one check share this.
_WORK_FOR_WARNINGS = 500_000
# Each proof plays all the steps again, so a large release tries this many times fewer orders.
_HASTE_IN_PROOFS = 4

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
        found = [refused(each, [fault], fault.path) for each, fault in self._refusals.values()]
        played, ends = self._play(budget)
        hooks = {ref for ref, each in self.manifests.items() if each.hook}
        given = self.before, ends[0], self.now, self.options, Budget(_WORK_FOR_WARNINGS)
        found += (e if e.subject in hooks else with_warnings(e, *given) for e in played)
        warnings = [
            f"Namespace {name} does not exist, and no manifest makes it. It is taken to be new."
            for name in self._around.absent
            if Ref("Namespace", "", name) not in (*self.manifests, *self.pruned)
        ]
        return Released(found, ends, warnings)

    @cached_property
    def _refusals(self) -> dict[Ref, tuple[Manifest, Invalid]]:
        passive = (each for each in self.manifests.values() if not each.makes_pods)
        return {e.obj.ref: (e, fault) for e in passive if (fault := invalid(e, self.before))}

    @cached_property
    def _around(self) -> Surroundings:
        return Surroundings([], self.manifests, self.before, self.now)

    def _play(
        self, budget: Budget, edits: Mapping[Ref, Sequence[Edit]] = {}, haste: int = 1
    ) -> tuple[list[WorkloadForecast], list[Snapshot]]:
        """`edits` are made when that workload's turn comes. `haste` divides the work for orders."""
        accepted = [each for ref, each in self.manifests.items() if ref not in self._refusals]
        steps, unmade = steps_of(accepted, self.pruned), dict(edits)
        with_pods = [each for each in steps if each.may_make_pods]
        lasting = sum(each.lasts for each in with_pods)
        replay = self._replay if self.then or len(with_pods) > 1 else None
        fixer = Fixer(self.manifests, self.before, self.options, replay)
        obstacles = Obstacles(self.manifests, self.pruned, self.before, self.now)
        ends = Ends([self._around.snapshot], self._around, self.now, self.options)
        ends = ends.shared_by(len(with_pods) * haste)
        found, stuck = list[WorkloadForecast](), list[Ref]()
        for number, step in enumerate(steps, start=1):
            start, later = ends.surrounded(step, self.manifests), steps[number:]
            due = [*step.makers]
            due += scaled_by_autoscalers(step, self.manifests, start.snapshots[0])
            settled = [obstacles.settle(each, start.around, start.snapshots[0]) for each in due]
            makers = [each for each, verdict in zip(due, settled, strict=True) if not verdict]
            own, after = [*filter(None, settled)], start
            is_last = not any(each.may_make_pods for each in later)
            # With no pods of its own, it may still free room for pods that wait already.
            if makers or (is_last and start is not ends):
                with_fixes = partial(fixer.with_fixes, stuck_before=[*stuck])
                rollouts = Rollouts(
                    start, self.manifests, obstacles, with_fixes, self._syncs(later)
                )
                is_followed = step.lasts and (self.then or not is_last)
                effort = Effort.THOROUGH if is_followed else Effort.USUAL
                # Hooks and CronJobs, however many, leave the rollouts their share of the work.
                sharing = lasting if step.lasts else len(with_pods)
                made = [edit for each in makers for edit in unmade.pop(each.obj.ref, ())]
                played, after = rollouts.forecast(makers, budget, effort, sharing * haste, made)
                own += played
            found += own
            if step.lasts:
                ends = after
                stuck += self._stuck_by_edits(step, own)
        return found, ends.snapshots

    def _replay(self, fix: Correction | None, budget: Budget) -> list[WorkloadForecast]:
        release = replace(self, options=replace(self.options, remedies=False))
        edits = {}
        if fix:
            ref, before = fix.manifest.obj.ref, self.before
            # People change nodes before they deploy, so the earlier steps see that too.
            for edit in (each for each in fix.edits if isinstance(each, NodeEdit)):
                nodes = (before.nodes[name].node for name in edit.nodes if name in before.nodes)
                before = before.updated([*map(edit.apply, nodes)])
            edits[ref] = [each for each in fix.edits if not isinstance(each, NodeEdit)]
            release = replace(release, before=before, manifests=self._with(fix.manifest))
        found, ends = release._play(budget, edits, _HASTE_IN_PROOFS)
        return found + (self.then(ends, release.options, budget) if self.then else [])

    def _with(self, corrected: Manifest) -> Mapping[Ref, Manifest]:
        """A correction is made to one run of a workload, and holds for each."""
        if not (stated := self.manifests.get(ref := corrected.obj.ref)):
            return {**self.manifests, ref: corrected}
        states_replicas = stated.states_replicas or corrected.states_replicas
        stated = replace(stated.with_spec(corrected.spec), states_replicas=states_replicas)
        return {**self.manifests, ref: stated}

    def _syncs(self, steps: Sequence[Step]) -> bool:
        """Whether any of them is a sync wave that starts or stops pods."""
        prunes = any(ref in self.pruned for step in steps for ref in step.pruned)
        return prunes or any(m.phase is Phase.TOGETHER for step in steps for m in step.makers)

    def _stuck_by_edits(self, step: Step, found: list[WorkloadForecast]) -> list[Ref]:
        stuck = {each.subject for each in found if each.verdict is Verdict.STUCK}
        return [m.obj.ref for m in step.makers if m.obj.ref in stuck and is_edited(m, self.before)]
