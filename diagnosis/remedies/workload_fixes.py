"""Edits to how many pods a workload has, and to how it replaces them."""

from collections.abc import Iterator

from diagnosis.causes.placing.holders import recent_growth, surge
from diagnosis.remedies.plan import Candidate, Cost, Plan
from diagnosis.simulation.edits import DeletePods, Scale, SetRollingUpdate
from diagnosis.simulation.outcome import WorkloadOutcome
from diagnosis.wording import agree, count, listing
from diagnosis.workloads.managers import autoscaler_of


def replace_in_place(plan: Plan, stall: WorkloadOutcome) -> Iterator[Candidate]:
    situation, edited = plan.situation, plan.edited
    # An old pod holds room only if it has a node, but quota even without.
    old = any((r.node or stall.faults) and r.revision != edited.revision for r in stall.replicas)
    if not (old and situation.rolling and situation.adapter.can_surge) or plan.of(SetRollingUpdate):
        return
    surge, unavailable, _ = situation.adapter.rollout_limits(edited.workload, stall.wanted)
    # Pods that are Pending already count as unavailable, so one more must be allowed.
    serving = sum(r.ready or bool(stall.faults and not r.node) for r in stall.replicas)
    down = max(unavailable, min(stall.wanted - serving, stall.wanted - 1) + 1)
    if down == unavailable and not surge:
        return
    outage = down >= stall.wanted
    # Stopping every replica is no answer to a fault that lies elsewhere.
    serves = any(pod.ready for pod in situation.pods)
    if outage and serves and stall.wanted > 1 and not plan.own_fault:
        return
    # Nor is starting a rollout in which pods stop while their controller backs off from a quota.
    is_under_way = any(map(situation.history.is_old, situation.pods))
    if serves and stall.faults and not (is_under_way or plan.own_fault):
        return
    share = f"{down} of {stall.wanted} pods {agree(down, 'is', 'are')} down at a time"
    share = "its only pod is down for a while" if stall.wanted == 1 else share
    risk = f"In this rollout and later ones, {share}."
    # It backs off after each refusal, and a freed quota does not wake it.
    risk += " The controller may take some minutes to try again." if stall.faults else ""
    yield Candidate(
        SetRollingUpdate(situation.ref, {"maxSurge": 0, "maxUnavailable": down}),
        topic="",
        cost=Cost.DOWNTIME if outage or down > max(unavailable, 1) else Cost.IN_PLACE,
        title=f"Let the rollout replace pods in place (maxSurge 0, maxUnavailable {down})",
        risk=f"{risk} Nothing serves until the new pod is ready." if outage else risk,
        tradeoff=outage and not plan.own_fault,
        stops_all=outage and serves,
    )


def scale_down(plan: Plan, stall: WorkloadOutcome) -> Iterator[Candidate]:
    situation, placed = plan.situation, len(stall.placed)
    adapter = situation.adapter
    if situation.rollout:
        return
    # While old pods hold room, what is placed says nothing of how many new ones would fit.
    mid_rollout = any(map(situation.history.is_old, situation.pods)) or any(
        replica.revision != plan.edited.revision for replica in stall.placed
    )
    if not adapter.scalable or plan.of(Scale) or mid_rollout or not 0 < placed < stall.wanted:
        return
    # With fewer replicas, that rollout would stop them all.
    if any(each.settings.get("maxUnavailable", 0) >= placed for each in plan.of(SetRollingUpdate)):
        return
    risk = f"You lose {stall.wanted - placed} of the {stall.wanted} replicas that it should have."
    stopped = adapter.stopped_by_scaling(situation.workload, [each.pod for each in stall.placed])
    names = listing(pod.name for pod in stopped)
    risk += f" It stops {names}." if stopped else " No running pod is stopped."
    if adapter.stateful:
        risk += " If its members form a quorum, check that the rest can keep it."
    if autoscaler := autoscaler_of(situation.snapshot, situation.subject):
        bounds = autoscaler.spec
        floor = (
            f" and its minReplicas of {bounds.min_replicas}" if bounds.min_replicas > placed else ""
        )
        risk += (
            f" HorizontalPodAutoscaler {autoscaler.name} owns the replicas, so this lowers its"
            f" maxReplicas of {bounds.max_replicas}{floor} to {placed}. Put that back later."
        )
    title = f"Scale to the {count(placed, 'replica')} that {agree(placed, 'fits', 'fit')}"
    slip = surge(situation)
    grew = slip or (recent_growth(situation, stall.stuck, situation.ref) if stall.stuck else None)
    undoes = plan.own_fault and not autoscaler and grew and grew.how == "scaled" and grew.earlier
    edit = Scale(situation.ref, placed, autoscaler.name if autoscaler else "")
    tradeoff = not undoes or undoes > placed
    cost = Cost.UNDO if slip and not tradeoff else Cost.SCALE_DOWN
    yield Candidate(edit, "", cost, title, risk, tradeoff=tradeoff)


def with_stale_pods_deleted(plan: Plan) -> Plan:
    """Add the deletion of the stuck pods that the controller would never replace by itself."""
    situation, edited = plan.situation, plan.edited
    adapter, workload = situation.adapter, edited.workload
    if adapter.fixed_template or adapter.replaces_stuck_pods(workload):
        return plan
    # Without revisions, a pod is known to be stale only if this plan changes the template.
    if not (adapter.revision_type or edited.edits_template):
        return plan
    pending = {pod.name: situation.history.of(pod) for pod in situation.pods if pod.pending}
    stale = {name: r for name, r in pending.items() if r is None or r.label != edited.revision}
    if not stale:
        return plan
    names, number = listing(stale), len(stale)
    title = (
        f"Delete the stuck {agree(number, 'pod', 'pods')} {names}, so that the current template is"
        " used"
    )
    risk = f"{names} never started, so deleting {agree(number, 'it', 'them')} stops nothing."
    risk += " Its claims are kept." if workload.spec.volume_claim_templates else ""
    plan = plan.plus(
        Candidate(DeletePods(situation.ref, tuple(stale)), "", Cost.STALE_POD, title, risk)
    )
    if not any(r and adapter.needs_partition(workload, r.label) for r in stale.values()):
        return plan
    partition = SetRollingUpdate(situation.ref, {"partition": 0})
    return plan.plus(Candidate(partition, "partition", Cost.STALE_POD, "Set partition to 0", ""))
