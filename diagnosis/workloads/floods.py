"""Pods that no workload owns and that are of one kind, as the builds of a CI system are."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.workloads.adapters import adapter_for_owner

# Two such pods may be alike by chance.
_FEWEST = 3
_END_OF_STEM = re.compile(r"[-.\d]")

Flood = tuple[str, ...]


def flood_of(snapshot: Snapshot, pod: Pod) -> Flood | None:
    """Return what it shares with the others, if there are enough of them."""
    kind = _kind_of(pod)
    return kind if kind and kind in _floods(snapshot, pod.namespace) else None


def in_floods(snapshot: Snapshot, pods: Iterable[Pod]) -> Iterator[list[Pod]]:
    """Yield those of these pods that are of one flood, where they are several."""
    for alike in _by_kind(pods).values():
        # Usually they prove it by themselves, which spares a look at every pod.
        if alike[1:] and (_are_enough(alike) or flood_of(snapshot, alike[0])):
            yield alike


def _kind_of(pod: Pod) -> Flood | None:
    """Builds differ in their images, labels and sizes, so those are left out."""
    owner = pod.controller
    if owner and (owner.kind == "Node" or adapter_for_owner(owner)):
        return None
    stem = _END_OF_STEM.split(pod.name, 1)[0]
    first = pod.spec.containers[0].name if pod.spec.containers else ""
    return pod.namespace, owner.kind if owner else "", stem, "" if first == pod.name else first


def _are_enough(alike: Iterable[Pod]) -> bool:
    # Some systems give each pod an owner of its own. Pods that share one are a workload already.
    members = set()
    for pod in (each for each in alike if each.live):
        members.add((pod.controller or pod).name)
        if len(members) == _FEWEST:
            return True
    return False


def _floods(snapshot: Snapshot, namespace: str) -> set[Flood]:
    def find() -> set[Flood]:
        by_kind = _by_kind(snapshot.all(Pod, namespace))
        return {kind for kind, alike in by_kind.items() if _are_enough(alike)}

    return snapshot.remember(("floods", namespace), find)


def _by_kind(pods: Iterable[Pod]) -> dict[Flood, list[Pod]]:
    found = defaultdict(list)
    for pod in pods:
        if kind := _kind_of(pod):
            found[kind].append(pod)
    return found
