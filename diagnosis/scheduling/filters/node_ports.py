"""NodePorts: a host port can be reserved once per node, protocol and address."""

from collections.abc import Iterator

from diagnosis.model.node import NodeState
from diagnosis.model.pod import Pod, Port
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.blockers import Blocker, NodeCheck, PortTaken

_SIDECARS_COUNT_SINCE = (1, 34, 0)
# "::" is not a wildcard for the scheduler.
_EVERY_ADDRESS = ("", "0.0.0.0")


def prepare(pod: Pod, snapshot: Snapshot) -> NodeCheck | None:
    sidecars_count = snapshot.version >= _SIDECARS_COUNT_SINCE
    sidecars = [c for c in pod.spec.init_containers if c.is_sidecar and sidecars_count]
    wanted = [port for c in (*pod.spec.containers, *sidecars) for port in c.ports if port.host_port]
    if not wanted:
        return None

    def check(node: NodeState) -> Iterator[Blocker]:
        for port in wanted:
            holders = [
                holder.ref
                for held, holder, by_sidecar in node.host_ports
                if _collide(port, held) and (sidecars_count or not by_sidecar)
            ]
            if holders:
                yield PortTaken(port.host_port, port.protocol, min(holders))

    return check


def _collide(one: Port, other: Port) -> bool:
    if (one.host_port, one.protocol) != (other.host_port, other.protocol):
        return False
    addresses = (one.host_ip, other.host_ip)
    return one.host_ip == other.host_ip or any(each in _EVERY_ADDRESS for each in addresses)
