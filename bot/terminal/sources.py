"""Gets a question its snapshot, from the cluster or from files, showing progress meanwhile."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from bot.cluster.decoding import FORBIDDEN
from bot.cluster.errors import Forbidden
from bot.terminal.safety import inert
from diagnosis import Ref, Snapshot, UnknownTarget, parse_namespace, parse_target, resolve


class Question(NamedTuple):
    """What was typed."""

    target: str | None
    namespace: str | None
    all_namespaces: bool
    context: str | None
    kubeconfig: str | None
    files: list[str]


class Reading(NamedTuple):
    snapshot: Snapshot
    # Empty for all of them.
    namespace: str
    target: Ref | None
    now: datetime


def read(question: Question) -> Reading:
    # Nothing read forms a cycle, and the collector would walk it all again and again.
    gc.disable()
    namespace = parse_namespace(question.namespace) if question.namespace else ""
    if question.all_namespaces:
        namespace = ""
    target = None if question.target is None else parse_target(question.target, namespace)
    namespace = target.namespace if target else namespace
    use_default = not (namespace or question.all_namespaces)

    # The imports wait until they are needed: the Kubernetes client alone takes 0.3 s.
    if question.files:
        from bot.cluster.files import read_files

        with _progress() as progress:
            dump = read_files(question.files, progress)
        namespace = dump.namespace if use_default else namespace
        snapshot, now = dump.snapshot(namespace), dump.taken_at or datetime.now(UTC)
    else:
        from bot.cluster.client import Cluster
        from bot.cluster.reader import read_cluster

        # Before the progress display starts, since a credential plugin may prompt.
        cluster = Cluster.connect(question.kubeconfig, question.context, like_kubectl=True)
        namespace = cluster.namespace if use_default else namespace
        with _progress() as progress:
            snapshot = read_cluster(cluster, namespace, progress)
        now = datetime.now(UTC)
    if target is None:
        return Reading(snapshot, namespace, None, now)

    try:
        ref = resolve(snapshot, target._replace(namespace=namespace))
    except UnknownTarget:
        if not question.files and snapshot.unread.get(target.kind) == FORBIDDEN:
            raise Forbidden(f"The cluster forbids listing {target.kind} objects.") from None
        raise
    if question.files and ref.namespace != namespace:
        snapshot = dump.snapshot(ref.namespace)
    return Reading(snapshot, namespace, ref, now)


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Reading") as status:
        yield lambda what: status.update(Text(f"Reading {inert(what)}"))
