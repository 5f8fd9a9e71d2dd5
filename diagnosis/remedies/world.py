"""A copy of the cluster in which pods can be created, deleted and scheduled."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from diagnosis.model.meta import condition
from diagnosis.model.pod import DEFAULT_SCHEDULER, Pod
from diagnosis.model.snapshot import Snapshot, Unknowable
from diagnosis.model.topology import term_matches
from diagnosis.remedies import claims
from diagnosis.remedies.budget import POD_WORK, Budget
from diagnosis.remedies.edits import NodeEdit
from diagnosis.remedies.plan import Plan
from diagnosis.remedies.rivals import Rivals
from diagnosis.scheduling.admission.limit_range import OutOfRange, out_of_range
from diagnosis.scheduling.admission.other import evident_refusals
from diagnosis.scheduling.admission.quota import Ledger, OverQuota

Refusal = OutOfRange | OverQuota | str

_QUEUEING_HINTS_SINCE = (1, 32, 0)


class Order(NamedTuple):
    """One way to settle what the scheduler's scoring and the controllers' timing leave open."""

    number: int

    @property
    def packs(self) -> bool:
        """Whether a node is filled before the next is tried."""
        return self.number % 2 == 1

    @property
    def backwards(self) -> bool:
        return self.number % 4 in (1, 2)

    @property
    def eager(self) -> bool:
        """Whether the scheduler acts between commands and between a controller's steps."""
        return self.number % 3 != 1


@dataclass
class Member:
    """One of the subject's pods."""

    pod: Pod
    revision: str
    ready: bool = False
    # It was refused for a reason whose passing the scheduler does not watch for.
    overlooked: bool = False

    @property
    def node(self) -> str:
        return self.pod.spec.node_name


class World:
    def __init__(self, plan: Plan, order: Order, budget: Budget) -> None:
        situation = plan.situation
        self.plan, self.order, self.budget = plan, order, budget
        history = situation.history
        self.workload = plan.original
        self.revision = history.current.label if history.current else ""
        self.templates = {each.label: each.template for each in history.revisions}
        self.templates[self.revision] = self.workload.spec.template
        self.members = {
            pod.name: Member(pod, found.label if (found := history.of(pod)) else "", pod.ready)
            for pod in situation.pods
            if pod.live
        }
        self._at_first = list(self.members.values())
        self.snapshot = situation.snapshot.updated(
            delete=[p.ref for p in situation.pods if not p.spec.node_name]
        )
        self.ledger = Ledger(situation.namespace, self.snapshot)
        # Why admission refused the last pod of the revision being rolled out.
        self.refused: tuple[Pod, list[Refusal]] | None = None
        self.doubts: dict[str, None] = {}
        # The pods created of the revision that the plan rolls out, and of any.
        self.created = self._made = 0
        self._rivals = Rivals(situation, budget)
        self._terminating: list[Member] = []
        self._cursor = order.number
        for pod in situation.pods:
            if pod.deleting:
                self._remove(pod)

    def doubt(self, reason: str) -> None:
        if reason:
            self.doubts[reason] = None

    def nodes_changed(self, snapshot: Snapshot, names: list[str]) -> None:
        self.budget.spend(len(snapshot.nodes))
        self.snapshot = snapshot
        self._rivals.nodes_edited(snapshot, names)

    def create(self, revision: str, name: str = "", node: str = "") -> bool:
        """Make a pod of a revision, unless admission refuses it."""
        self.budget.spend(POD_WORK)
        template = self.templates[revision]
        name = name or f"{self.workload.name}-new-{self._made}"
        pod, doubt = self.plan.make(template, name, revision, node)
        faults: list[Refusal] = [
            *evident_refusals(pod.spec, pod.namespace, self.snapshot),
            *out_of_range(pod.spec, pod.namespace, self.snapshot),
            *self.ledger.refusals(pod.spec),
        ]
        if revision == self.revision:
            self.refused = (pod, faults) if faults else None
        if faults or _exceeds_its_limits(pod):
            return False
        self.doubt(doubt)
        if pod.spec.resource_claims:
            self.doubt("devices are not allocated in simulation")
            pod = replace(pod, spec=replace(pod.spec, resource_claims=()))
        self._made += 1
        self.created += revision == self.plan.revision
        self.ledger.charge(pod.spec, 1)
        self.snapshot, doubt = claims.create_for(pod, self.workload, self.snapshot)
        self.doubt(doubt)
        # An old pod may be first to a node that an edit opens, at any moment of the rollout.
        contested = self._overlaps and bool(self.plan.of(NodeEdit))
        raced = contested and self._is_repelled_one_way(pod, self._at_first)
        self.members[pod.name] = Member(pod, revision, overlooked=raced)
        if pod.spec.node_name:
            self.doubt("its nodeName bypasses the scheduler")
            self._bind(self.members[pod.name], pod.spec.node_name)
        return True

    def delete(self, member: Member) -> None:
        pod, situation = self.members.pop(member.pod.name).pod, self.plan.situation
        if member.node and self.order.eager and self._overlaps:
            self.budget.spend(POD_WORK)
            dying = replace(pod, metadata=replace(pod.metadata, deletion_timestamp=situation.now))
            self.snapshot = self.snapshot.updated([dying])
            self._terminating.append(member)
        else:
            self._remove(pod)

    def finish_terminations(self) -> bool:
        """Let the terminating pods go, and return whether there were any."""
        gone, self._terminating = self._terminating, []
        for member in gone:
            self._remove(member.pod)
        return bool(gone)

    def _remove(self, pod: Pod) -> None:
        self.ledger.charge(pod.spec, -1)
        node = self.snapshot.nodes.get(pod.spec.node_name)
        if node is None:
            return
        ready = condition(node.node.status.conditions, "Ready")
        if not ready or ready.status != "Unknown":
            self.budget.spend(POD_WORK)
            self.snapshot = self.snapshot.updated(delete=[pod.ref])
            self._rivals.room_opened(node.name)
        elif self.plan.situation.history.current and not self._overlaps:
            # It goes on holding what it holds, and this controller waits for it.
            self.doubt(f"{pod.name} cannot terminate while {node.name} is unreachable")

    @property
    def _overlaps(self) -> bool:
        """Only a rolling Deployment replaces a pod while it is still terminating."""
        return self.workload.kind == "Deployment" and self.plan.situation.rolling

    def victims(self, members: list[Member]) -> list[Member]:
        """Order pods as a ReplicaSet gives them up, settling its ties against the rollout."""
        crowd = Counter(each.node for each in self.members.values())
        sample = next((m for m in self.members.values() if m.revision == self.revision), None)
        useful = set(self._allowed_for(sample)) if sample else set()
        by_name = sorted(members, key=lambda each: each.node, reverse=self.order.backwards)
        turn = self.order.number // 2 % max(len(by_name), 1)
        return sorted(
            by_name[turn:] + by_name[:turn],
            key=lambda each: (bool(each.node), each.ready, -crowd[each.node], each.node in useful),
        )

    def schedule(self) -> bool:
        """Place every waiting pod that fits, and return whether any of the subject's did."""
        self.snapshot = self._rivals.schedule(self.snapshot)
        placed, hopeless = False, set()
        waiting = [each for each in self.members.values() if not each.node]
        for member in reversed(waiting) if self.order.backwards else waiting:
            spec = member.pod.spec
            # Pods of one revision differ only in their claims and in the node they are for.
            likeness = (member.revision, spec.pinned_to, *member.pod.claims())
            if (
                likeness in hopeless
                or spec.scheduling_gates
                or spec.scheduler_name != DEFAULT_SCHEDULER
            ):
                continue
            if node := self._choose(member):
                if member.overlooked:
                    self.doubt(
                        "the scheduler may take 5 minutes to notice that an old pod has gone"
                    )
                self._bind(member, node)
                placed = True
            else:
                hopeless.add(likeness)
                placed_now = [m for m in (*self.members.values(), *self._terminating) if m.node]
                member.overlooked |= self._is_repelled_one_way(member.pod, placed_now)
        return placed

    def _is_repelled_one_way(self, pod: Pod, by: list[Member]) -> bool:
        """A deletion wakes only a pod whose own anti-affinity matched (kubernetes#134393)."""

        def repels(owner: Pod, other: Pod) -> bool:
            terms = owner.spec.affinity.pod_anti_affinity.required
            return any(term_matches(term, owner, other, self.snapshot) for term in terms)

        if self.snapshot.version < _QUEUEING_HINTS_SINCE:
            return False
        others = {each.revision: each.pod for each in by}
        try:
            return any(repels(old, pod) and not repels(pod, old) for old in others.values())
        except Unknowable:
            return True

    def _allowed_for(self, member: Member) -> list[str]:
        spec = member.pod.spec
        if spec.pinned_to:
            return [spec.pinned_to] if spec.pinned_to in self.snapshot.nodes else []
        names = self.snapshot.open_to(spec)
        return names[::-1] if self.order.backwards else names

    def _choose(self, member: Member) -> str | None:
        names = self._allowed_for(member)
        checks = self.budget.checks(member.pod, self.snapshot)
        for step in range(len(names)):
            position = (self._cursor + step) % len(names)
            self.budget.spend(1)
            if checks.fits(self.snapshot.nodes[names[position]]):
                for name, why in checks.unchecked.items():
                    self.doubt(f"{name} was not evaluated: {why}")
                self._cursor = position + (not self.order.packs)
                return names[position]
        return None

    def _bind(self, member: Member, node: str) -> None:
        self.budget.spend(POD_WORK)
        member.pod, member.ready = member.pod.on(node), True
        snapshot, doubt = claims.bind_for(member.pod, self.snapshot)
        self.snapshot = snapshot.updated([member.pod])
        self.doubt(doubt)


def _exceeds_its_limits(pod: Pod) -> bool:
    return any(
        name in container.resources.limits and value.milli > container.resources.limits[name].milli
        for container in pod.spec.all_containers
        for name, value in container.resources.requests.items()
    )
