"""A real Kubernetes control plane on loopback, for tests and benchmarks."""

from tests.lab.api import MERGE, Object, plain_client
from tests.lab.builders import namespace, node, pod, resource, workload
from tests.lab.lab import DEFAULT_VERSION, Lab
from tests.lab.oracle import FILTERS
from tests.lab.programs import Unavailable, debian_program, install
from tests.lab.proxy import SlowProxy
from tests.lab.waiting import free_port, scheduling_message, wait_for

__all__ = [
    "DEFAULT_VERSION",
    "FILTERS",
    "MERGE",
    "Lab",
    "Object",
    "SlowProxy",
    "Unavailable",
    "debian_program",
    "free_port",
    "install",
    "namespace",
    "node",
    "plain_client",
    "pod",
    "resource",
    "scheduling_message",
    "wait_for",
    "workload",
]
