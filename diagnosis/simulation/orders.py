"""The orders in which things can happen. A real cluster picks one by chance and by timing."""

from collections.abc import Iterator, Sequence
from sys import maxsize
from typing import NamedTuple

from diagnosis.workloads.state import WorkloadState

UNTIL_REST = maxsize

# Twelve cover every combination of the three choices in `_numbered`.
_MOST_ORDERS = 12
# One that spreads pods and one that packs them.
_FEWEST_ORDERS = 2
# Orders times pods times nodes. Large workloads get fewer orders.
_WORK = 20_000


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


def _numbered(number: int) -> Order:
    eager = number % 3 != 1
    return Order(number, number % 2 == 1, number % 4 in (1, 2), eager, UNTIL_REST if eager else 0)


def other_orders(workloads: Sequence[WorkloadState], pods: int, created: int) -> Iterator[Order]:
    """Yield the orders to try after the default one, in which these many pods were involved."""
    existing = [pod for workload in workloads for pod in workload.pods]
    if pods == 1 and len(existing) <= 1 and not any(pod.spec.node_name for pod in existing):
        # One pod alone has no choice that matters, unless it is replaced.
        most = _FEWEST_ORDERS if created else 1
    else:
        size = max(pods * len(workloads[0].snapshot.nodes), 1) if workloads else _WORK
        most = min(max(_WORK // size, _FEWEST_ORDERS), _MOST_ORDERS)
    return map(_numbered, range(1, most))
