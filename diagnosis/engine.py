"""A snapshot, a target and the time go in; a report comes out."""

from datetime import datetime

from diagnosis.causes.health import health_of
from diagnosis.causes.node_table import node_blockers, node_groups
from diagnosis.causes.not_created import creation_events
from diagnosis.causes.quotes import quotes, scheduler_message
from diagnosis.causes.resources import ResourceCause
from diagnosis.causes.situation import Options, Situation
from diagnosis.causes.stages import assess
from diagnosis.causes.summary import autoscaler_notes, summarize
from diagnosis.causes.unchecked import minor_doubts, serious_doubts
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import Workload
from diagnosis.remedies.advice import Advice, advise
from diagnosis.report import Report
from diagnosis.wording import sentence
from diagnosis.workloads.owners import lineage


def diagnose(
    snapshot: Snapshot, target: Ref, now: datetime, options: Options | None = None
) -> Report:
    """Explain a pod or a workload. Raises LookupError if the snapshot holds no such thing."""
    found = snapshot.lookup(target)
    if not isinstance(found, Pod | Workload):
        raise LookupError(f"no {target} in namespace {target.namespace}")
    subject = lineage(snapshot, found)[0]
    situation = Situation(snapshot, subject, now, options or Options())
    assessment = assess(situation, found)
    pod, verdicts, stuck = assessment.pod, assessment.verdicts, assessment.stuck
    summary, causes = summarize(situation, assessment)
    doubts = serious_doubts(situation, assessment)
    wants_advice = stuck and situation.options.remedies
    advice = advise(situation, assessment, doubts) if wants_advice else Advice()
    first = next(iter(assessment.causes), None)
    scarce = first.resource if isinstance(first, ResourceCause) else None
    events = situation.events(pod) if pod else creation_events(situation)
    return Report(
        namespace=target.namespace,
        target=str(target),
        pod=pod.name if pod else None,
        stage=assessment.stage,
        summary=summary,
        causes=causes,
        nodes=node_blockers(situation, verdicts) if verdicts else {},
        remedies=advice.remedies,
        unchecked=[sentence(each.message) for each in doubts + minor_doubts(situation, assessment)],
        scheduler_message=scheduler_message(situation, pod) if pod else None,
        subject=subject.ref,
        subject_uid=subject.metadata.uid,
        health=health_of(situation, assessment.stage, pod),
        outlook=assessment.outlook,
        changes=list(map(str, situation.changes)) if stuck else [],
        notes=autoscaler_notes(situation) + advice.notes if stuck else [],
        events=quotes(events, pod) if stuck else [],
        groups=node_groups(verdicts, scarce) if verdicts else [],
        manager=situation.manager,
        rollback=advice.rollback,
    )
