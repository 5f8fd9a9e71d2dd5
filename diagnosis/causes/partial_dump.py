"""A dump that has the nodes, but the pods of only some namespaces. Full nodes look empty in it."""

from diagnosis.model.doubts import Doubt
from diagnosis.model.snapshot import NOT_IN_FILES, Snapshot
from diagnosis.wording import agree, listing

_KINDS = "all,nodes,events,pvc,pv,sc,quota,limits,controllerrevisions"
WHOLE_DUMP = ("get", _KINDS, "-A", "-o", "yaml")


class PartialDump(Doubt, frozen=True):
    # Empty if it has only Pending pods, as after a filter on the phase.
    namespaces: tuple[str, ...]

    @property
    def scope(self) -> str:
        names = self.namespaces
        return f"{agree(len(names), 'namespace', 'namespaces')} {listing(names)}"

    @property
    def contents(self) -> str:
        return f"the pods of {self.scope}" if self.namespaces else "Pending pods"

    @property
    def message(self) -> str:
        return (
            f"the dump has only {self.contents}, so the nodes may be fuller than they"
            f" look. Dump every namespace with `kubectl {' '.join(WHOLE_DUMP)}`"
        )


def partial_dump(snapshot: Snapshot, *, contradicted: bool = False) -> PartialDump | None:
    """Tell a part of a cluster from a small one that is whole, where the files do not.

    `contradicted` says that the scheduler has refused a pod for which the nodes seem to have room.
    """
    if not (namespaces := snapshot.pods_only_of):
        is_bare = NOT_IN_FILES in snapshot.unread.values() and _has_only_waiting_pods(snapshot)
        return PartialDump(()) if is_bare and (contradicted or _has_kubelets(snapshot)) else None
    nodes = [state.node for state in snapshot.nodes.values()]
    # A cluster without kubelets is for tests. It may all be in `default`, as may a handmade file.
    is_narrowed = any(node.metadata.uid for node in nodes) and namespaces != ("default",)
    is_partial = contradicted or is_narrowed or _has_kubelets(snapshot)
    return PartialDump(namespaces) if is_partial else None


def _has_kubelets(snapshot: Snapshot) -> bool:
    """Then there are always system pods too."""
    return any(each.node.status.node_info.kubelet_version for each in snapshot.nodes.values())


def _has_only_waiting_pods(snapshot: Snapshot) -> bool:
    def find() -> bool:
        placed = (pod for node in snapshot.nodes.values() for pod in node.pods)
        is_widespread = len({pod.namespace for pod in snapshot.waiting}) > 1
        return is_widespread and all(pod.pending for pod in placed)

    return snapshot.remember("only waiting pods", find)
