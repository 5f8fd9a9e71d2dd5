"""What keeps a plan that cured in simulation from being called verified."""

from diagnosis.causes.not_created import standing_refusals
from diagnosis.causes.stages import Assessment
from diagnosis.remedies.edits import NodeEdit, Scale
from diagnosis.remedies.plan import Plan
from diagnosis.remedies.simulate import Outcome
from diagnosis.workloads.changes import changes
from diagnosis.workloads.managers import autoscaler_of

CANNOT_SIMULATE_START = "whether a pod starts cannot be simulated"


def unproved(plan: Plan, assessment: Assessment, outcome: Outcome, doubts: list[str]) -> list[str]:
    situation = plan.situation
    snapshot, subject = situation.snapshot, situation.subject
    gaps = doubts + outcome.doubts
    if assessment.stage == "not-started":
        gaps.insert(0, CANNOT_SIMULATE_START)
    if outcome.created:
        gaps += [
            f"{kind} objects were not read"
            for kind in ("LimitRange", "ResourceQuota")
            if kind in snapshot.unread
        ]
        gaps += [
            f"{ref.kind} {ref.name} could not be decoded"
            for ref, _ in snapshot.skipped
            if ref.kind in ("LimitRange", "ResourceQuota") and ref.namespace == situation.namespace
        ]
        # A refusal without a topic is one that was only quoted, not worked out.
        if any(not cause.topic for cause in standing_refusals(situation)):
            gaps.append("admission may refuse the new pods too")
    more_to_come = len(situation.pods) < situation.wanted
    if subject.kind == "StatefulSet" and more_to_come and plan.of(NodeEdit) and plan.edits_template:
        gaps.append("between the commands, it may create its next pods from the old template")
    autoscaler = autoscaler_of(snapshot, subject)
    if autoscaler and any(edit.replicas < autoscaler.spec.min_replicas for edit in plan.of(Scale)):
        gaps.append(f"HorizontalPodAutoscaler {autoscaler.name} would scale it up again at once")
    current = situation.history.current
    if current and changes(current.template, plan.original.spec.template):
        gaps.append("its controller has not yet acted on its latest change")
    if subject.controller and subject.kind == "ReplicaSet" and plan.ops:
        gaps.append(
            f"{subject.controller.kind} {subject.controller.name} would put it back at once"
        )
    return gaps
