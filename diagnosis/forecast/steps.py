"""The order in which Helm and Argo CD apply a change: hooks, sync waves and pruning."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from diagnosis.forecast.manifest import Manifest, Phase
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.workload import CronJob, HorizontalPodAutoscaler, Job


class Step(NamedTuple):
    # The manifests that make no pods, and the objects that go. Both come before the pods.
    passive: Sequence[Manifest] = ()
    pruned: Collection[Ref] = ()
    # Their pods compete with each other.
    makers: Sequence[Manifest] = ()
    # Whether the next step finds the cluster as this one leaves it, and not as it was before.
    lasts: bool = True

    def with_corrected(self, corrected: Manifest) -> "Step":
        makers = [
            replace(corrected, hook=each.hook) if each.obj.ref == corrected.obj.ref else each
            for each in self.makers
        ]
        return self._replace(makers=makers)


def steps_of(manifests: Sequence[Manifest], pruned: Mapping[Ref, int]) -> list[Step]:
    """`pruned` has the sync wave in which each object goes."""
    stated = {each.obj.ref: each for each in manifests}
    runs = [
        replace(_beside_its_target(each, stated), hook=phase)
        for each in manifests
        for phase in (each.hook, *each.repeats)
    ]
    passive = [each for each in runs if not each.makes_pods]
    next_time = [each for each in runs if each.hook is Phase.NEXT_TIME]
    scheduled = [each for each in runs if isinstance(each.obj, CronJob) and not each.hook]
    apart = {id(each) for each in (*next_time, *scheduled)}
    return [
        *(Step(passive, pruned, [each], lasts=False) for each in next_time),
        *_in_turn([each for each in runs if id(each) not in apart], pruned),
        *(Step(makers=[each], lasts=False) for each in scheduled),
    ]


def _beside_its_target(manifest: Manifest, stated: Mapping[Ref, Manifest]) -> Manifest:
    """An autoscaler of a later wave still decides how many pods its workload has in the end."""
    if not isinstance(manifest.obj, HorizontalPodAutoscaler):
        return manifest
    target = stated.get(manifest.obj.target)
    return replace(manifest, wave=min(manifest.wave, target.wave)) if target else manifest


def _in_turn(manifests: Sequence[Manifest], pruned: Mapping[Ref, int]) -> Iterator[Step]:
    sync = Phase.TOGETHER.value
    turns = sorted({*(each.turn for each in manifests), *((sync, n) for n in pruned.values())})
    last_wave = max((wave for phase, wave in turns if phase == sync), default=0)
    for phase, wave in turns:
        due = [each for each in manifests if each.turn == (phase, wave)]
        passive = [each for each in due if not each.makes_pods]
        makers = [each for each in due if each.makes_pods]
        if phase == sync:
            yield Step(passive, [ref for ref, its in pruned.items() if its == wave], makers)
            # Argo CD waits for a wave's Jobs. Helm waits only for hooks.
            awaited = (each for each in makers if each.hook or wave < last_wave)
            yield Step(pruned=[each.obj.ref for each in awaited if _finishes(each)])
        else:
            yield Step(passive)
            for hook in sorted(makers, key=lambda each: each.obj.name):
                yield Step(makers=[hook], lasts=not _finishes(hook))


def _finishes(manifest: Manifest) -> bool:
    if isinstance(manifest.obj, Pod):
        return manifest.hook is not None
    return isinstance(manifest.obj, Job | CronJob)
