"""Edits to how many pods a workload has, and to how it replaces them."""

from collections.abc import Iterator

from diagnosis.model.workload import DaemonSet, Deployment, ReplicaSet, StatefulSet
from diagnosis.remedies.edits import Cost, DeletePods, Scale, SetRollingUpdate
from diagnosis.remedies.plan import Plan
from diagnosis.remedies.simulate import Outcome
from diagnosis.wording import agree, count, listing
from diagnosis.workloads.managers import autoscaler_of
from diagnosis.workloads.pods import rollout_limits


def replace_in_place(plan: Plan, stall: Outcome) -> Iterator[SetRollingUpdate]:
    workload = plan.workload
    # An old pod holds room only if it has a node, but quota even without.
    old = any((m.node or stall.faults) and m.revision != plan.revision for m in stall.members)
    if not old or not plan.situation.rolling or not isinstance(workload, Deployment | DaemonSet):
        return
    if plan.of(SetRollingUpdate):
        return
    surge, unavailable = rollout_limits(workload, stall.wanted)
    # Pods that are Pending already count as unavailable, so one more must be allowed.
    serving = sum(m.ready or bool(stall.faults and not m.node) for m in stall.members)
    down = max(unavailable, min(stall.wanted - serving, stall.wanted - 1) + 1)
    if down == unavailable and not surge:
        return
    field = "strategy" if isinstance(workload, Deployment) else "updateStrategy"
    outage = down >= stall.wanted
    risk = (
        f"In this rollout and later ones, {down} of {count(stall.wanted, 'pod')}"
        f" {agree(down, 'is', 'are')} down at a time."
    )
    yield SetRollingUpdate(
        topic="",
        cost=Cost.DOWNTIME if outage or down > max(unavailable, 1) else Cost.IN_PLACE,
        title=f"Let the rollout replace pods in place (maxSurge 0, maxUnavailable {down})",
        risk=f"{risk} Nothing serves until the new pod is ready." if outage else risk,
        strategy=field,
        settings={"maxSurge": 0, "maxUnavailable": down},
    )


def scale_down(plan: Plan, stall: Outcome) -> Iterator[Scale]:
    placed = sum(bool(member.node) for member in stall.members)
    # While old pods hold room, what is placed says nothing of how many new ones would fit.
    mid_rollout = any(map(plan.situation.history.is_old, plan.situation.pods)) or any(
        member.node and member.revision != plan.revision for member in stall.members
    )
    scalable = isinstance(plan.workload, Deployment | StatefulSet | ReplicaSet)
    if not scalable or plan.of(Scale) or mid_rollout or not 0 < placed < stall.wanted:
        return
    risk = (
        f"It gives up {stall.wanted - placed} of the {stall.wanted} replicas that were asked for."
    )
    # A StatefulSet gives up its highest ordinals, whichever are Pending.
    first = plan.workload.spec.ordinals.start
    kept = {f"{plan.workload.name}-{first + ordinal}" for ordinal in range(placed)}
    stopped = [m.pod.name for m in stall.members if m.node and m.pod.name not in kept]
    if not isinstance(plan.workload, StatefulSet):
        risk += " No running pod is stopped."
    else:
        risk += f" It stops {listing(stopped)}." if stopped else " No running pod is stopped."
        risk += " If its members form a quorum, check that the rest can keep it."
    if autoscaler := autoscaler_of(plan.situation.snapshot, plan.situation.subject):
        floor = ", and its minReplicas too" if autoscaler.spec.min_replicas > placed else ""
        risk += (
            f" HorizontalPodAutoscaler {autoscaler.name} owns the replicas and will revert this:"
            f" lower its maxReplicas to {placed}{floor}."
        )
    title = f"Scale to the {count(placed, 'replica')} that {agree(placed, 'fits', 'fit')}"
    yield Scale(topic="", cost=Cost.SCALE_DOWN, title=title, risk=risk, replicas=placed)


def with_stale_pods_deleted(plan: Plan) -> Plan:
    """Add the deletion of the stuck pods that the controller would never replace by itself."""
    workload, history = plan.workload, plan.situation.history
    spec = workload.spec
    ordered = isinstance(workload, StatefulSet) and spec.pod_management_policy != "Parallel"
    on_delete = (
        isinstance(workload, StatefulSet | DaemonSet) and spec.update_strategy.type == "OnDelete"
    )
    if not (ordered or on_delete or (isinstance(workload, ReplicaSet) and plan.edits_template)):
        return plan
    stale = tuple(
        pod.name
        for pod in plan.situation.pods
        if pod.pending and ((made := history.of(pod)) is None or made.label != plan.revision)
    )
    if not stale:
        return plan
    kept = " Its claims are kept." if spec.volume_claim_templates else ""
    plan = plan.plus(
        DeletePods(
            topic="",
            cost=Cost.STALE_POD,
            pods=stale,
            title=(
                f"Delete the stuck {agree(len(stale), 'pod', 'pods')} {listing(stale)}, so that the"
                " template is used"
            ),
            risk=(
                f"{listing(stale)} never started, so deleting {agree(len(stale), 'it', 'them')}"
                f" stops nothing.{kept}"
            ),
        )
    )
    status = workload.status
    unstated = ordered and not on_delete and spec.update_strategy.rolling_update is None
    pending_current = any(
        (made := history.of(p)) and made.label == status.current_revision
        for p in plan.situation.pods
        if p.name in stale
    )
    if not (unstated and pending_current):
        return plan
    # Without a stated partition, the controller may make the pod again from the old revision.
    return plan.plus(
        SetRollingUpdate(
            topic="partition",
            cost=Cost.STALE_POD,
            title="Set partition to 0",
            risk="",
            strategy="updateStrategy",
            settings={"partition": 0},
        )
    )
