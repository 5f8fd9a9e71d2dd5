"""Reads the snapshot for a query, from the cluster or from files, and shows progress."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from bot.cluster.errors import Forbidden
from bot.terminal.safety import escape_controls
from diagnosis import Ref, Snapshot, UnknownTarget, parse_namespace, parse_target, resolve


class Query(NamedTuple):
    """What was typed."""

    target: str | None
    namespace: str | None
    all_namespaces: bool
    context: str | None
    kubeconfig: str | None
    files: list[str]


class QueryResult(NamedTuple):
    snapshot: Snapshot
    # Empty for all of them.
    namespace: str
    target: Ref | None
    now: datetime


def read(query: Query) -> QueryResult:
    # Nothing read forms a cycle, and the collector would walk it all again and again.
    gc.disable()
    namespace = parse_namespace(query.namespace) if query.namespace else ""
    if query.all_namespaces:
        namespace = ""
    target = None if query.target is None else parse_target(query.target, namespace)
    namespace = target.namespace if target else namespace
    use_default = not (namespace or query.all_namespaces)

    # The imports wait until they are needed: the Kubernetes client alone takes 0.3 s.
    if query.files:
        from bot.cluster.files import read_files

        with _progress() as progress:
            dump = read_files(query.files, progress)
        namespace = dump.namespace if use_default else namespace
        snapshot, now = dump.snapshot(namespace), dump.taken_at or datetime.now(UTC)
    else:
        from bot.cluster.client import ApiClient
        from bot.cluster.reader import read_cluster

        # Before the progress display starts, since a credential plugin may prompt.
        api = ApiClient.connect(query.kubeconfig, query.context, like_kubectl=True)
        namespace = api.namespace if use_default else namespace
        with _progress() as progress:
            snapshot, forbidden = read_cluster(api, namespace, progress)
        now = datetime.now(UTC)
    if target is None:
        return QueryResult(snapshot, namespace, None, now)

    try:
        ref = resolve(snapshot, target._replace(namespace=namespace))
    except UnknownTarget:
        if not query.files and target.kind in forbidden:
            raise Forbidden(f"The cluster forbids listing {target.kind} objects.") from None
        raise
    if query.files and ref.namespace != namespace:
        snapshot = dump.snapshot(ref.namespace)
    return QueryResult(snapshot, namespace, ref, now)


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Reading") as status:
        yield lambda what: status.update(Text(f"Reading {escape_controls(what)}"))
