from diagnosis.scheduling import blockers
from tests.engine.filters.storage import (
    EPHEMERAL,
    GENERATED,
    bound,
    bound_claim,
    claim,
    mounting,
    storage_class,
)
from tests.engine.filters.table import FITS, Case, each_of, expression, term
from tests.lab import node
from tests.lab.builders import ZONE

REGION = "topology.kubernetes.io/region"
BETA_ZONE, BETA_REGION = (f"failure-domain.beta.kubernetes.io/{key}" for key in ("zone", "region"))
NEW = mounting("data")
UNBOUND = [blockers.ClaimUnbound("data")]


def labelled(on_volume, on_node, *failing, **options):
    expect = [blockers.VolumeElsewhere("data", "pv-data", label) for label in failing]
    return Case(
        NEW, node("a", labels=on_node), *bound("data", labels=on_volume), expect=expect, **options
    )


CASES = {
    "the same zone": labelled({ZONE: "east"}, {ZONE: "east"}),
    "another zone": labelled({ZONE: "east"}, {ZONE: "west"}, ZONE),
    "another region": labelled({ZONE: "east", REGION: "eu"}, {ZONE: "east", REGION: "us"}, REGION),
    "each failing label is listed": labelled(
        {ZONE: "east", REGION: "eu"}, {ZONE: "west", REGION: "us"}, ZONE, REGION
    ),
    "one of several zones": labelled({ZONE: "east__west"}, {ZONE: "west"}),
    "none of several zones": labelled({ZONE: "east__west"}, {ZONE: "north"}, ZONE),
    "a list with an empty zone is ignored": labelled({ZONE: "east____west"}, {ZONE: "north"}),
    "a volume with no such label": labelled({"tier": "gold"}, {ZONE: "east"}),
    "a node with none of the four labels": labelled({ZONE: "east"}, {}),
    "a node with only another of them": labelled({ZONE: "east"}, {REGION: "eu"}, ZONE),
    "beta labels on both": labelled({BETA_ZONE: "east"}, {BETA_ZONE: "east"}),
    "a beta label falls back to the node's new one": labelled(
        {BETA_ZONE: "east", BETA_REGION: "eu"}, {ZONE: "east", REGION: "eu"}
    ),
    "the fallback must match too": labelled({BETA_ZONE: "east"}, {ZONE: "west"}, BETA_ZONE),
    "the node's beta label comes first": labelled(
        {BETA_ZONE: "east"}, {BETA_ZONE: "west", ZONE: "east"}, BETA_ZONE
    ),
    "a new label does not fall back to a beta one": labelled(
        {ZONE: "east"}, {BETA_ZONE: "east"}, ZONE
    ),
    "node affinity is another filter's": Case(
        NEW,
        node("a", zone="west"),
        *bound("data", terms=[term(expression(ZONE, "In", "east"))]),
        expect=FITS,
    ),
    "an ephemeral volume is ignored": Case(
        mounting(EPHEMERAL),
        node("a", zone="west"),
        *bound(GENERATED, labels={ZONE: "east"}),
        expect=FITS,
    ),
    "a missing claim": Case(NEW, expect=[blockers.ClaimMissing("data", "absent")]),
    "a missing volume": Case(NEW, bound_claim("data"), storage_class(), expect=UNBOUND),
    "a claim that binds late is skipped": Case(NEW, claim("data"), storage_class(), expect=FITS),
    "an unbound claim that binds at once": Case(
        NEW, claim("data"), storage_class(mode="Immediate"), expect=UNBOUND
    ),
    "an unbound claim with no class": Case(NEW, claim("data"), expect=UNBOUND),
    "claims were not read": Case(
        NEW, unread=["PersistentVolumeClaim"], expect=FITS, unchecked=True
    ),
    "volumes were not read": Case(
        NEW, bound_claim("data"), unread=["PersistentVolume"], expect=FITS, unchecked=True
    ),
    "classes were not read": Case(
        NEW, claim("data"), unread=["StorageClass"], expect=FITS, unchecked=True
    ),
}


@each_of(CASES)
def test_volume_zone(case):
    assert case.outcome("VolumeZone") == case.expected
