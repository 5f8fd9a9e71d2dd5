"""The other refusals that the objects alone can show."""

from collections.abc import Iterator

from diagnosis.model.pod import PodSpec
from diagnosis.model.policy import Namespace, PriorityClass, RuntimeClass
from diagnosis.model.snapshot import Snapshot
from diagnosis.wording import listing


def evident_refusals(spec: PodSpec, namespace: str, snapshot: Snapshot) -> Iterator[str]:
    for kind, name in (
        (PriorityClass, spec.priority_class_name),
        (RuntimeClass, spec.runtime_class_name),
    ):
        if name and kind.__name__ not in snapshot.unread and not snapshot.get(kind, "", name):
            yield f"its {kind.__name__} {name} does not exist"
    found = snapshot.get(Namespace, "", namespace)
    level = found and found.labels.get("pod-security.kubernetes.io/enforce")
    if level not in ("baseline", "restricted"):
        return
    uses = {
        "hostPath volumes": any(volume.host_path for volume in spec.volumes),
        "hostNetwork": spec.host_network,
        "hostPort": any(port.host_port for c in spec.all_containers for port in c.ports),
    }
    if forbidden := listing(what for what, used in uses.items() if used):
        yield f"its namespace enforces the PodSecurity level {level}, which forbids {forbidden}"
