"""The only place where the tables use Python names of the engine."""

from diagnosis import Ref
from diagnosis.model.selectors import Requirement, Taint
from diagnosis.scheduling import blockers
from diagnosis.scheduling.filters.run import FILTERS, Checks
from tests.engine.scenes import snapshot_of

__all__ = ["FILTERS", "Requirement", "Taint", "blockers", "holder", "run", "spread_blocker"]


def holder(name, namespace="default"):
    return Ref("Pod", namespace, name)


def spread_blocker(kind, *fields, key):
    """Build a SpreadKeyMissing or a SpreadSkew. Neither holds its topology key yet."""
    return kind(*fields)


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
