"""The orders in which things can happen. A real cluster picks one by chance and by timing.

Only a sample of them is tried, so another may still fail.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import cycle, islice
from sys import maxsize
from typing import NamedTuple

from diagnosis.model.meta import Ref
from diagnosis.workloads.state import WorkloadState

UNTIL_REST = maxsize

# Twelve cover every combination of the first three choices in `_numbered`.
_MOST_ORDERS = 12
# One that spreads pods and one that packs them.
_FEWEST_ORDERS = 2
# Orders times pods times nodes. Large workloads get fewer orders.
_WORK = 20_000
# Someone may run the next command much later, immediately, or while a controller is part way:
# in one round pods get nodes, and in the next their controller acts on that.
_PAUSES = (UNTIL_REST, 0, 1, 2)


class Score(Enum):
    """Which of several nodes that fit a pod gets it."""

    # These two are near to what kube-scheduler prefers.
    EMPTIEST = auto()
    FEWEST_OF_ITS_OWN = auto()
    FULLEST = auto()
    ANY = auto()

    @property
    def follows_preferences(self) -> bool:
        return self in (Score.EMPTIEST, Score.FEWEST_OF_ITS_OWN)


class Order(NamedTuple):
    # Which node the scheduler tries first, and which of several equal pods is deleted first.
    offset: int = 0
    # Whether a node is filled before the next is tried.
    packs: bool = False
    # Whether nodes and waiting pods are taken last to first.
    backwards: bool = False
    # Whether the scheduler acts between a controller's steps, and before a deleted pod is gone.
    eager: bool = True
    # How many rounds the controllers and the scheduler get between two commands.
    pause: int = UNTIL_REST
    # The workload and revision whose waiting pods win the first room that opens. After that, and
    # with None, the pods of the workloads that are not followed go first.
    first: tuple[Ref, str] | None = None
    # Without one, a pod takes the next node that fits.
    score: Score | None = None
    # With one, chance decides who acts next, which pod is next, and every tie.
    seed: int | None = None
    # Whether a controller whose pod was refused retries only when all else is at rest. Its real
    # backoff can last for minutes, so another's whole rollout may pass it by.
    backs_off: bool = False


def _numbered(number: int) -> Order:
    packs, eager = number % 2 == 1, number % 3 != 1
    pause = UNTIL_REST if eager else 0
    return Order(number, packs, number % 4 in (1, 2), eager, pause, backs_off=number % 5 == 1)


def many_orders() -> Iterator[Order]:
    """Yield orders without end: the likeliest, its opposite, and then ever more by chance."""
    yield Order(score=Score.FEWEST_OF_ITS_OWN)
    yield _numbered(1)
    yield Order(score=Score.EMPTIEST, backwards=True)
    for seed, score in enumerate(cycle(Score)):
        yield Order(seed, eager=seed % 3 != 2, score=score, seed=seed, backs_off=seed % 5 < 2)


def other_orders(
    workloads: Sequence[WorkloadState], *, commands: int, pods: int, created: int
) -> list[Order]:
    """List the orders to try after the default one, which wanted and created these many pods."""
    nodes = max((len(workload.snapshot.nodes) for workload in workloads), default=0)
    waiting = max((len(workload.snapshot.waiting) for workload in workloads), default=0)
    most = min(max(_WORK // max(max(pods, waiting) * nodes, 1), _FEWEST_ORDERS), _MOST_ORDERS)
    existing = [pod for workload in workloads for pod in workload.pods]
    if pods == 1 and len(existing) <= 1 and not any(pod.spec.node_name for pod in existing):
        # One pod alone has no choice of node that matters, unless it is replaced.
        numbered = _FEWEST_ORDERS if created else 1
    else:
        numbered = most
    orders = [*map(_numbered, range(numbered)), *islice(_races(workloads, commands), most)]
    return list(dict.fromkeys(orders))[1:]


def _races(workloads: Sequence[WorkloadState], commands: int) -> Iterator[Order]:
    """Let each group of waiting pods be first, with each pause between the commands."""
    groups = dict.fromkeys(
        (workload.ref, revision.label if (revision := workload.history.of(pod)) else "")
        for workload in workloads
        for pod in workload.pods
        if pod.live and not pod.spec.node_name
    )
    if commands > 1:
        for pause in _PAUSES:
            yield from (Order(pause=pause, first=first) for first in (*groups, None))
    elif len(groups) > 1:
        yield from (Order(first=first) for first in groups)
