"""A best-first search for the cheapest plans that cure the target in simulation.

A plan is simulated. Where it stalls, the blockers of the nearest nodes suggest further edits,
one at a time, until a node would take the pod, and then the longer plan is simulated.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice

from diagnosis.causes.node_ranking import Verdicts
from diagnosis.causes.node_table import short_label
from diagnosis.model.pod import DEFAULT_SCHEDULER, Pod
from diagnosis.remedies import placement_fixes, sizing, workload_fixes
from diagnosis.remedies.budget import Budget
from diagnosis.remedies.edits import Cost, Edit, NodeEdit
from diagnosis.remedies.plan import Plan
from diagnosis.remedies.proposals import edits_for, is_mendable
from diagnosis.remedies.simulate import Outcome, simulate
from diagnosis.scheduling.admission.limit_range import OutOfRange
from diagnosis.scheduling.admission.quota import OverQuota
from diagnosis.scheduling.blockers import Blocker, RepelledBy, Shortfall

_MOST_PLANS = 3
_MOST_EDITS = 6
_NEAREST_GROUPS = 4
# Sends a last resort to the back of the queue.
_LAST = 100


@dataclass(frozen=True)
class _Aim:
    """The nodes that a partial plan is being extended for, and where the last one stalled."""

    stall: Outcome
    like: list[str]
    far: bool
    # A blocker is addressed once on the way to the next simulation.
    addressed: frozenset[str] = frozenset()


@dataclass(order=True)
class _Candidate:
    cost: int
    serial: int
    plan: Plan = field(compare=False)
    aim: _Aim | None = field(compare=False)
    last_resort: bool = field(compare=False)


def _outdoes(found: Plan, plan: Plan) -> bool:
    """Only the smallest sets of edits are worth offering."""
    return found.shape <= plan.shape or len(found.edits) + 1 < len(plan.edits)


class Search:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._queue: list[_Candidate] = []
        self._serial = count()
        self._tried: set[str] = set()
        self._found: list[Plan] = []
        # The best distance of any node at the outset. Nodes beyond it are far.
        self._home: int | None = None

    def cures(self, start: Plan, stall: Outcome) -> Iterator[tuple[Plan, Outcome]]:
        """Yield the plans that cure, cheapest first. Raises Exhausted if the work runs out."""
        self._push(start)
        self._extend(start, stall, last_resort=False)
        alike: Counter[frozenset[str]] = Counter()
        near_cure = recreated = False
        while self._queue and len(self._found) < _MOST_PLANS:
            candidate = heapq.heappop(self._queue)
            plan = candidate.plan
            far = candidate.last_resort or any(edit.far for edit in plan.edits)
            # With a cure on the pod's own nodes, nobody should touch those of another pool.
            if near_cure and (candidate.last_resort or (far and plan.of(NodeEdit))):
                continue
            if any(_outdoes(found, plan) for found in self._found) or (
                recreated and plan.must_recreate
            ):
                continue
            if candidate.aim and self._refine(candidate, candidate.aim):
                continue
            whole = workload_fixes.with_stale_pods_deleted(plan)
            identity = " ".join(
                sorted(edit.title + str(getattr(edit, "nodes", "")) for edit in whole.edits)
            )
            if not whole.edits or identity in self._tried:
                continue
            self._tried.add(identity)
            outcome = simulate(whole, self._budget)
            kinds = frozenset(edit.kind for edit in plan.edits)
            if not outcome.cured:
                self._extend(plan, outcome, candidate.last_resort)
            elif plan.must_recreate:
                # It cannot be verified, so one is enough, and it takes no other's place.
                recreated = True
                yield whole, outcome
            elif alike[kinds] < 2:
                alike[kinds] += 1
                self._found.append(plan)
                near_cure |= not (far or outcome.doubts or plan.cost >= Cost.DOWNTIME)
                yield whole, outcome

    def _push(self, plan: Plan, aim: _Aim | None = None, last_resort: bool = False) -> None:
        if len(plan.edits) <= _MOST_EDITS:
            cost = plan.cost + _LAST * last_resort
            heapq.heappush(
                self._queue, _Candidate(cost, next(self._serial), plan, aim, last_resort)
            )

    def _extend(self, plan: Plan, stall: Outcome, last_resort: bool) -> None:
        """Queue what might get a stalled plan further."""
        pod = stall.stuck and plan.remake(stall.stuck)
        edits: list[Edit] = [
            edit
            for edit in workload_fixes.replace_in_place(plan, stall)
            if stall.faults or not pod or self._fits_without_old_pods(pod, plan, stall)
        ]
        if pod and stall.faults:
            fault = stall.faults[0]
            if isinstance(fault, OutOfRange):
                edits += sizing.to_pass_limit_range(plan, pod, fault)
            elif isinstance(fault, OverQuota):
                edits += sizing.to_pass_quota(plan, pod, fault, stall)
        elif pod and pod.spec.scheduler_name != DEFAULT_SCHEDULER and not pod.refusal:
            edits.append(placement_fixes.use_default_scheduler(plan))
        elif pod:
            self._budget.spend(3 * len(stall.snapshot.nodes))
            for aim in self._aims(Verdicts(pod, stall.snapshot), stall):
                self._push(plan, aim, last_resort)
        for edit in edits:
            self._push(plan.plus(edit), None, last_resort)
        for scale in workload_fixes.scale_down(plan, stall) if plan.edits else ():
            self._push(plan.plus(scale), None, last_resort=True)

    def _fits_without_old_pods(self, pod: Pod, plan: Plan, stall: Outcome) -> bool:
        old = [each.pod.ref for each in stall.members if each.revision != plan.revision]
        emptied = stall.snapshot.updated(delete=old)
        self._budget.spend(len(emptied.nodes))
        return any(map(self._budget.checks(pod, emptied).fits, emptied.nodes.values()))

    def _aims(self, verdicts: Verdicts, stall: Outcome) -> list[_Aim]:
        if self._home is None and verdicts.standings:
            self._home = verdicts.standings[0].foreign
        groups: dict[tuple[int, tuple[str, ...]], list[str]] = defaultdict(list)
        labels: dict[Blocker, str | None] = {}
        for standing in verdicts.standings:
            blockers = verdicts.blockers[standing.name]
            for each in blockers:
                if each not in labels:
                    labels[each] = short_label(each, verdicts.pod) if is_mendable(each) else None
            named = [labels[each] for each in blockers]
            if blockers and None not in named:
                groups[standing.foreign, tuple(filter(None, named))].append(standing.name)
        return [
            _Aim(stall, like, foreign > (self._home or 0))
            for (foreign, _), like in islice(groups.items(), _NEAREST_GROUPS)
        ]

    def _refine(self, candidate: _Candidate, aim: _Aim) -> bool:
        """Queue edits for the next blocker on the aim's node. Return False if none is left."""
        plan, stall = candidate.plan, aim.stall
        assert stall.stuck
        pod, snapshot = plan.remake(stall.stuck), plan.with_node_edits(stall.snapshot)
        like = [snapshot.nodes[name] for name in aim.like]
        own = {member.pod.ref for member in stall.members}
        blockers = [
            finding.blocker
            for finding in self._budget.checks(pod, snapshot).findings(like[0])
            # Its own old pods leave in the rollout, which only a simulation can follow.
            if not (isinstance(finding.blocker, RepelledBy) and finding.blocker.holder in own)
            and short_label(finding.blocker, pod) not in aim.addressed
        ]
        if not blockers:
            return False
        # Far nodes are worth one edit. Anything more is a last resort.
        if aim.far and len(blockers) + len(plan.edits) > 1 and not candidate.last_resort:
            self._push(plan, aim, last_resort=True)
            return True
        # Sizes come last, as they depend on which nodes the other edits open.
        blocker = min(blockers, key=lambda each: isinstance(each, Shortfall))
        further = _Aim(stall, aim.like, aim.far, aim.addressed | {short_label(blocker, pod)})
        for edit in edits_for(blocker, plan, pod, like, stall):
            self._push(plan.plus(replace(edit, far=aim.far)), further, candidate.last_resort)
        return True
