"""Which pods a workload has, how many it wants, and which workloads are stuck."""

from math import ceil

from diagnosis.model.kinds import KINDS, WORKLOAD_KINDS
from diagnosis.model.meta import Object, Ref, condition
from diagnosis.model.pod import Pod
from diagnosis.model.selectors import LabelSelector
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import (
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    RollingUpdate,
    StatefulSet,
    Workload,
)


def subject_of(snapshot: Snapshot, ref: Ref) -> Ref:
    """Return the workload at the top of an object's owners, or else the object itself."""
    obj = snapshot.lookup(ref)
    # At most pod to ReplicaSet to Deployment, which also ends a cycle of owners.
    for _ in range(2):
        if obj and (owner := _owner(snapshot, obj)):
            obj = owner
    return obj.ref if obj else ref


def _owner(snapshot: Snapshot, obj: Object) -> Workload | None:
    named = obj.controller
    if named is None:
        return None
    owner = snapshot.lookup(Ref(named.kind, obj.namespace, named.name))
    if owner is None and named.kind == "ReplicaSet" and "ReplicaSet" in snapshot.unread:
        # Dumps often leave the ReplicaSets out. Each is named after its Deployment.
        name = named.name.removesuffix(f"-{obj.labels.get('pod-template-hash')}")
        return snapshot.get(Deployment, obj.namespace, name) if name != named.name else None
    return owner if isinstance(owner, Workload) and obj.is_controlled_by(owner) else None


def pods_of(snapshot: Snapshot, workload: Object) -> list[Pod]:
    """List a workload's unfinished pods, oldest first. A pod is its own only pod."""
    if not isinstance(workload, Workload):
        return [workload] if isinstance(workload, Pod) else []
    namespace = workload.namespace
    candidates = snapshot.bound(namespace, workload.spec.selector or LabelSelector())
    candidates += [pod for pod in snapshot.waiting if pod.metadata.namespace == namespace]
    owned = [
        pod
        for pod in candidates
        if pod.is_controlled_by(workload) or subject_of(snapshot, pod.ref) == workload.ref
    ]
    return sorted(owned, key=lambda pod: (pod.created, pod.name))


def replica_sets(snapshot: Snapshot, deployment: Workload) -> list[ReplicaSet]:
    """List a Deployment's ReplicaSets, oldest first."""
    nearby = snapshot.all(ReplicaSet, deployment.namespace)
    owned = [each for each in nearby if each.is_controlled_by(deployment)]
    return sorted(owned, key=lambda each: (each.created, each.name))


def job_ending(job: Workload) -> str:
    """Return "Complete", "Failed", or nothing while the Job goes on."""
    for ending in ("Complete", "Failed"):
        if (found := condition(job.status.conditions, ending)) and found.status == "True":
            return ending
    return ""


def wanted(subject: Object) -> int:
    if not isinstance(subject, Workload):
        return 1
    spec, status = subject.spec, subject.status
    if isinstance(subject, DaemonSet):
        return status.desired_number_scheduled
    if not isinstance(subject, Job):
        return spec.replicas
    if job_ending(subject):
        return 0
    if spec.completions is None:
        return 0 if status.succeeded else spec.parallelism
    return max(0, min(spec.parallelism, spec.completions - status.succeeded))


def uncreated(snapshot: Snapshot, workload: Workload, pods: list[Pod]) -> int:
    """Count the pods that should exist by now and do not, a rollout's surge included."""
    live = [pod for pod in pods if pod.live]
    lacking = wanted(workload) - len(live)
    if isinstance(workload, Deployment):
        failure = condition(workload.status.conditions, "ReplicaFailure")
        if failure and failure.status == "True":
            asked = sum(each.spec.replicas for each in replica_sets(snapshot, workload))
            lacking = max(lacking, asked - len(live))
    return max(lacking, 0)


def waits_for_readiness(workload: Workload, pods: list[Pod]) -> Pod | None:
    """Return the pod that an ordered StatefulSet waits for before it creates the next."""
    if isinstance(workload, StatefulSet) and workload.spec.pod_management_policy != "Parallel":
        return next((pod for pod in pods if not pod.ready), None)
    return None


def rollout_limits(workload: Workload, replicas: int) -> tuple[int, int]:
    """Return a rolling update's maxSurge and maxUnavailable, in pods."""
    is_deployment = isinstance(workload, Deployment)
    strategy = workload.spec.strategy if is_deployment else workload.spec.update_strategy
    stated = strategy.rolling_update or RollingUpdate()

    def pods(value: int | str | None, default: int | str) -> float:
        text = str(default if value is None else value)
        number = int(text.rstrip("%")) if text.rstrip("%").isdecimal() else 0
        return number * replicas / 100 if text.endswith("%") else number

    surge = ceil(pods(stated.max_surge, "25%" if is_deployment else 0))
    down = pods(stated.max_unavailable, "25%" if is_deployment else 1)
    unavailable = int(down) if is_deployment else ceil(down)
    return surge, min(unavailable if surge or unavailable else 1, replicas)


def stuck_subjects(snapshot: Snapshot) -> list[Ref]:
    """List the workloads and bare pods that have a Pending pod, or lack one that they want."""
    stuck = {subject_of(snapshot, pod.ref) for pod in snapshot.all(Pod) if pod.pending}
    for kind in () if "Pod" in snapshot.unread else WORKLOAD_KINDS:
        for workload in snapshot.all(KINDS[kind].type):
            assert isinstance(workload, Workload)
            if workload.ref in stuck or workload.deleting or workload.spec.suspend:
                continue
            if not wanted(workload) or subject_of(snapshot, workload.ref) != workload.ref:
                continue
            pods = pods_of(snapshot, workload)
            if uncreated(snapshot, workload, pods) and not waits_for_readiness(workload, pods):
                stuck.add(workload.ref)
    return sorted(stuck, key=lambda ref: (ref.namespace, ref.name, ref.kind))
