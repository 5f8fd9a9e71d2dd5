"""Takes the namespaces that a reader may not see out of the cluster's words.

It depends on the reader, so it cannot be done as objects are decoded. A diagnosis starts from a
snapshot in which it has been done, so no cause needs to know of it.

A namespace's name is left where it stands as a bare word, since that may mean something else.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from diagnosis.model import karpenter, kueue, volcano, workload
from diagnosis.model.autoscaler_status import ConfigMap, StatusText
from diagnosis.model.event import Event
from diagnosis.model.meta import Object
from diagnosis.model.node import Node
from diagnosis.model.pod import Pod
from diagnosis.model.policy import Namespace
from diagnosis.model.snapshot import Snapshot

HIDDEN = "(hidden)"

# The kinds that have messages. Of the second group, only those beside the target are quoted.
_SHARED = (Event, Node, ConfigMap, karpenter.NodePool, karpenter.NodeClaim, kueue.ClusterQueue)
_LOCAL = (
    Pod, workload.Deployment, workload.ReplicaSet, workload.StatefulSet, workload.DaemonSet,
    workload.Job, kueue.Workload, kueue.LocalQueue, volcano.PodGroup,
)  # fmt: skip

_LABEL = r"[a-z0-9][a-z0-9-]{0,62}+"
_NAMESPACE = rf"(?P<namespace>{_LABEL})"
_NAME = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_QUOTE = r"""\\{0,7}["']?"""
_SERVICE = re.compile(
    rf"(?<![\w-])(?!kubernetes\.default\.)(?P<secret>(?P<name>{_LABEL})\.{_NAMESPACE})\.svc\b"
)
# A webhook belongs to no namespace, but is often named after the address of its Service.
_WEBHOOK = re.compile(rf"webhook {_QUOTE}[\w.-]{{1,253}}\.(?P<secret>{_NAMESPACE})\.svc\b")
_SURE = (
    _WEBHOOK,
    _SERVICE,
    re.compile(rf"system:serviceaccount:(?P<secret>{_NAMESPACE}:{_NAME})"),
    re.compile(rf"/namespaces/(?P<secret>{_NAMESPACE}(?:/[a-z]+/{_NAME})?)"),
    re.compile(rf'[Nn]amespaces?{_QUOTE}[ :=]{{1,2}}\\{{0,7}}"(?P<secret>{_NAMESPACE})\\*"'),
)
# Ordinary words have these forms too, so they count only for a namespace that exists.
_LIKELY = (
    re.compile(rf"[Nn]amespaces?[ :=]{{1,2}}['\[<]?(?P<secret>{_NAMESPACE})(?![\w/])"),
    re.compile(rf"(?<![\w-])(?P<secret>{_NAMESPACE}){_QUOTE} namespace\b(?! {_QUOTE}\w+[\"'])"),
    re.compile(rf"(?<![\w./-])(?P<secret>{_NAMESPACE}/(?>{_NAME}))(?![\w/@]|:\w)"),
    re.compile(rf"(?<![\w.-])(?P<secret>{_LABEL}\.{_NAMESPACE}):\d"),
    re.compile(rf"(?<![\w.-])(?P<secret>{_NAME}_{_NAMESPACE})[(_][0-9a-f]{{8}}"),
)
_ANY_SIGN = re.compile(r"\.svc|amespace|system:|[a-z]/|/[a-z]|[a-z]:\d|_")
_IMAGE = re.compile(r'image \\*"([^"\\]*)')
_AGAIN = re.compile(r'(?:(?<=ervice ")|(?<=ervice \\")|(?<=valid for )|(?<=, ))[\w.-]*[\w-]')


class _Mention(NamedTuple):
    namespace: str
    is_sure: bool


_Mentions = dict[_Mention, list[Object]]


def as_seen(snapshot: Snapshot, home: str | None, visible: Callable[[str], bool]) -> Snapshot:
    """Return it for a diagnosis in the namespace `home`, or with None in any."""
    local = snapshot.remember(("mentions", home), lambda: _mentions(_local(snapshot, home)))
    found = [local, *(snapshot.digest(kind, _mentions) for kind in _SHARED)]
    hidden = frozenset(
        name
        for mentions in found
        for name, is_sure in mentions
        if (is_sure or name in snapshot.namespaces or snapshot.get(Namespace, "", name))
        and not (name == home or visible(name))
    )

    def reworded() -> Snapshot:
        hide = cache(partial(_without, is_hidden=hidden.__contains__))
        groups = (group for each in found for m, group in each.items() if m.namespace in hidden)
        objects = {obj.ref: obj for group in groups for obj in group}
        return snapshot.updated(_reworded(obj, hide) for obj in objects.values())

    return snapshot.remember(("as seen", home, hidden), reworded) if hidden else snapshot


def without_services(text: str) -> str:
    """For an error whose reader is not known. It has the address of a webhook that failed."""
    services = {each["namespace"] for each in _SERVICE.finditer(text)}
    return _without(text, services.__contains__, (_WEBHOOK, _SERVICE))


def _without(
    text: str, is_hidden: Callable[[str], bool], forms: Iterable[re.Pattern[str]] = _SURE + _LIKELY
) -> str:
    images = set(_IMAGE.findall(text))
    services = [each for each in _SERVICE.finditer(text) if is_hidden(each["namespace"])]

    def hide(found: re.Match[str]) -> str:
        if not is_hidden(found["namespace"]) or found["secret"] in images:
            return found[0]
        start, end = (each - found.start() for each in found.span("secret"))
        return f"{found[0][:start]}{HIDDEN}{found[0][end:]}"

    for form in forms:
        text = form.sub(hide, text)
    # The rest of the error names the Service again, and a certificate has its shorter addresses.
    names = {each[part] for each in services for part in ("name", "secret")}
    return _AGAIN.sub(lambda word: HIDDEN if word[0] in names else word[0], text)


def _local(snapshot: Snapshot, home: str | None) -> Iterator[Object]:
    for kind in _LOCAL:
        yield from (o for o in snapshot.all(kind, home) if not (isinstance(o, Pod) and o.ready))


def _mentions(objects: Iterable[Object]) -> _Mentions:
    by_message = defaultdict(list)
    for obj in objects:
        for message in _messages(obj):
            by_message[message].append(obj)
    found: _Mentions = defaultdict(list)
    for message in filter(_ANY_SIGN.search, by_message):
        for mention in {
            _Mention(each["namespace"], form in _SURE)
            for form in _SURE + _LIKELY
            for each in form.finditer(message)
        }:
            found[mention] += by_message[message]
    return found


def _messages(obj: Any) -> list[str]:
    if isinstance(obj, Event | ConfigMap):
        return [obj.message if isinstance(obj, Event) else obj.data.status]
    status = obj.status
    parts = status.conditions
    if isinstance(obj, Pod):
        containers = status.container_statuses + status.init_container_statuses
        states = (state for each in containers for state in (each.state, each.last_state))
        parts = (status, *parts, *(each.waiting for each in states if each.waiting))
    elif isinstance(obj, kueue.Workload):
        parts += status.admission_checks
    return [each.message for each in parts]


def _reworded(value: Any, hide: Callable[[str], str]) -> Any:
    if isinstance(value, tuple):
        return tuple(_reworded(each, hide) for each in value)
    if isinstance(value, StatusText):
        return StatusText(hide(value.status))
    if not isinstance(value, Struct):
        return value
    fields = {name: getattr(value, name) for name in value.__struct_fields__}
    changed = {
        name: hide(each) if name == "message" else _reworded(each, hide)
        for name, each in fields.items()
        if name not in ("metadata", "spec")
    }
    return replace(value, **changed)
