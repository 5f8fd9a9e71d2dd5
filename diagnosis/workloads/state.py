"""A workload as one snapshot has it."""

from functools import cached_property

from diagnosis.model.meta import Object
from diagnosis.model.pod import Pod, Template
from diagnosis.model.snapshot import Snapshot
from diagnosis.workloads.adapters import adapter_for
from diagnosis.workloads.changes import Change, changes
from diagnosis.workloads.owners import pods_of
from diagnosis.workloads.revisions import History, Revision


class WorkloadState:
    """A workload, or a bare pod, with its pods and its revisions."""

    def __init__(self, snapshot: Snapshot, subject: Object) -> None:
        self.snapshot, self.subject = snapshot, subject
        self.ref, self.namespace = subject.ref, subject.namespace
        self.adapter = adapter_for(subject.kind)
        self.workload = self.adapter.as_workload(subject)
        self.bare_pod = subject if isinstance(subject, Pod) else None
        self.pods = pods_of(snapshot, subject)
        self.wanted = self.adapter.wanted(self.workload)
        self.history = History(snapshot, self.workload, self.adapter, self.pods)

    @property
    def missing(self) -> int:
        """How many of the pods that it wants do not exist."""
        return self.adapter.missing(self.workload, self.pods, self.snapshot)

    @property
    def rolling(self) -> bool:
        """Whether it replaces its pods a few at a time."""
        strategy = self.adapter.strategy(self.workload)
        return bool(self.history.current and strategy and strategy.type == "RollingUpdate")

    @property
    def recreates(self) -> bool:
        """Whether it stops all its old pods before it creates a new one."""
        strategy = self.adapter.strategy(self.workload)
        return bool(strategy and strategy.type == "Recreate")

    @cached_property
    def last_good(self) -> Revision | None:
        return next(iter(self.history.earlier()), None)

    @cached_property
    def changes(self) -> list[Change]:
        """How the current revision differs from the last one that ran."""
        if not self.last_good or not self.history.current:
            return []
        return changes(self.last_good.template, self.history.current.template)

    def template_of(self, pod: Pod) -> Template | None:
        """Return the template that a pod was made from, where that is known."""
        if revision := self.history.of(pod):
            return revision.template
        unchanged = self.adapter.fixed_template and not self.bare_pod
        return self.workload.spec.template if unchanged else None
