"""Lets replicas share the parts in which they are equal, which is most of a pod."""

from sys import intern

from msgspec.structs import force_setattr

from diagnosis import Pod

# More than a large cluster has workloads. It bounds memory as images change.
_MOST_EXAMPLES = 4096


class PodDeduplicator:
    def __init__(self) -> None:
        self._examples: dict[tuple[str, ...], Pod] = {}

    def shrink(self, pod: Pod) -> None:
        """Swap a newly decoded pod's fields for the equal ones of the last pod like it."""
        if len(self._examples) > _MOST_EXAMPLES:
            self._examples.clear()
        key = (pod.namespace, *(container.image for container in pod.spec.containers))
        example, self._examples[key] = self._examples.get(key), pod
        # Conditions are seldom equal as a whole, since a kubelet gives each its own time.
        for condition in pod.status.conditions:
            force_setattr(condition, "type", intern(condition.type))
            force_setattr(condition, "status", intern(condition.status))
        if example is None:
            return
        for name in Pod.__struct_fields__:
            ours, theirs = getattr(pod, name), getattr(example, name)
            for field in ours.__struct_fields__:
                if (value := getattr(theirs, field)) == getattr(ours, field):
                    force_setattr(ours, field, value)
