"""Searches one node's devices for all of a pod's claims at once, with backtracking."""

from collections.abc import Iterator, Sequence
from itertools import groupby, permutations
from typing import NamedTuple

from diagnosis.model.devices import DeviceChoice, DeviceClass, DeviceSelector, ResourceClaim
from diagnosis.model.doubts import Doubt, Unknowable
from diagnosis.model.node import NodeState
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import AllocationError, DevicesLacking
from diagnosis.scheduling.devices.supply import (
    Offer,
    Pool,
    counts_whole_pools,
    pools_on,
    taken_devices,
)

MOST_IN_A_CLAIM = 32
# The scheduler gives up after 10 s. This keeps a report quick.
_MOST_STEPS = 20_000
# Every order of this many slices is tried, where the order matters.
_MOST_ORDERED = 4


class SearchTooLong(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "its devices can be combined in too many ways"


class DependsOnOrder(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "a selector or a pool has an error, which the scheduler meets only in some tries"


class SharingNotCounted(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "whypending does not count shared or partitioned devices, or distinctAttribute"


class Want(NamedTuple):
    """One way to meet one request."""

    claim: ResourceClaim
    request: str
    choice: DeviceChoice
    class_selectors: tuple[DeviceSelector, ...]

    @property
    def selectors(self) -> tuple[DeviceSelector, ...]:
        return self.class_selectors + self.choice.selectors

    @property
    def matched_attributes(self) -> list[str]:
        """The attributes in which its devices must equal others. Empty for a newer constraint."""
        return [attribute for _, attribute in self.constraints]

    @property
    def constraints(self) -> list[tuple[int, str]]:
        names = {self.request, f"{self.request}/{self.choice.name}"}
        return [
            (number, each.match_attribute)
            for number, each in enumerate(self.claim.spec.devices.constraints)
            if not each.requests or names.intersection(each.requests)
        ]

    def tolerates(self, offer: Offer) -> bool:
        taints = (taint for taint in offer.device.taints if taint.blocks)
        return all(any(each.tolerates(t) for each in self.choice.tolerations) for t in taints)


class Pick(NamedTuple):
    want: Want
    offer: Offer


class _Abort(Exception):
    def __init__(self, error: AllocationError) -> None:
        self.error = error


def wants_of(claims: Sequence[ResourceClaim], snapshot: Snapshot) -> list[list[Want]]:
    """List each request's choices."""

    def class_selectors(choice: DeviceChoice) -> tuple[DeviceSelector, ...]:
        found = snapshot.get(DeviceClass, "", choice.device_class_name)
        return found.spec.selectors if found else ()

    return [
        [Want(claim, request.name, each, class_selectors(each)) for each in request.choices]
        for claim in claims
        for request in claim.spec.devices.requests
    ]


def usable_pools(node: NodeState, snapshot: Snapshot) -> list[Pool]:
    pools = pools_on(node, snapshot)
    if counts_whole_pools(snapshot):
        return [pool for pool in pools if pool.complete and not pool.duplicate]
    return pools


def allocate(
    claims: Sequence[ResourceClaim], node: NodeState, snapshot: Snapshot
) -> tuple[Pick, ...] | DevicesLacking | AllocationError:
    """Raises Unknowable."""
    search = _Search(wants_of(claims, snapshot), node, snapshot)
    try:
        search.check_requests()
    except _Abort as abort:
        return abort.error
    found = search.in_every_order()
    if found is None:
        return search.shortage()
    if isinstance(found, tuple) and not all(map(_is_counted, found)):
        raise Unknowable(SharingNotCounted())
    return found


def _is_counted(pick: Pick) -> bool:
    """The search takes no account of these, so only its failure is certain."""
    device, want = pick.offer.device, pick.want
    shared = device.consumes_counters or device.allow_multiple_allocations or want.choice.capacity
    return not shared and all(want.matched_attributes)


class _Search:
    def __init__(self, requests: list[list[Want]], node: NodeState, snapshot: Snapshot) -> None:
        self._requests, self._taken = requests, taken_devices(snapshot)
        self._pools, self._every_pool = usable_pools(node, snapshot), pools_on(node, snapshot)
        self._slices = [(pool, offers) for pool in self._pools for offers in pool.slices]
        self._offers = [offer for _, offers in self._slices for offer in offers]
        self._order: list[tuple[Pool, Offer]] = []
        self._steps = 0
        # Whether an error can be met, so that no part of the search may be skipped.
        self._faulty = False

    def check_requests(self) -> None:
        """Raise the errors that come before any search."""
        for _, requests in groupby(self._requests, key=lambda wants: id(wants[0].claim)):
            least = 0
            for wants in requests:
                claim = wants[0].claim.name
                for pool in self._every_pool if any(w.choice.wants_all for w in wants) else ():
                    if pool.duplicate:
                        raise _Abort(AllocationError(claim, "duplicate", pool.name))
                    if not pool.complete:
                        raise _Abort(AllocationError(claim, "updating", pool.name))
                least += min(map(self._number, wants))
            if least > MOST_IN_A_CLAIM:
                raise _Abort(AllocationError(claim, "too-many", str(least)))

    def in_every_order(self) -> tuple[Pick, ...] | AllocationError | None:
        """The scheduler visits slices in no fixed order, and stops at the first error."""
        wants = [want for each in self._requests for want in each]
        self._faulty = any(pool.duplicate for pool in self._pools) or any(
            (exclusion := offer.excluded_by(want.selectors)) and exclusion.missing_key
            for want in wants
            for offer in self._offers
            if self._is_free(want, offer)
        )
        if not self._faulty:
            return self._run(self._slices)
        if len(self._slices) > _MOST_ORDERED:
            raise Unknowable(DependsOnOrder())
        first, *others = map(self._run, permutations(self._slices))
        if any(type(each) is not type(first) for each in others):
            raise Unknowable(DependsOnOrder())
        return first

    def shortage(self) -> DevicesLacking:
        """Name the first request that cannot be met even alone. Without one, they conflict."""
        for wants in self._requests:
            if not any(map(self._has_enough, wants)):
                possible = any(len(self._matching(w)) >= max(self._number(w), 1) for w in wants)
                return DevicesLacking(wants[0].claim.name, wants[0].request, possible)
        return DevicesLacking(self._requests[0][0].claim.name, "", True)

    def _run(
        self, slices: Sequence[tuple[Pool, list[Offer]]]
    ) -> tuple[Pick, ...] | AllocationError | None:
        self._order = [(pool, offer) for pool, offers in slices for offer in offers]
        try:
            return next(self._complete(0, ()), None)
        except _Abort as abort:
            return abort.error

    def _complete(self, position: int, picks: tuple[Pick, ...]) -> Iterator[tuple[Pick, ...]]:
        if position == len(self._requests):
            yield picks
            return
        if self._is_hopeless(position):
            return
        for want in self._requests[position]:
            number, in_claim = self._number(want), sum(p.want.claim is want.claim for p in picks)
            if number and in_claim + number <= MOST_IN_A_CLAIM:
                meet = self._take_all if want.choice.wants_all else self._take
                for more in meet(want, picks):
                    yield from self._complete(position + 1, more)

    def _is_hopeless(self, position: int) -> bool:
        """Spare the search where a later request has too few devices, whatever is picked now."""
        rest = self._requests[position:]
        may_fail = any(w.choice.wants_all and w.constraints for wants in rest for w in wants)
        if position or self._faulty or may_fail:
            return False
        return not all(any(map(self._has_enough, wants)) for wants in rest)

    def _take(
        self, want: Want, picks: tuple[Pick, ...], start: int = 0, done: int = 0
    ) -> Iterator[tuple[Pick, ...]]:
        if done == want.choice.count:
            yield picks
            return
        for index, (pool, offer) in enumerate(self._order[start:], start):
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise Unknowable(SearchTooLong())
            if pool.duplicate:
                raise _Abort(AllocationError(want.claim.name, "duplicate", pool.name))
            if (
                self._is_free(want, offer, picks)
                and _selects(want, offer)
                and want.tolerates(offer)
                and not _broken_constraint(want, offer, picks)
            ):
                yield from self._take(want, (*picks, Pick(want, offer)), index + 1, done + 1)

    def _take_all(self, want: Want, picks: tuple[Pick, ...]) -> Iterator[tuple[Pick, ...]]:
        for offer in self._matching(want):
            if not (self._is_free(want, offer, picks) and want.tolerates(offer)):
                return
            if attribute := _broken_constraint(want, offer, picks):
                raise _Abort(AllocationError(want.claim.name, "constraint", attribute))
            picks = (*picks, Pick(want, offer))
        yield picks

    def _number(self, want: Want) -> int:
        if want.choice.wants_all:
            return sum(_selects(want, offer) for offer in self._offers)
        return want.choice.count

    def _matching(self, want: Want) -> list[Offer]:
        return [offer for offer in self._offers if not offer.excluded_by(want.selectors)]

    def _has_enough(self, want: Want) -> bool:
        free = sum(self._is_free(want, o) and want.tolerates(o) for o in self._matching(want))
        return free >= max(self._number(want), 1)

    def _is_free(self, want: Want, offer: Offer, picks: Sequence[Pick] = ()) -> bool:
        if offer.device.allow_multiple_allocations:
            return True
        picked = [pick.want for pick in picks if pick.offer.id == offer.id]
        if want.choice.admin_access:
            return all(each.claim is not want.claim for each in picked)
        return not picked and offer.id not in self._taken


def _selects(want: Want, offer: Offer) -> bool:
    exclusion = offer.excluded_by(want.selectors)
    if exclusion and exclusion.missing_key:
        key, expression = exclusion.missing_key, exclusion.expression
        raise _Abort(AllocationError(want.claim.name, "no-key", key, expression, offer.id))
    return exclusion is None


def _broken_constraint(want: Want, offer: Offer, picks: Sequence[Pick]) -> str:
    """Name an attribute that the device lacks, or in which it differs from those picked before."""
    for constraint in want.constraints:
        if attribute := constraint[1]:
            bound = (p for p in picks if p.want.claim is want.claim)
            others = (p.offer for p in bound if constraint in p.want.constraints)
            value = offer.attribute(attribute)
            if value is None or next(others, offer).attribute(attribute) != value:
                return attribute
    return ""
