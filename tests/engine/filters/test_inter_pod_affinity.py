from diagnosis.scheduling import blockers
from tests.engine.filters.table import (
    FITS,
    Case,
    deleting,
    each_of,
    expression,
    finished,
    holder,
    nominated,
    term,
    wanting,
)
from tests.engine.scenes import REQUIRED, pending, running
from tests.lab import namespace, node
from tests.lab.builders import HOST, ZONE

WEB, DB = {"app": "web"}, {"app": "db"}
# a and b share a zone, and d has none.
NODES = node("a", zone="east"), node("b", zone="east"), node("c", zone="west"), node("d")
OTHER = namespace("other", {"team": "data"})
NO_PEER, NO_KEY = [blockers.PeerMissing(0, True)], [blockers.PeerMissing(0, False)]


def about(labels, key=HOST, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key} | fields


def near(*terms, labels=WEB):
    return wanting(labels, affinity={"podAffinity": {REQUIRED: list(terms)}})


def apart(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def avoiding(*terms):
    return wanting(WEB, **apart(*terms))


def db(on="a", namespace="default", name="db", labels=DB, spec=None):
    return running(name, on, namespace, labels=labels, spec=spec or {})


def repels(*who, index=0):
    return [blockers.Repels(index, holder(*who or ["db"]))]


def repelled(*who, index=0):
    return [blockers.RepelledBy(index, holder(*who or ["db"]))]


def in_east(found):
    return {"a": found, "b": found, "c": FITS, "d": FITS}


def rival(spec=None):
    return nominated(pending("db", labels=DB, spec=spec or {}), "a")


DATA_TEAM = {"matchLabels": {"team": "data"}}
NOT_DATA_TEAM = term(expression("team", "NotIn", "data"))
SOFT = {
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": about(DB)}]
}
CASES = {
    "no terms anywhere": Case(wanting(WEB), db(), expect=FITS),
    "preferences never block": Case(
        wanting(WEB, affinity={"podAntiAffinity": SOFT, "podAffinity": SOFT}), db(), expect=FITS
    ),
    # The pod's affinity.
    "a peer opens its whole domain": Case(
        near(about(DB, ZONE)),
        *NODES,
        db(),
        expect={"a": FITS, "b": FITS, "c": NO_PEER, "d": NO_KEY},
    ),
    "no peer anywhere": Case(near(about(DB)), expect=NO_PEER),
    "a terminating peer counts": Case(near(about(DB)), deleting(db()), expect=FITS),
    "a finished peer does not": Case(near(about(DB)), finished(db()), expect=NO_PEER),
    "a peer on a node that is gone does not": Case(near(about(DB)), db("gone"), expect=NO_PEER),
    "one pod must match all the terms": Case(
        near(about(DB), about({"tier": "cache"})),
        db(),
        db(name="cache", labels={"tier": "cache"}),
        expect=[blockers.PeerMissing(0, True), blockers.PeerMissing(1, True)],
    ),
    "each term has its own domain": Case(
        near(about(DB, ZONE), about(DB)),
        *NODES[:2],
        db(),
        expect={"a": FITS, "b": [blockers.PeerMissing(1, True)]},
    ),
    "the first pod of its kind needs only the key": Case(
        near(about(WEB, ZONE)), *NODES, expect={"a": FITS, "b": FITS, "c": FITS, "d": NO_KEY}
    ),
    "the second must join it": Case(
        near(about(WEB, ZONE)),
        *NODES,
        db("c", labels=WEB),
        expect={"a": NO_PEER, "b": NO_PEER, "c": FITS, "d": NO_KEY},
    ),
    "it is still the first if its peer's node lacks the key": Case(
        near(about(WEB, ZONE)),
        NODES[0],
        NODES[3],
        db("d", labels=WEB),
        expect={"a": FITS, "d": NO_KEY},
    ),
    "the first pod must match all its own terms": Case(
        near(about(WEB), about(DB)),
        expect=[blockers.PeerMissing(0, True), blockers.PeerMissing(1, True)],
    ),
    "no selector matches nothing": Case(near(about(DB, labelSelector=None)), db(), expect=NO_PEER),
    "an empty selector matches everything": Case(avoiding(about({})), db(), expect=repels()),
    # Namespaces.
    "a term covers its owner's namespace": Case(
        near(about(DB)), OTHER, db(namespace="other"), expect=NO_PEER
    ),
    "a listed namespace": Case(
        near(about(DB, namespaces=["other"])), OTHER, db(namespace="other"), expect=FITS
    ),
    "a list leaves out the owner's namespace": Case(
        near(about(DB, namespaces=["other"])), db(), expect=NO_PEER
    ),
    "a selected namespace": Case(
        near(about(DB, namespaceSelector=DATA_TEAM)), OTHER, db(namespace="other"), expect=FITS
    ),
    "a namespace that is not selected": Case(
        near(about(DB, namespaceSelector=DATA_TEAM)), OTHER, db(), expect=NO_PEER
    ),
    "the list and the selector are united": Case(
        near(about(DB, namespaces=["default"], namespaceSelector=DATA_TEAM)),
        OTHER,
        db(),
        expect=FITS,
    ),
    "an empty namespace selector covers all": Case(
        near(about(DB, namespaceSelector={})), OTHER, db(namespace="other"), expect=FITS
    ),
    "NotIn excludes a namespace in 1.33": Case(
        near(about(DB, namespaceSelector=NOT_DATA_TEAM)),
        OTHER,
        db(namespace="other"),
        version="1.33.4",
        expect=NO_PEER,
    ),
    "it excludes none in 1.34": Case(
        near(about(DB, namespaceSelector=NOT_DATA_TEAM)), OTHER, db(namespace="other"), expect=FITS
    ),
    "namespaces were not read": Case(
        near(about(DB, namespaceSelector=DATA_TEAM)),
        db(namespace="other"),
        unread=["Namespace"],
        expect=FITS,
        unchecked=True,
    ),
    "a list of namespaces does not need them": Case(
        near(about(DB, namespaces=["other"])),
        db(namespace="other"),
        unread=["Namespace"],
        expect=FITS,
    ),
    # The pod's anti-affinity.
    "a match bars its domain, and a node without the key passes": Case(
        avoiding(about(DB, ZONE)), *NODES, db(), expect=in_east(repels())
    ),
    "a match on a node without the key bars nothing": Case(
        avoiding(about(DB, ZONE)), *NODES, db("d"), expect=in_east(FITS)
    ),
    "any one term is enough": Case(
        avoiding(about({"tier": "cache"}), about(DB)), db(), expect=repels(index=1)
    ),
    "a terminating match counts": Case(avoiding(about(DB)), deleting(db()), expect=repels()),
    "a match in another namespace does not": Case(
        avoiding(about(DB)), db(namespace="other"), expect=FITS
    ),
    "of several matches, the first by name": Case(
        avoiding(about(DB)), db(name="y"), db(), db(name="z"), expect=repels()
    ),
    # The anti-affinity of pods that are placed.
    "an occupant repels a pod that has no terms": Case(
        wanting(WEB), *NODES, db(spec=apart(about(WEB, ZONE))), expect=in_east(repelled())
    ),
    "the occupant's term that matches is named": Case(
        wanting(WEB), db(spec=apart(about(DB), about(WEB))), expect=repelled(index=1)
    ),
    "an occupant's term misses the pod": Case(
        wanting(WEB), db(spec=apart(about(WEB | {"tier": "cache"}))), expect=FITS
    ),
    "an occupant's term covers its own namespace": Case(
        wanting(WEB), db(namespace="other", spec=apart(about(WEB))), expect=FITS
    ),
    "an occupant's term covers every namespace": Case(
        wanting(WEB),
        db(namespace="other", spec=apart(about(WEB, namespaceSelector={}))),
        expect=repelled("db", "other"),
    ),
    "an occupant's NotIn does exclude a namespace": Case(
        pending("new", "other", labels=WEB),
        OTHER,
        db(spec=apart(about(WEB, namespaceSelector=NOT_DATA_TEAM))),
        expect=FITS,
    ),
    "an occupant of a node that is gone repels nothing": Case(
        wanting(WEB), db("gone", spec=apart(about(WEB))), expect=FITS
    ),
    "an occupant's affinity does not bind the pod": Case(
        wanting(WEB), db(spec=near(about(DB))["spec"]), expect=FITS
    ),
    "all three rules fail": Case(
        wanting(
            WEB,
            affinity={
                "podAffinity": {REQUIRED: [about({"tier": "cache"})]},
                "podAntiAffinity": {REQUIRED: [about(DB)]},
            },
        ),
        db(spec=apart(about(WEB))),
        expect=NO_PEER + repels() + repelled(),
    ),
    # Nominated pods.
    "a nominated pod is avoided on its node only": Case(
        avoiding(about(DB, ZONE)), *NODES[:2], rival(), expect={"a": repels(), "b": FITS}
    ),
    "a nominated peer is not enough": Case(near(about(DB)), rival(), expect=NO_PEER),
    "a nominated pod repels a pod that has terms": Case(
        avoiding(about({"tier": "cache"})), rival(apart(about(WEB))), expect=repelled()
    ),
    # With nothing to check, upstream's PreFilter skips the filter before any such pod is added.
    "a nominated pod does not repel a pod that has none": Case(
        wanting(WEB), rival(apart(about(WEB))), expect=FITS
    ),
}


@each_of(CASES)
def test_inter_pod_affinity(case):
    assert case.outcome("InterPodAffinity") == case.expected
