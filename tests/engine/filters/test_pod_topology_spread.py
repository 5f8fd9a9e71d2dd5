from diagnosis.scheduling import blockers
from tests.engine.filters.table import (
    FITS,
    Case,
    deleting,
    each_of,
    finished,
    nominated,
    wanting,
)
from tests.engine.scenes import pending, running
from tests.lab import node
from tests.lab.builders import HOST, ZONE

WEB = {"app": "web"}
EAST = node("a", zone="east", labels={"pool": "main"})
WEST = node("b", zone="west")
TAINTED_WEST = node("b", zone="west", taints=["team=ml:NoSchedule"])
BOTH_FIT = {"a": FITS, "b": FITS}


def rule(key=ZONE, **fields):
    hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return hard | {"topologyKey": key, "labelSelector": {"matchLabels": WEB}} | fields


def spreading(*rules, labels=WEB, **spec):
    return wanting(labels, topologySpreadConstraints=list(rules or [rule()]), **spec)


def peers(places, labels=WEB, namespace="default"):
    """One pod for each letter, on the node of that name."""
    return [running(f"web-{n}", on, namespace, labels=labels) for n, on in enumerate(places)]


def skew(count, minimum=0, domain="east", index=0, key=ZONE):
    return [blockers.SpreadSkew(index, domain, count, minimum, key)]


def no_key(index=0, key=ZONE):
    return [blockers.SpreadKeyMissing(index, key)]


def rival(to, labels=WEB, priority=0):
    return nominated(pending("rival", labels=labels), to, priority)


EAST_IS_AHEAD = {"a": skew(1), "b": FITS}
CASES = {
    "no rule": Case(wanting(WEB), EAST, WEST, *peers("aa"), expect=BOTH_FIT),
    "ScheduleAnyway never blocks": Case(
        spreading(rule(whenUnsatisfiable="ScheduleAnyway")),
        EAST,
        node("b"),
        *peers("aa"),
        expect=BOTH_FIT,
    ),
    "even domains": Case(spreading(), EAST, WEST, *peers("ab"), expect=BOTH_FIT),
    "one domain is ahead": Case(
        spreading(), EAST, WEST, *peers("aab"), expect={"a": skew(2, 1), "b": FITS}
    ),
    "a larger maxSkew": Case(spreading(rule(maxSkew=2)), EAST, WEST, *peers("a"), expect=BOTH_FIT),
    "a domain's nodes share its count": Case(
        spreading(),
        EAST,
        WEST,
        node("c", zone="east"),
        *peers("a"),
        expect=EAST_IS_AHEAD | {"c": skew(1)},
    ),
    "a node without the key fails, and is no domain": Case(
        spreading(), EAST, node("b"), *peers("aa"), expect={"a": FITS, "b": no_key()}
    ),
    "no node has the key": Case(spreading(), expect=no_key()),
    "an empty value is a domain": Case(
        spreading(), EAST, node("b", zone=""), *peers("a"), expect=EAST_IS_AHEAD
    ),
    "a pod that its selector misses does not add itself": Case(
        spreading(labels={}), EAST, WEST, *peers("a"), expect=BOTH_FIT
    ),
    "such a pod is still refused by a larger skew": Case(
        spreading(labels={}), EAST, WEST, *peers("aa"), expect={"a": skew(2), "b": FITS}
    ),
    "pods with other labels do not count": Case(
        spreading(), EAST, WEST, *peers("a", {"app": "db"}), expect=BOTH_FIT
    ),
    "pods of other namespaces do not count": Case(
        spreading(), EAST, WEST, *peers("a", namespace="other"), expect=BOTH_FIT
    ),
    "terminating pods do not count": Case(
        spreading(), EAST, WEST, *map(deleting, peers("a")), expect=BOTH_FIT
    ),
    "finished pods do not count": Case(
        spreading(), EAST, WEST, *map(finished, peers("a")), expect=BOTH_FIT
    ),
    "no selector counts nothing": Case(
        spreading(rule(labelSelector=None)), EAST, WEST, *peers("aa"), expect=BOTH_FIT
    ),
    "an empty selector counts nothing": Case(
        spreading(rule(labelSelector={})), EAST, WEST, *peers("aa"), expect=BOTH_FIT
    ),
    "matchLabelKeys leaves out another revision": Case(
        spreading(rule(matchLabelKeys=["rev"]), labels=WEB | {"rev": "2"}),
        EAST,
        WEST,
        *peers("a", WEB | {"rev": "1"}),
        expect=BOTH_FIT,
    ),
    "matchLabelKeys counts the same revision": Case(
        spreading(rule(matchLabelKeys=["rev"]), labels=WEB | {"rev": "2"}),
        EAST,
        WEST,
        *peers("a", WEB | {"rev": "2"}),
        expect=EAST_IS_AHEAD,
    ),
    "a key that the pod lacks is skipped": Case(
        spreading(rule(matchLabelKeys=["rev"])),
        EAST,
        WEST,
        *peers("a", WEB | {"rev": "1"}),
        expect=EAST_IS_AHEAD,
    ),
    "as many domains as minDomains": Case(
        spreading(rule(minDomains=2)), EAST, WEST, *peers("ab"), expect=BOTH_FIT
    ),
    "with fewer, the minimum is zero": Case(
        spreading(rule(minDomains=3)),
        EAST,
        WEST,
        *peers("ab"),
        expect={"a": skew(1), "b": skew(1, domain="west")},
    ),
    "a cordoned node holds the minimum down": Case(
        spreading(), EAST, node("b", zone="west", cordoned=True), *peers("a"), expect=EAST_IS_AHEAD
    ),
    "so does a tainted node": Case(
        spreading(), EAST, TAINTED_WEST, *peers("a"), expect=EAST_IS_AHEAD
    ),
    "unless taints are honoured": Case(
        spreading(rule(nodeTaintsPolicy="Honor")), EAST, TAINTED_WEST, *peers("a"), expect=BOTH_FIT
    ),
    "a tolerated node is a domain even then": Case(
        spreading(rule(nodeTaintsPolicy="Honor"), tolerations=[{"operator": "Exists"}]),
        EAST,
        TAINTED_WEST,
        *peers("a"),
        expect=EAST_IS_AHEAD,
    ),
    "a node that the pod does not select is no domain": Case(
        spreading(nodeSelector={"pool": "main"}), EAST, WEST, *peers("a"), expect=BOTH_FIT
    ),
    "unless affinity is ignored": Case(
        spreading(rule(nodeAffinityPolicy="Ignore"), nodeSelector={"pool": "main"}),
        EAST,
        WEST,
        *peers("a"),
        expect=EAST_IS_AHEAD,
    ),
    "pods on such a node do not count": Case(
        spreading(nodeSelector={"pool": "main"}),
        EAST,
        node("b", zone="west", labels={"pool": "main"}),
        node("c", zone="east"),
        *peers("c"),
        expect=BOTH_FIT | {"c": FITS},
    ),
    "a node needs every rule's key to be a domain": Case(
        spreading(rule(), rule("pool")),
        EAST,
        WEST,
        *peers("a"),
        expect={"a": FITS, "b": no_key(1, "pool")},
    ),
    "each failing rule is listed, by its place among all": Case(
        spreading(rule("rack", whenUnsatisfiable="ScheduleAnyway"), rule(), rule(HOST)),
        EAST,
        WEST,
        *peers("a"),
        expect={"a": skew(1, index=1) + skew(1, domain="a", index=2, key=HOST), "b": FITS},
    ),
    "a nominated pod counts": Case(spreading(), EAST, WEST, rival("a"), expect=EAST_IS_AHEAD),
    "a nominated pod of lower priority does not": Case(
        spreading(), EAST, WEST, rival("a", priority=-1), expect=BOTH_FIT
    ),
    "a pod nominated elsewhere does not raise the minimum": Case(
        spreading(), EAST, WEST, *peers("a"), rival("b"), expect=EAST_IS_AHEAD
    ),
    "an empty selector counts a nominated pod": Case(
        spreading(rule(labelSelector={})), EAST, WEST, rival("a"), expect=EAST_IS_AHEAD
    ),
}


@each_of(CASES)
def test_pod_topology_spread(case):
    assert case.outcome("PodTopologySpread") == case.expected
