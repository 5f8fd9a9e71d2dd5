from diagnosis.scheduling import blockers
from tests.engine.filters.table import (
    FITS,
    Case,
    each_of,
    wanting,
)
from tests.lab import node

CORDON = "node.kubernetes.io/unschedulable"
CORDONED = node("a", cordoned=True)
REFUSED = [blockers.Cordoned()]


def tolerating(**toleration):
    return wanting(tolerations=[{"operator": "Exists", **toleration}])


CASES = {
    "only the cordoned node refuses": Case(
        wanting(), CORDONED, node("b"), expect={"a": REFUSED, "b": FITS}
    ),
    "the cordon is tolerated": Case(
        tolerating(key=CORDON, effect="NoSchedule"), CORDONED, expect=FITS
    ),
    "every taint is tolerated": Case(tolerating(), CORDONED, expect=FITS),
    "the toleration has another effect": Case(
        tolerating(key=CORDON, effect="NoExecute"), CORDONED, expect=REFUSED
    ),
    "the toleration has another key": Case(tolerating(key="team"), CORDONED, expect=REFUSED),
    "the toleration wants a value": Case(
        tolerating(key=CORDON, operator="Equal", value="true"), CORDONED, expect=REFUSED
    ),
    "the taint alone is no cordon": Case(
        wanting(), node("a", taints=[f"{CORDON}:NoSchedule"]), expect=FITS
    ),
    "conditions are never read": Case(wanting(), node("a", ready="False"), expect=FITS),
}


@each_of(CASES)
def test_node_unschedulable(case):
    assert case.outcome("NodeUnschedulable") == case.expected
