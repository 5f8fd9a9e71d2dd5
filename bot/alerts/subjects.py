"""From the object that an alert names to the workload that it is about."""

from collections.abc import Iterator
from itertools import chain

from diagnosis import KINDS, WORKLOAD_KINDS, Ref, Snapshot, adapter_for, subject_of

# A generated name is at most this much of its owner's name and a dash, and then five characters.
_LONGEST_STEM = 58
_SUFFIX = 5


def workload_of(snapshot: Snapshot, ref: Ref) -> Ref | None:
    """Return the top workload, even if the pod that the alert names has since been replaced."""
    found = _only_one(snapshot, ref) if not ref.namespace else _or_its_owner(snapshot, ref)
    return subject_of(snapshot, found) if found else None


def _only_one(snapshot: Snapshot, ref: Ref) -> Ref | None:
    matches = [obj.ref for obj in snapshot.all(KINDS[ref.kind].type) if obj.name == ref.name]
    return matches[0] if len(matches) == 1 else None


def _or_its_owner(snapshot: Snapshot, ref: Ref) -> Ref | None:
    return next(filter(snapshot.lookup, chain([ref], _possible_owners(snapshot, ref))), None)


def _possible_owners(snapshot: Snapshot, ref: Ref) -> Iterator[Ref]:
    """Guess from the name, the likeliest first."""
    adapters = {kind: adapter_for(kind) for kind in WORKLOAD_KINDS}

    def named(kind: str, suffixes: int) -> Ref:
        return Ref(kind, ref.namespace, ref.name.rsplit("-", suffixes)[0])

    if ref.kind != "Pod":
        own_type = KINDS[ref.kind].type
        yield from (
            named(kind, 1)
            for kind, each in adapters.items()
            if each.revision_type is own_type and "-" in ref.name
        )
        return
    by_suffixes = [(n, kind) for kind, each in adapters.items() for n in each.pod_name_suffixes]
    yield from (named(kind, n) for n, kind in sorted(by_suffixes) if ref.name.count("-") >= n)
    if len(ref.name) == _LONGEST_STEM + _SUFFIX:
        # The name had no room for all of its owner's, nor for the dash before its last part.
        for kind, adapter in adapters.items():
            owners = snapshot.all(KINDS[kind].type, ref.namespace) if adapter.creates_pods else ()
            yield from (o.ref for o in owners if o.name.startswith(ref.name[:_LONGEST_STEM]))
        yield from (named(kind, 1) for kind, each in adapters.items() if not each.creates_pods)
