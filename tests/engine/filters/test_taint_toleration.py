from diagnosis.model.selectors import Taint
from diagnosis.scheduling import blockers
from tests.engine.filters.table import (
    FITS,
    Case,
    each_of,
    wanting,
)
from tests.lab import node

TAINTED = node("a", taints=["team=ml:NoSchedule"])
TIERS = [
    node(name, taints=[f"tier={tier}:NoSchedule"])
    for name, tier in zip("abcd", [4, 5, 6, "x"], strict=True)
]


def tolerating(**toleration):
    return wanting(tolerations=[toleration])


def untolerated(key, value, effect="NoSchedule"):
    return blockers.Untolerated(Taint(key, value, effect))


REFUSED = [untolerated("team", "ml")]
CASES = {
    "only the tainted node refuses": Case(
        wanting(), TAINTED, node("b"), expect={"a": REFUSED, "b": FITS}
    ),
    "NoExecute blocks": Case(
        wanting(), node("a", taints=["gpu:NoExecute"]), expect=[untolerated("gpu", "", "NoExecute")]
    ),
    "PreferNoSchedule does not block": Case(
        wanting(), node("a", taints=["team=ml:PreferNoSchedule"]), expect=FITS
    ),
    "key, value and effect are equal": Case(
        tolerating(key="team", operator="Equal", value="ml", effect="NoSchedule"),
        TAINTED,
        expect=FITS,
    ),
    "Equal is the default, and no effect means any": Case(
        tolerating(key="team", value="ml"), TAINTED, expect=FITS
    ),
    "another value": Case(tolerating(key="team", value="web"), TAINTED, expect=REFUSED),
    "no value is not any value": Case(tolerating(key="team"), TAINTED, expect=REFUSED),
    "another key": Case(tolerating(key="pool", operator="Exists"), TAINTED, expect=REFUSED),
    "another effect": Case(
        tolerating(key="team", value="ml", effect="NoExecute"), TAINTED, expect=REFUSED
    ),
    "Exists ignores the value": Case(
        tolerating(key="team", operator="Exists"), TAINTED, expect=FITS
    ),
    "no key means any key": Case(tolerating(operator="Exists"), TAINTED, expect=FITS),
    "no key still needs the effect": Case(
        tolerating(operator="Exists", effect="NoExecute"), TAINTED, expect=REFUSED
    ),
    "tolerationSeconds plays no part": Case(
        tolerating(key="gpu", operator="Exists", effect="NoExecute", tolerationSeconds=0),
        node("a", taints=["gpu:NoExecute"]),
        expect=FITS,
    ),
    "every untolerated taint is listed, in order": Case(
        tolerating(key="b", operator="Exists"),
        node("a", taints=["c=3:NoSchedule", "b=2:NoSchedule", "a=1:NoSchedule"]),
        expect=[untolerated("c", "3"), untolerated("a", "1")],
    ),
    "a node that is not ready and has no taint": Case(
        wanting(), node("a", ready="Unknown"), expect=FITS
    ),
    "Gt tolerates a greater number": Case(
        tolerating(key="tier", operator="Gt", value="5"),
        *TIERS,
        version="1.35.0",
        expect={
            "a": [untolerated("tier", "4")],
            "b": [untolerated("tier", "5")],
            "c": FITS,
            "d": [untolerated("tier", "x")],
        },
    ),
    "Lt tolerates a lesser number": Case(
        tolerating(key="tier", operator="Lt", value="5"),
        *TIERS,
        version="1.35.0",
        expect={
            "a": FITS,
            "b": [untolerated("tier", "5")],
            "c": [untolerated("tier", "6")],
            "d": [untolerated("tier", "x")],
        },
    ),
}


@each_of(CASES)
def test_taint_toleration(case):
    assert case.outcome("TaintToleration") == case.expected
