"""Evident slips of a unit. A wrong guess ranks first, so each test errs towards silence."""

from diagnosis.causes.situation import Situation
from diagnosis.model.pod import Container, PodSpec
from diagnosis.model.quantity import Quantity, is_countable, quantity, spell
from diagnosis.wording import count

_MEBIBYTE = quantity("1Mi").milli


def tiny_memory(value: Quantity) -> Quantity | None:
    """Return what was meant by `400m`, which is 0.4 bytes, or by a bare `512`."""
    number = value.text.removesuffix("m")
    if value.milli < _MEBIBYTE and number.isdecimal() and 3 < int(number) < 100_000:
        return quantity(f"{number}Mi")
    return None


def huge_request(situation: Situation, container: Container, resource: str) -> Quantity | None:
    """Return what a request a thousand times too large was meant to be."""
    stated = container.resources.limits | container.resources.requests
    value = stated.get(resource)
    if value is None or any(map(is_countable, stated)) or _has_precedent(situation):
        return None
    nodes = situation.snapshot.nodes.values()
    if value.milli <= 4 * max((node.allocatable.get(resource, 0) for node in nodes), default=0):
        return None
    # A job that really is large is large in both.
    cores, memory = (stated[each].milli if each in stated else 0 for each in ("cpu", "memory"))
    if resource == "cpu" and cores >= 50_000 and memory < cores // 1000 * 256 * _MEBIBYTE:
        machine_sized = cores <= 192_000 and not cores % 16_000
        return None if cores % 1000 or machine_sized else quantity(spell("cpu", cores // 1000))
    if resource == "memory" and memory >= 100_000 * _MEBIBYTE and cores < 4000:
        return quantity(value.text.replace("G", "M")) if "G" in value.text else None
    return None


def _has_precedent(situation: Situation) -> bool:
    """Whether a pod like this has run, or an autoscaler has found a node for one."""
    current = [pod for pod in situation.pods if not situation.history.is_old(pod)]
    return any(pod.spec.node_name for pod in current) or any(
        situation.events(pod, "TriggeredScaleUp", "Nominated") for pod in current[:1]
    )


def unit_question(situation: Situation, spec: PodSpec, resource: str) -> str:
    for container in spec.all_containers:
        if meant := huge_request(situation, container, resource):
            cores = f"Without an m, that is {count(meant.milli, 'whole core')}. "
            return f"{cores if resource == 'cpu' else ''}Was {meant} meant?"
    return ""
