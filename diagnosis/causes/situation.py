"""What is known about the subject of one diagnosis. Every later step reads from it."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from diagnosis.model.event import Event
from diagnosis.model.meta import Object, Ref
from diagnosis.model.pod import Pod, Template
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.workload import Deployment, Workload
from diagnosis.scheduling.admission.factory import PodFactory
from diagnosis.wording import count, listing
from diagnosis.workloads.changes import Change, changes
from diagnosis.workloads.managers import manager_of
from diagnosis.workloads.pods import pods_of, wanted
from diagnosis.workloads.revisions import History, Revision

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True)
class Options:
    # Whether a namespace's objects may be named. Those of the others are only counted.
    visible: Callable[[str], bool] = lambda namespace: True
    # What commands must name in order to reach this cluster, if it is not the reader's default.
    context: str | None = None
    kubeconfig: str | None = None
    # Without remedies a diagnosis is cheap enough for lists and polling.
    remedies: bool = True


class Situation:
    def __init__(
        self, snapshot: Snapshot, subject: Object, now: datetime, options: Options
    ) -> None:
        self.snapshot, self.subject, self.now, self.options = snapshot, subject, now, options
        self.namespace = subject.namespace
        self.workload = subject if isinstance(subject, Workload) else None
        self.pods = pods_of(snapshot, subject)
        self.wanted = wanted(subject)
        self.history = History(snapshot, subject, self.pods)
        self.manager = manager_of(snapshot, subject)

    def template_of(self, pod: Pod) -> Template | None:
        """Return the template that a pod was made from, where that is known."""
        if revision := self.history.of(pod):
            return revision.template
        # Of the workloads without revisions, only a Job cannot have changed its template since.
        return self.workload.spec.template if self.workload and self.subject.kind == "Job" else None

    @cached_property
    def factory(self) -> PodFactory:
        assert self.workload
        made = ((pod, self.template_of(pod)) for pod in reversed(self.pods))
        witness = next(((pod, template) for pod, template in made if template), None)
        return PodFactory(self.workload, self.snapshot, witness)

    @cached_property
    def last_good(self) -> Revision | None:
        return next(iter(self.history.earlier()), None)

    @cached_property
    def changes(self) -> list[Change]:
        """How the current revision differs from the last one that ran."""
        if not self.last_good or not self.history.current:
            return []
        return changes(self.last_good.template, self.history.current.template)

    @property
    def rolling(self) -> bool:
        """Whether it replaces its pods a few at a time."""
        if not self.workload or not self.history.current:
            return False
        spec = self.workload.spec
        strategy = spec.strategy if isinstance(self.workload, Deployment) else spec.update_strategy
        return strategy.type == "RollingUpdate"

    def age(self, since: datetime | None) -> timedelta:
        return self.now - since if since else timedelta(0)

    def events(self, about: Object, *reasons: str) -> list[Event]:
        """List an object's events, newest first: those with these reasons, or all telling ones."""
        found = [
            event
            for event in self.snapshot.all(Event, about.namespace)
            if event.is_about(about) and event.message and (not reasons or event.reason in reasons)
        ]
        return sorted(found, key=lambda e: (self.age(e.last_seen or self.now), e.name))

    def name_pods(self, refs: Iterable[Ref], most: int = 3) -> str:
        """Name pods for the reader, and only count those that the reader may not see."""
        distinct = list(dict.fromkeys(refs))
        shown = [
            ref.name if ref.namespace == self.namespace else f"{ref.namespace}/{ref.name}"
            for ref in distinct
            if self.may_name(ref.namespace)
        ]
        hidden = len(distinct) - len(shown)
        if not shown:
            return (
                "a pod in another namespace"
                if hidden == 1
                else f"{hidden} pods in other namespaces"
            )
        named = f"{'pod' if len(shown) == 1 else 'pods'} {listing(shown, most)}"
        return f"{named}, and {count(hidden, 'pod')} in other namespaces" if hidden else named

    def may_name(self, namespace: str) -> bool:
        return namespace == self.namespace or self.options.visible(namespace)

    def kubectl(self, *words: str, namespaced: bool = True) -> str:
        """Render one line for bash, in which whatever the cluster called a thing stays one word."""
        line = ["kubectl", *words, *(("-n", self.namespace) if namespaced else ())]
        line += ["--context", self.options.context] if self.options.context else []
        line += ["--kubeconfig", self.options.kubeconfig] if self.options.kubeconfig else []
        return " ".join(map(_shell_word, line))


def _shell_word(word: str) -> str:
    if not _CONTROL.search(word):
        return shlex.quote(word)
    escaped = word.replace("\\", "\\\\").replace("'", "\\'")
    return "$'" + _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", escaped) + "'"
