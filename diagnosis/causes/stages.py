"""Finds how far a target has got, and why it has got no further."""

from dataclasses import dataclass, field
from typing import Literal

from diagnosis.causes import held
from diagnosis.causes.claims import describe_claim, why_unbound
from diagnosis.causes.explanation import Explanation
from diagnosis.causes.labels import unmet_selector
from diagnosis.causes.mounts import waits_for_own_old_pod
from diagnosis.causes.node_ranking import Verdicts
from diagnosis.causes.not_created import explain_not_created
from diagnosis.causes.not_started import START_PATIENCE, explain_not_started
from diagnosis.causes.outlook import STAYS, Outlook, outlook_for
from diagnosis.causes.quotes import scheduler_message
from diagnosis.causes.ranking import ranked_causes
from diagnosis.causes.situation import Situation
from diagnosis.model.meta import Object
from diagnosis.model.pod import DEFAULT_SCHEDULER, Pod
from diagnosis.model.storage import PersistentVolumeClaim
from diagnosis.model.workload import Job, Workload
from diagnosis.scheduling.blockers import DeviceProblem
from diagnosis.wording import count, listing, quoted
from diagnosis.workloads.changes import describe_volume
from diagnosis.workloads.pods import job_ending, pods_of, uncreated, waits_for_readiness, wanted

Stage = Literal[
    "not-created", "held", "unschedulable", "schedulable", "not-started", "running", "finished"
]

# Of a workload's many Pending pods, this many are looked through for one that is really stuck.
_MOST_EXAMINED = 20
_JUST_BEGUN = Outlook(True, "Nothing is wrong so far.")


@dataclass(frozen=True)
class Assessment:
    stage: Stage
    pod: Pod | None = None
    causes: list[Explanation] = field(default_factory=list)
    # What to say where there is no cause.
    remark: str = ""
    outlook: Outlook | None = None
    verdicts: Verdicts | None = None
    # Where the scheduler and our reckoning may differ. Nothing is verified while there is any.
    doubts: list[str] = field(default_factory=list)


def assess(situation: Situation, target: Object) -> Assessment:
    if isinstance(target, Pod):
        return _assess_pod(situation, target)
    assert isinstance(target, Workload)
    pods = situation.pods if target is situation.subject else pods_of(situation.snapshot, target)
    starting = None
    for pod in [pod for pod in pods if pod.pending][:_MOST_EXAMINED]:
        assessment = _assess_pod(situation, pod)
        if assessment.causes or assessment.outlook is not _JUST_BEGUN:
            return assessment
        starting = starting or assessment
    return starting or _assess_workload(situation, target, pods)


def _assess_workload(situation: Situation, workload: Workload, pods: list[Pod]) -> Assessment:
    if isinstance(workload, Job) and (ending := job_ending(workload)):
        return Assessment("finished", remark=f"The Job is {ending}, and nothing of it is Pending.")
    if workload.spec.suspend:
        queue = workload.labels.get("kueue.x-k8s.io/queue-name")
        by = f" Kueue resumes it when queue {queue} has quota." if queue else ""
        return Assessment("not-created", remark=f"The Job is suspended, so it creates no pods.{by}")
    if not wanted(workload) and not pods:
        why = (
            "No node suits its selector and tolerations"
            if workload.kind == "DaemonSet"
            else "It wants no pods"
        )
        blind = workload.kind != "DaemonSet" or "Node" in situation.snapshot.unread
        unmet = "" if blind else unmet_selector(workload.spec.template.spec, situation.snapshot)
        return Assessment("finished", remark=f"{why}, so none is Pending.{unmet}")
    if not uncreated(situation.snapshot, workload, pods):
        return Assessment("running", remark="No pod is Pending.")
    if "Pod" in situation.snapshot.unread and not pods:
        return Assessment(
            "not-created", remark="Its pods could not be read, so they may well exist."
        )
    if awaited := waits_for_readiness(workload, pods):
        remark = (
            f"No pod is Pending. The next is created once {awaited.name} is"
            f" {'gone' if awaited.deleting else 'Ready'}."
        )
        return Assessment("running", remark=remark)
    if causes := explain_not_created(situation, workload):
        return Assessment("not-created", causes=causes, outlook=STAYS)
    if workload.spec.paused:
        return Assessment("not-created", remark="The Deployment is paused.", outlook=STAYS)
    remark = "It lacks pods, and neither an event nor a quota or LimitRange says why."
    young = situation.age(workload.metadata.creation_timestamp) < held.SCHEDULER_PATIENCE
    catching_up = workload.status.observed_generation < workload.metadata.generation
    if young or any(pod.deleting for pod in pods):
        return Assessment(
            "not-created", remark="Its controller has yet to create its pods.", outlook=_JUST_BEGUN
        )
    behind = " Its controller has not yet seen its latest change." if catching_up else ""
    return Assessment("not-created", remark=remark + behind)


def _assess_pod(situation: Situation, pod: Pod) -> Assessment:
    node, status = pod.spec.node_name, pod.status
    if pod.finished:
        why = (
            f" ({status.reason}: {quoted(status.message)})"
            if status.reason and status.message
            else ""
        )
        return Assessment("finished", pod, remark=f"It is not Pending: it has {status.phase}{why}.")
    if status.phase != "Pending":
        unready = "" if pod.ready else ", though it is not Ready"
        return Assessment(
            "running", pod, remark=f"It is not Pending: it is {status.phase} on {node}{unready}."
        )
    if pod.deleting:
        return Assessment("finished", pod, remark="It is being deleted, and will not be started.")
    return _assess_placed(situation, pod) if node else _assess_unplaced(situation, pod)


def _assess_placed(situation: Situation, pod: Pod) -> Assessment:
    if causes := explain_not_started(situation, pod):
        deadlocked = causes[0].code == "volume-mount" and waits_for_own_old_pod(situation, pod)
        return Assessment("not-started", pod, causes, outlook=STAYS if deadlocked else None)
    node = pod.spec.node_name
    if situation.age(pod.bound_at) < START_PATIENCE:
        return Assessment(
            "not-started", pod, remark=f"It is starting on {node}.", outlook=_JUST_BEGUN
        )
    needs = [
        describe_volume(v)
        for v in pod.spec.volumes
        if v.config_map or v.secret or v.persistent_volume_claim
    ]
    mounts = f" It mounts {listing(needs)}: check those first." if needs else ""
    doubt = (
        "Why it has not started: no status or event says, and ConfigMaps and Secrets are never"
        " read."
    )
    return Assessment(
        "not-started",
        pod,
        remark=f"It has not started on {node}, and nothing on record says why.{mounts}",
        doubts=[doubt],
    )


def _assess_unplaced(situation: Situation, pod: Pod) -> Assessment:
    verdicts = Verdicts(pod, situation.snapshot)
    doubts = [f"{name} was not evaluated: {why}." for name, why in verdicts.unchecked.items()]
    words = scheduler_message(situation, pod)
    custom = pod.spec.scheduler_name != DEFAULT_SCHEDULER
    blind = "Node" in situation.snapshot.unread and not verdicts.findings
    blocking = [] if verdicts.fitting or blind else ranked_causes(situation, verdicts)
    if holding := _holding(situation, verdicts, looked_at=bool(pod.refusal or words)):
        rest = [cause for cause in blocking if cause.code not in {each.code for each in holding}]
        outlook = STAYS if holding[0].code == "no-scheduler" else None
        return Assessment("held", pod, holding + rest, "", outlook, verdicts, doubts)
    if custom:
        doubts.append(
            f"Scheduler {pod.spec.scheduler_name} may have other rules than kube-scheduler's, which"
            " were applied."
        )
    if blocking:
        return Assessment(
            "unschedulable",
            pod,
            blocking,
            "",
            outlook_for(situation, verdicts, blocking[0]),
            verdicts,
            doubts,
        )
    said = f"The scheduler says {quoted(words, 400)}." if words else ""
    if blind:
        remark = f"The nodes could not be read, so the cause is unknown. {said}".strip()
        return Assessment(
            "unschedulable" if words else "held", pod, [], remark, None, verdicts, doubts
        )
    fits = (
        f"By our reckoning it fits on {count(len(verdicts.fitting), 'node')}"
        f" ({listing(verdicts.fitting, 2)})"
    )
    if waiting := _provisioning(situation, pod):
        return Assessment("schedulable", pod, waiting, "", None, verdicts, doubts)
    if not words:
        if situation.age(pod.metadata.creation_timestamp) < held.SCHEDULER_PATIENCE:
            return Assessment(
                "held",
                pod,
                [],
                f"{fits}, and it is only seconds old.",
                _JUST_BEGUN,
                verdicts,
                doubts,
            )
        return Assessment(
            "held", pod, [held.explain_no_scheduler(situation, pod)], "", None, verdicts, doubts
        )
    doubt = (
        f"{fits}, yet the scheduler refused it. That may be stale, or come from a rule or profile"
        f" that we cannot see. It says: {words}"
    )
    if doubts or "Pod" in situation.snapshot.unread:
        remark = f"The cause is unknown: no rule that could be checked blocks it. {said}"
        return Assessment("unschedulable", pod, [], remark, None, verdicts, [*doubts, doubt])
    outlook = Outlook(None, "If that is stale, the scheduler will place it within 5 minutes.")
    return Assessment("schedulable", pod, [], f"{fits} now. {said}", outlook, verdicts, [doubt])


def _holding(situation: Situation, verdicts: Verdicts, *, looked_at: bool) -> list[Explanation]:
    pod, found = verdicts.pod, []
    if pod.spec.scheduling_gates:
        found.append(held.explain_gates(situation, pod))
    blockers = next(iter(verdicts.blockers.values()), ())
    if problems := [b for b in blockers if isinstance(b, DeviceProblem) and held.holds_back(b)]:
        found.append(held.explain_device_problems(situation, pod, problems))
    if not (
        found
        or looked_at
        or pod.spec.scheduler_name == DEFAULT_SCHEDULER
        or _provisioning(situation, pod)
    ):
        found.append(held.explain_no_scheduler(situation, pod))
    return found


def _provisioning(situation: Situation, pod: Pod) -> list[Explanation]:
    """The scheduler has chosen a node, and binds the pod only once its volume has been made."""
    for use in pod.claims():
        claim = situation.snapshot.get(PersistentVolumeClaim, pod.namespace, use.name)
        if claim and not claim.bound and (node := claim.metadata.annotations.selected_node):
            lead = f"The scheduler has chosen node {node}. {why_unbound(situation, claim)}"
            step = describe_claim(
                situation, claim.name, "If it stays unbound, look at the provisioner's pod."
            )
            return [Explanation("pvc-unbound", claim.name, lead, step=step)]
    return []
