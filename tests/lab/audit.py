"""Finds what the machine's owner would not want of a test run."""

import ipaddress
import os
from contextlib import suppress

import psutil

from tests.lab.servers import Servers


def unsafe_servers():
    """Yield a line for each port beyond loopback, and each server that would outlive a kill.

    It looks at this process and all below it.
    """
    own = psutil.Process()
    family = {each.pid: each for each in (own, *own.children(recursive=True))}
    for pid, address in _open_ports(family):
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            name = family[pid].name()
            if not ipaddress.ip_address(address.ip).is_loopback:
                yield f"{name} listens on {address.ip}, port {address.port}"
            if pid != own.pid and os.getpgid(pid) not in Servers.groups:
                yield f"{name} was not started through Servers"


def _open_ports(family):
    for pid, process in family.items():
        # Those in the real node's namespaces may be closed to us, and have their own network.
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            for each in process.net_connections("inet"):
                # A UDP socket has no status, and takes packets from anyone unless it has a peer.
                if each.status in (psutil.CONN_LISTEN, psutil.CONN_NONE) and not each.raddr:
                    yield pid, each.laddr
