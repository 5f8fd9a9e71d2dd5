"""A case is a pod, the rest of its cluster, and what one filter must say of each node.

The expected values follow kube-scheduler. Amounts are in thousandths, as in the engine.
"""

import pytest

from diagnosis import Ref
from diagnosis.scheduling.filters.run import Checks
from tests.engine.scenes import ago, pending, snapshot_of
from tests.lab import node

FITS = []


def holder(name, namespace="default"):
    return Ref("Pod", namespace, name)


def run(name, pod, objects, **settings):
    """Return one filter's blockers on each node, and whether it was left unchecked."""
    snapshot = snapshot_of(pod, *objects, **settings)
    metadata = pod["metadata"]
    checks = Checks(snapshot.lookup(holder(metadata["name"], metadata["namespace"])), snapshot)
    found = checks.by_node()
    # Simulations take the short way, which must agree.
    assert {n: checks.fits(snapshot.nodes[n]) for n in found} == {n: not found[n] for n in found}
    own = {node: [each.blocker for each in found[node] if each.filter == name] for node in found}
    return own, name in checks.unchecked


class Case:
    """Without a Node among the objects there is one, `a`, and `expect` is its blockers."""

    def __init__(self, pod, *objects, expect, version="1.34.3", unread=(), unchecked=False):
        has_nodes = any(isinstance(obj, dict) and obj["kind"] == "Node" for obj in objects)
        self.pod, self.objects = pod, objects if has_nodes else (node("a"), *objects)
        self.version, self.unread = version, dict.fromkeys(unread, "forbidden")
        self.expected = (expect if isinstance(expect, dict) else {"a": expect}), unchecked

    def outcome(self, name):
        settings = {"server_version": f"v{self.version}", "unread": self.unread}
        return run(name, self.pod, self.objects, **settings)


def each_of(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=list(cases))


def wanting(labels=None, **spec):
    """Build the pod to be placed, from fields of its spec."""
    return pending("new", labels=labels or {}, spec=spec)


def nominated(pod, to, priority=0):
    pod["status"] = pod["status"] | {"nominatedNodeName": to}
    pod["spec"] = pod["spec"] | {"priority": priority}
    return pod


def deleting(obj):
    obj["metadata"]["deletionTimestamp"] = ago(1)
    return obj


def finished(pod):
    return pod | {"status": {"phase": "Succeeded"}}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def term(*expressions):
    return {"matchExpressions": list(expressions)}


def named(name, operator="In"):
    """Build a node selector's term that goes by the node's name."""
    return {"matchFields": [expression("metadata.name", operator, name)]}
