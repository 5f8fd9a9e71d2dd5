from diagnosis.model.selectors import Requirement
from diagnosis.scheduling import blockers
from tests.engine.filters.table import (
    FITS,
    Case,
    each_of,
    expression,
    named,
    term,
    wanting,
)
from tests.engine.scenes import REQUIRED
from tests.lab import node

SSD = node("a", labels={"disk": "ssd", "cores": "8"})
IS_SSD, IS_HDD = expression("disk", "In", "ssd"), expression("disk", "In", "hdd")
HAS_GPU = expression("gpu", "Exists")


def requiring(*terms, **spec):
    return wanting(
        affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}, **spec
    )


def miss(index, *expressions):
    missed = (Requirement(e["key"], e["operator"], tuple(e["values"])) for e in expressions)
    return blockers.AffinityMiss(index, tuple(missed))


def holds(*parts):
    return Case(requiring(term(expression(*parts))), SSD, expect=FITS)


def fails(*parts):
    return Case(requiring(term(expression(*parts))), SSD, expect=[miss(0, expression(*parts))])


PREFERRED = {
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term(HAS_GPU)}]
}
CASES = {
    "no rule": Case(wanting(), expect=FITS),
    "a preference never blocks": Case(wanting(affinity={"nodeAffinity": PREFERRED}), expect=FITS),
    "a selector needs the label with that value": Case(
        wanting(nodeSelector={"disk": "ssd"}),
        SSD,
        node("b", labels={"disk": "SSD"}),
        node("c"),
        expect={"a": FITS} | {name: [blockers.SelectorMiss("disk", "ssd")] for name in "bc"},
    ),
    "an empty value still needs the label": Case(
        wanting(nodeSelector={"gpu": ""}),
        SSD,
        node("b", labels={"gpu": ""}),
        expect={"a": [blockers.SelectorMiss("gpu", "")], "b": FITS},
    ),
    "every missed label is listed": Case(
        wanting(nodeSelector={"arch": "arm", "disk": "ssd", "pool": "x"}),
        SSD,
        expect=[blockers.SelectorMiss("arch", "arm"), blockers.SelectorMiss("pool", "x")],
    ),
    "the selector does not excuse the affinity": Case(
        requiring(term(HAS_GPU), nodeSelector={"disk": "ssd"}), SSD, expect=[miss(0, HAS_GPU)]
    ),
    "the affinity does not excuse the selector": Case(
        requiring(term(IS_SSD), nodeSelector={"pool": "x"}),
        SSD,
        expect=[blockers.SelectorMiss("pool", "x")],
    ),
    "both fail": Case(
        requiring(term(HAS_GPU), nodeSelector={"pool": "x"}),
        SSD,
        expect=[blockers.SelectorMiss("pool", "x"), miss(0, HAS_GPU)],
    ),
    "In, with the value": holds("disk", "In", "nvme", "ssd"),
    "In, with another value": fails("disk", "In", "hdd"),
    "In, with no label": fails("gpu", "In", "t4"),
    "NotIn, with the value": fails("disk", "NotIn", "ssd"),
    "NotIn, with another value": holds("disk", "NotIn", "hdd"),
    "NotIn, with no label": holds("gpu", "NotIn", "t4"),
    "Exists, with the label": holds("disk", "Exists"),
    "Exists, with no label": fails("gpu", "Exists"),
    "DoesNotExist, with the label": fails("disk", "DoesNotExist"),
    "DoesNotExist, with no label": holds("gpu", "DoesNotExist"),
    "Gt, with a greater label": holds("cores", "Gt", "7"),
    "Gt is strict": fails("cores", "Gt", "8"),
    "Lt compares numbers, not text": holds("cores", "Lt", "10"),
    "Lt is strict": fails("cores", "Lt", "8"),
    "Lt, with no label": fails("gpu", "Lt", "1"),
    "Gt, with a label that is no number": fails("disk", "Gt", "0"),
    "Gt, with a bound that is no number": fails("cores", "Gt", "4Gi"),
    "all of a term must hold": Case(
        requiring(term(IS_SSD, HAS_GPU)), SSD, expect=[miss(0, HAS_GPU)]
    ),
    "one term is enough": Case(requiring(term(IS_HDD), term(IS_SSD)), SSD, expect=FITS),
    "the nearest term is reported": Case(
        requiring(term(IS_HDD, HAS_GPU), term(IS_SSD, HAS_GPU)), SSD, expect=[miss(1, HAS_GPU)]
    ),
    "of terms that are as near, the first": Case(
        requiring(term(IS_HDD), term(HAS_GPU)), SSD, expect=[miss(0, IS_HDD)]
    ),
    "an empty term matches nothing": Case(requiring({}), SSD, expect=[miss(0)]),
    "an empty term leaves the others in force": Case(
        requiring({}, term(IS_SSD)), SSD, node("b"), expect={"a": FITS, "b": [miss(1, IS_SSD)]}
    ),
    "a term that cannot be parsed matches nothing": Case(
        requiring(term(expression("disk", "NotIn", "not valid"))), SSD, expect=[miss(0)]
    ),
    "a DaemonSet's pod names its node": Case(
        requiring(named("a")),
        SSD,
        node("b"),
        expect={"a": FITS, "b": [miss(0, expression("metadata.name", "In", "a"))]},
    ),
    "a node's name is excluded": Case(
        requiring(named("a", "NotIn")),
        SSD,
        node("b"),
        expect={"a": [miss(0, expression("metadata.name", "NotIn", "a"))], "b": FITS},
    ),
    "fields and expressions must both hold": Case(
        requiring(named("a") | term(HAS_GPU)), SSD, expect=[miss(0, HAS_GPU)]
    ),
}


@each_of(CASES)
def test_node_affinity(case):
    assert case.outcome("NodeAffinity") == case.expected
