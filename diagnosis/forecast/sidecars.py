"""The containers that a new workload would be given, going by the pods of its namespace."""

from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from diagnosis.model.pod import Container, Template
from diagnosis.model.policy import Namespace
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import Deployment, StatefulSet
from diagnosis.workloads.state import WorkloadState

_MOST_COMPARED = 10
_OFF = ("false", "disabled")


class Sidecars(NamedTuple):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    # Whether a label shows that the whole namespace gets them. Otherwise each may have asked.
    certain: bool = True

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.containers + self.init_containers]

    def added_to(self, template: Template) -> Template:
        """They go last, so that the paths of its own containers stay the same."""
        spec = template.spec
        return replace(
            template,
            spec=replace(
                spec,
                containers=spec.containers + self.containers,
                init_containers=spec.init_containers + self.init_containers,
            ),
        )


def sidecars_for(template: Template, namespace: str, snapshot: Snapshot) -> Sidecars:
    # No injector touches a pod on the host's network.
    if template.spec.host_network or any(v in _OFF for v in _switches(template.metadata.labels)):
        return Sidecars()
    found = snapshot.remember(("sidecars", namespace), lambda: _of_all(namespace, snapshot))
    own = {each.name for each in template.spec.all_containers}
    return found if own.isdisjoint(found.names) else Sidecars()


def _switches(labels: dict[str, str]) -> list[str]:
    return [value for key, value in labels.items() if "inject" in key or key == "istio.io/rev"]


def _of_all(namespace: str, snapshot: Snapshot) -> Sidecars:
    workloads = [*snapshot.all(Deployment, namespace), *snapshot.all(StatefulSet, namespace)]
    found = []
    for workload in islice(sorted(workloads, key=lambda each: each.ref), _MOST_COMPARED):
        state = WorkloadState(snapshot, workload)
        if state.pods and (template := state.template_of(pod := state.pods[-1])):
            stated = {each.name for each in template.spec.all_containers}
            groups = (pod.spec.containers, pod.spec.init_containers)
            containers, init = (tuple(c for c in g if c.name not in stated) for g in groups)
            found.append(Sidecars(containers, init))
    home = snapshot.get(Namespace, "", namespace)
    labelled = any(value not in _OFF for value in _switches(home.labels if home else {}))
    injected = [each for each in found if each.names]
    if not injected or not (labelled or len(injected) == len(found)):
        return Sidecars()
    return min(injected, key=lambda each: len(each.names))._replace(certain=labelled)
