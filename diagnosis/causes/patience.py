"""Waits that are not over although no pod shows them, and waits that are no incident."""

from diagnosis.causes.held import KUEUE
from diagnosis.model.meta import Ref
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import CronJob, Workload
from diagnosis.workloads.adapters import adapter_for
from diagnosis.workloads.owners import pods_of


def waits_by_design(snapshot: Snapshot, subject: Ref) -> bool:
    """Whether its Pending pods are all placeholders, or wait for their turn in a queue."""
    found = snapshot.lookup(subject)
    pending = [pod.spec for pod in pods_of(snapshot, found) if pod.pending] if found else []
    return bool(pending) and all(
        not spec.node_name
        and (spec.priority < 0 or any(g.name.startswith(KUEUE) for g in spec.scheduling_gates))
        for spec in pending
    )


def awaits_next_run(snapshot: Snapshot, subject: Ref) -> bool:
    """Whether it is a CronJob whose last run failed or has gone. The next may well stick again."""
    cron_job = snapshot.lookup(subject)
    if not isinstance(cron_job, CronJob) or cron_job.spec.suspend:
        return False
    return all(
        isinstance(run, Workload) and adapter_for(run.kind).ending(run) == "Failed"
        for run in snapshot.members(subject)[-1:]
    )
