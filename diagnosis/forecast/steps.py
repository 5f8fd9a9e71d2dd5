"""The order in which Helm and Argo CD apply a change: hooks, sync waves and pruning."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from diagnosis.forecast.manifest import Manifest, Phase
from diagnosis.forecast.result import Place
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import CronJob, HorizontalPodAutoscaler, Job, Workload
from diagnosis.simulation.json_patch import Path


class Step(NamedTuple):
    # The manifests that make no pods, and the objects that go. Both come before the pods.
    passive: Sequence[Manifest] = ()
    pruned: Collection[Ref] = ()
    # Their pods compete with each other.
    makers: Sequence[Manifest] = ()
    # Whether the next step finds the cluster as this one leaves it, and not as it was before.
    lasts: bool = True
    # No tool waits for the pods that these add, so those may come as late as the last wave.
    autoscalers: Sequence[Manifest] = ()

    @property
    def may_make_pods(self) -> bool:
        return bool(self.autoscalers) or not all(each.is_suspended for each in self.makers)


def scaled_by_autoscalers(
    step: Step, stated: Mapping[Ref, Manifest], snapshot: Snapshot
) -> Iterator[Manifest]:
    """An autoscaler can change a workload that an earlier step applied, or that no manifest has."""
    applied = {each.obj.ref for each in step.makers}
    for manifest in step.autoscalers:
        if not isinstance(hpa := manifest.obj, HorizontalPodAutoscaler) or hpa.target in applied:
            continue
        live = snapshot.lookup(hpa.target)
        if isinstance(live, Workload) and 0 < live.spec.replicas < hpa.spec.min_replicas:
            own = stated.get(live.ref)
            locate = own.locate if own else partial(_always, manifest, ("spec", "minReplicas"))
            yield Manifest(live, locate, same_template={live.ref: True})


def _always(manifest: Manifest, path: Path, _: Path) -> Place:
    return manifest.locate(path)


def steps_of(manifests: Sequence[Manifest], pruned: Mapping[Ref, int]) -> list[Step]:
    """`pruned` has the sync wave in which each object goes."""
    runs = [replace(each, hook=phase) for each in manifests for phase in (each.hook, *each.repeats)]
    passive = [each for each in runs if not each.makes_pods]
    next_time = [each for each in runs if each.hook is Phase.NEXT_TIME]
    scheduled = [each for each in runs if isinstance(each.obj, CronJob) and not each.hook]
    apart = {id(each) for each in (*next_time, *scheduled)}
    return [
        *(Step(passive, pruned, [each], lasts=False) for each in next_time),
        *_in_turn([each for each in runs if id(each) not in apart], pruned),
        *(Step(makers=[each], lasts=False) for each in scheduled),
    ]


def _in_turn(manifests: Sequence[Manifest], pruned: Mapping[Ref, int]) -> Iterator[Step]:
    sync = Phase.TOGETHER.value
    turns = sorted({*(each.turn for each in manifests), *((sync, n) for n in pruned.values())})
    last_wave = max((wave for phase, wave in turns if phase == sync), default=0)
    is_followed = any(each.hook is Phase.AFTER and each.is_argo_hook for each in manifests)
    autoscalers = [each for each in manifests if isinstance(each.obj, HorizontalPodAutoscaler)]
    for phase, wave in turns:
        due = [each for each in manifests if each.turn == (phase, wave)]
        passive = [each for each in due if not each.makes_pods]
        makers = [each for each in due if each.makes_pods]
        if phase == sync:
            gone = [ref for ref, its in pruned.items() if its == wave]
            yield Step(passive, gone, makers, autoscalers=autoscalers if wave == last_wave else ())
            # Argo CD waits for a wave's Jobs before it goes on. Helm waits only for hooks.
            awaited = (each for each in makers if each.hook or wave < last_wave or is_followed)
            yield Step(pruned=[each.obj.ref for each in awaited if _finishes(each)])
        else:
            yield Step(passive)
            for hook in sorted(makers, key=lambda each: each.obj.name):
                yield Step(makers=[hook], lasts=not _finishes(hook))


def _finishes(manifest: Manifest) -> bool:
    if isinstance(manifest.obj, Pod):
        return manifest.hook is not None
    return isinstance(manifest.obj, Job | CronJob)
