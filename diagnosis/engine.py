"""A snapshot, a target and the time go in; a report comes out."""

from datetime import datetime

from diagnosis.causes.health import health_of
from diagnosis.causes.node_table import node_blockers, node_groups
from diagnosis.causes.not_created import creation_events
from diagnosis.causes.quotes import quotes, scheduler_message
from diagnosis.causes.situation import Options, Situation
from diagnosis.causes.stages import assess
from diagnosis.causes.summary import told
from diagnosis.causes.unchecked import blind_spots, doubts
from diagnosis.model.meta import Ref
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import Workload
from diagnosis.remedies.advice import Advice, advise
from diagnosis.report import Report
from diagnosis.workloads.managers import autoscaler_of
from diagnosis.workloads.pods import subject_of


def diagnose(
    snapshot: Snapshot, target: Ref, now: datetime, options: Options | None = None
) -> Report:
    """Explain a pod or a workload. Raises LookupError if the snapshot holds no such thing."""
    found, subject = snapshot.lookup(target), snapshot.lookup(subject_of(snapshot, target))
    if not isinstance(found, Pod | Workload) or subject is None:
        raise LookupError(f"no {target} in namespace {target.namespace}")
    situation = Situation(snapshot, subject, now, options or Options())
    assessment = assess(situation, found)
    pod, verdicts, stage = assessment.pod, assessment.verdicts, assessment.stage
    stuck = stage not in ("running", "finished")
    summary, causes = told(situation, assessment)
    doubted = doubts(situation, assessment)
    advice = (
        advise(situation, assessment, doubted) if stuck and situation.options.remedies else Advice()
    )
    scarce = causes[0].topic if causes and causes[0].code == "insufficient-resource" else None
    events = situation.events(pod) if pod else creation_events(situation)
    return Report(
        namespace=target.namespace,
        target=str(target),
        pod=pod.name if pod else None,
        stage=stage,
        summary=summary,
        causes=causes,
        nodes=node_blockers(situation, verdicts) if verdicts else {},
        remedies=advice.remedies,
        unchecked=doubted + blind_spots(situation, assessment),
        scheduler_message=scheduler_message(situation, pod) if pod else None,
        subject=subject.ref,
        subject_uid=subject.metadata.uid,
        health=health_of(situation, stage, pod),
        outlook=assessment.outlook,
        changes=list(map(str, situation.changes)) if stuck else [],
        notes=_autoscaler_note(situation) + advice.notes if stuck else [],
        events=quotes(events, pod) if stuck else [],
        groups=node_groups(verdicts, scarce) if verdicts else [],
        manager=situation.manager,
        rollback=advice.rollback,
    )


def _autoscaler_note(situation: Situation) -> list[str]:
    autoscaler = autoscaler_of(situation.snapshot, situation.subject)
    if autoscaler is None:
        return []
    bounds = f"{autoscaler.spec.min_replicas} to {autoscaler.spec.max_replicas}"
    return [
        f"HorizontalPodAutoscaler {autoscaler.name} sets its replicas, now {situation.wanted},"
        f" within {bounds}."
    ]
