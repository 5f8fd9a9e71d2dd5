"""Evident slips of the keyboard. A wrong guess ranks first, so each test errs towards silence."""

import re

from diagnosis.model.pod import Container, PodSpec
from diagnosis.model.quantity import Quantity, is_countable, quantity, spell
from diagnosis.situation import Situation
from diagnosis.wording import count

_MEBIBYTE = quantity("1Mi").milli
_SEPARATORS = re.compile(r"[-_.]")


def is_misspelling(word: str, meant: str) -> bool:
    """One slip apart, unlike gpu and cpu, team-a and team-b, or v2 and v3, which are namesakes."""
    ours, theirs = (_SEPARATORS.split(each.casefold()) for each in (word, meant))
    if "".join(ours) == "".join(theirs):
        return word != meant
    differing = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    if len(ours) != len(theirs) or len(differing) != 1:
        return False
    one, other = differing[0]
    start = next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    start = min(len(one), len(other)) if start is None else start
    a, b = one[start:], other[start:]
    if min(len(one), len(other)) < 3 or any(c.isdigit() for c in a[:1] + b[:1]):
        return False
    swapped = a[:2] == b[:2][::-1] and a[2:] == b[2:]
    return swapped or (start > 0 and (a[1:] in (b, b[1:]) or a == b[1:]))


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
