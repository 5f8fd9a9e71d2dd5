"""From the object that an alert names to the workload that it is about."""

from diagnosis import KINDS, Ref, Snapshot, subject_of

# A generated name is at most this much of its owner's name and a dash, and then five characters.
_LONGEST_STEM = 58
_SUFFIX = 5
_OWNERS = {"Pod": ("ReplicaSet", "StatefulSet", "DaemonSet", "Job"), "ReplicaSet": ()}


def workload_of(snapshot: Snapshot, ref: Ref) -> Ref | None:
    """Return the top workload, even if the pod that the alert names has since been replaced."""
    found = _only_one(snapshot, ref) if not ref.namespace else _or_its_owner(snapshot, ref)
    return subject_of(snapshot, found) if found else None


def _only_one(snapshot: Snapshot, ref: Ref) -> Ref | None:
    matches = [obj.ref for obj in snapshot.all(KINDS[ref.kind].type) if obj.name == ref.name]
    return matches[0] if len(matches) == 1 else None


def _or_its_owner(snapshot: Snapshot, ref: Ref) -> Ref | None:
    if snapshot.lookup(ref):
        return ref
    if ref.kind not in _OWNERS:
        return None
    stem = ref.name.rpartition("-")[0]
    guesses = [Ref(kind, ref.namespace, stem) for kind in _OWNERS[ref.kind]]
    if ref.kind == "Pod":
        # An indexed Job's pod, or one whose ReplicaSet has gone too, has two suffixes.
        guesses.append(Ref("Job", ref.namespace, stem.rpartition("-")[0]))
        stem = stem.rpartition("-")[0]
        if len(ref.name) == _LONGEST_STEM + _SUFFIX:
            guesses += _cut_short(snapshot, ref)
    guesses.append(Ref("Deployment", ref.namespace, stem))
    return next((guess for guess in guesses if snapshot.lookup(guess)), None)


def _cut_short(snapshot: Snapshot, pod: Ref) -> list[Ref]:
    """List the owners of a pod whose generated name had no room for all of its owner's."""
    owners = (
        owner.ref
        for kind in _OWNERS["Pod"]
        for owner in snapshot.all(KINDS[kind].type, pod.namespace)
        if owner.name.startswith(pod.name[:_LONGEST_STEM])
    )
    return [*owners, Ref("Deployment", pod.namespace, pod.name.rpartition("-")[0])]
