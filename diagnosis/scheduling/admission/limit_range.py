"""LimitRanges: the bounds that a pod's containers must keep to."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from diagnosis.model.pod import PodSpec
from diagnosis.model.policy import Limit, LimitRange
from diagnosis.model.quantity import Amounts
from diagnosis.model.requests import limits_of, requests_of
from diagnosis.model.snapshot import Snapshot

Side = Literal["requests", "limits"]


class OutOfRange(NamedTuple):
    limit_range: str
    # "default": the request is above the limit that this LimitRange filled in.
    rule: Literal["min", "max", "maxLimitRequestRatio", "default"]
    bound: int
    # Empty for a bound on the whole pod.
    container: str
    side: Side
    resource: str
    actual: int | None
    # For a ratio, what the limit is compared with.
    request: int = 0


def limits_in(namespace: str, snapshot: Snapshot) -> list[tuple[str, Limit]]:
    ranges = sorted(snapshot.all(LimitRange, namespace), key=lambda each: each.name)
    return [(each.name, limit) for each in ranges for limit in each.spec.limits or ()]


def out_of_range(spec: PodSpec, namespace: str, snapshot: Snapshot) -> Iterator[OutOfRange]:
    """Check a spec that already has its defaults."""
    for name, limit in limits_in(namespace, snapshot):
        if limit.type == "Pod":
            yield from _check(name, limit, "", requests_of(spec), limits_of(spec))
        for container in spec.all_containers if limit.type == "Container" else ():
            requests, limits = (
                {resource: value.milli for resource, value in stated.items()}
                for stated in (container.resources.requests, container.resources.limits)
            )
            yield from _check(name, limit, container.name, requests, limits)


def _check(
    name: str, limit: Limit, container: str, requests: Amounts, limits: Amounts
) -> Iterator[OutOfRange]:
    sides: tuple[tuple[Side, Amounts], ...] = (("limits", limits), ("requests", requests))
    for side, stated in sides:
        for resource, bound in limit.max.items():
            actual = stated.get(resource)
            if side == "limits" if actual is None else actual > bound.milli:
                yield OutOfRange(name, "max", bound.milli, container, side, resource, actual)
        for resource, bound in limit.min.items():
            actual = stated.get(resource)
            if side == "requests" if actual is None else actual < bound.milli:
                yield OutOfRange(name, "min", bound.milli, container, side, resource, actual)
    for resource, ratio in limit.max_limit_request_ratio.items():
        request, actual = requests.get(resource), limits.get(resource)
        if not request or not actual or actual * 1000 > request * ratio.milli:
            rule: Literal["maxLimitRequestRatio"] = "maxLimitRequestRatio"
            yield OutOfRange(
                name, rule, ratio.milli, container, "limits", resource, actual, request or 0
            )
    for resource, default in limit.default.items():
        actual = requests.get(resource, 0)
        above_max = resource in limit.max and actual > limit.max[resource].milli
        if limits.get(resource) == default.milli < actual and not above_max:
            yield OutOfRange(
                name, "default", default.milli, container, "requests", resource, actual
            )
