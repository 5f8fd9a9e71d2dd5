"""An object as someone wrote it, and the workload that it stands for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import msgspec

from diagnosis.forecast.needs import Lack
from diagnosis.forecast.result import NotChecked, Place
from diagnosis.model.meta import Meta, Object, Ref
from diagnosis.model.pod import Pod, Template
from diagnosis.model.workload import CronJob, Job, Workload, WorkloadSpec
from diagnosis.simulation.json_patch import Path


class Phase(Enum):
    """When its pods run. Only those of the middle phase compete with each other."""

    BEFORE = auto()
    TOGETHER = auto()
    AFTER = auto()
    # Before the next change. It finds all the objects of this one.
    NEXT_TIME = auto()


@dataclass(frozen=True)
class Manifest:
    obj: Object
    # Finds a field, or else the nearest of its parents that is written.
    locate: Callable[[Path], Place]
    states_replicas: bool = True
    # Set for a hook, which its tool makes anew each time.
    hook: Phase | None = None
    # The later phases in which the hook runs again.
    repeats: tuple[Phase, ...] = ()
    is_argo_hook: bool = False
    # Whether its whole template is that of a live revision, where that is known. A snapshot lacks
    # much of a template, such as env values.
    same_template: Mapping[Ref, bool] = field(default_factory=dict)
    # Its hook's weight, or its sync wave.
    wave: int = 0
    # Whether it is a hook that is deleted once it has succeeded.
    is_transient: bool = False
    # Whether the base has it too, and asks the same of the cluster.
    is_in_base: bool = False
    # The ConfigMaps and Secrets that its pods would not find, and those that they may not.
    lacks: tuple[Lack, ...] = ()
    unverified: tuple[NotChecked, ...] = ()
    # The spec of its pods, or else its own, as it was written. The model lacks some of that.
    written: Mapping[str, Any] = field(default_factory=dict)

    @property
    def turn(self) -> tuple[int, int]:
        """Its tool applies it only once all that has an earlier turn is done, or healthy."""
        return (self.hook or Phase.TOGETHER).value, self.wave

    def comes_before(self, turn: tuple[int, int]) -> bool:
        """Whether its pods must run before that turn comes. No tool waits for a CronJob."""
        return self.turn < turn and not isinstance(self.obj, CronJob)

    @property
    def makes_pods(self) -> bool:
        return isinstance(self.obj, Workload | CronJob | Pod)

    @property
    def is_suspended(self) -> bool:
        return self.spec.suspend or (isinstance(self.obj, CronJob) and self.obj.spec.suspend)

    @property
    def phase(self) -> Phase:
        return self.hook or (Phase.AFTER if isinstance(self.obj, CronJob) else Phase.TOGETHER)

    @property
    def spec(self) -> WorkloadSpec:
        """That of its next run for a CronJob. A pod is its own template."""
        match self.obj:
            case CronJob(spec=spec):
                return spec.job_template.spec
            case Pod(metadata, spec):
                return WorkloadSpec(Template(metadata, spec))
        assert isinstance(self.obj, Workload)
        return self.obj.spec

    @property
    def subject(self) -> Object:
        """What is simulated for it."""
        return next_run(self.obj)

    def with_spec(self, spec: WorkloadSpec) -> "Manifest":
        change, obj = msgspec.structs.replace, self.obj
        if isinstance(obj, CronJob):
            run = change(obj.spec.job_template, spec=spec)
            return replace(self, obj=change(obj, spec=change(obj.spec, job_template=run)))
        return replace(
            self, obj=change(obj, spec=spec.template.spec if isinstance(obj, Pod) else spec)
        )

    def path_of(self, path: Path) -> Path:
        """Turn a path in a workload into the same one in this kind."""
        if path[:1] != ("spec",):
            return path
        if isinstance(self.obj, CronJob):
            return ("spec", "jobTemplate", *path)
        return path[2:] if isinstance(self.obj, Pod) else path


def next_run(obj: Object) -> Object:
    """Return the Job that a CronJob makes next. Anything else stands for itself."""
    if not isinstance(obj, CronJob):
        return obj
    return Job(Meta(f"{obj.name}-next", obj.namespace), obj.spec.job_template.spec)
