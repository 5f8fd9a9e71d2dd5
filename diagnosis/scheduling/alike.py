"""Which waiting pods the scheduler cannot tell apart."""

from msgspec.structs import replace

from diagnosis.model.meta import Meta
from diagnosis.model.pod import Container, Pod, Volume
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.devices.claims import needs_devices

_NO_VOLUME = Volume()


def stand_in(pod: Pod, snapshot: Snapshot) -> Pod:
    """Return the pod without what no filter reads. Pods that are alike get equal stand-ins.

    Whatever is shared among such pods is worked out from the stand-in, so it cannot hold anything
    that belongs to one of them. A field of the spec that is not named here is kept.
    """
    spec = pod.spec
    # These are tied to its name.
    if (
        pod.status.nominated_node_name
        or needs_devices(pod, snapshot)
        or any(volume.ephemeral for volume in spec.volumes)
    ):
        return pod
    affinity, labels = spec.affinity, pod.labels
    has_terms = affinity.pod_affinity.required or affinity.pod_anti_affinity.required
    if not (has_terms or spec.topology_spread_constraints):
        labels = {key: labels[key] for key in sorted(snapshot.repelled_keys.intersection(labels))}
    bare = replace(
        spec,
        affinity=affinity.with_blank_preferences(),
        containers=tuple(map(_bare, spec.containers)),
        init_containers=tuple(map(_bare, spec.init_containers)),
        volumes=tuple(filter(_may_block, spec.volumes)),
        image_pull_secrets=(),
        service_account_name="",
        security_context=None,
        active_deadline_seconds=None,
    )
    return Pod(Meta(namespace=pod.namespace, labels=labels), bare)


def _bare(container: Container) -> Container:
    return replace(container, name="", image="", env=(), env_from=(), security_context=None)


def _may_block(volume: Volume) -> bool:
    rest = replace(volume, name="", config_map=None, secret=None, host_path=None, empty_dir=None)
    return rest != _NO_VOLUME
