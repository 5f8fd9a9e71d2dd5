from diagnosis.scheduling import blockers
from tests.engine.filters.storage import (
    DRIVER,
    EPHEMERAL,
    GENERATED,
    STORAGE,
    bound,
    bound_claim,
    claim,
    csi_node,
    ebs,
    mounting,
    storage_class,
    volume,
)
from tests.engine.filters.table import (
    FITS,
    Case,
    deleting,
    each_of,
    expression,
    named,
    term,
    wanting,
)
from tests.engine.scenes import owned
from tests.lab import node, resource
from tests.lab.builders import HOST, ZONE

NEW = mounting("data")
ZONES = node("a", zone="east"), node("b", zone="west")
EAST, WEST = ([term(expression(ZONE, "In", zone))] for zone in ("east", "west"))
STATIC = storage_class(provisioner="kubernetes.io/no-provisioner")
ONLY_EAST = storage_class(
    allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["east"]}]}]
)
ON_B = {"volume.kubernetes.io/selected-node": "b"}
FOR_DATA = {"namespace": "default", "name": "data"}
UNBOUND = [blockers.ClaimUnbound("data")]
ELSEWHERE = [blockers.VolumeElsewhere("data", "pv-data")]


def no_volume(why="no-provisioner", name="data"):
    return [blockers.NoVolume(name, why)]


def matches(candidate, **spec):
    return Case(NEW, STATIC, claim("data", **spec), candidate, expect=FITS)


def does_not_match(candidate, **spec):
    return Case(NEW, STATIC, claim("data", **spec), candidate, expect=no_volume())


def driver(publishes=True):
    return resource(STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": publishes})


def capacity(size, **fields):
    fields = {"storageClassName": "late", "nodeTopology": {}, "capacity": size} | fields
    return resource(STORAGE, "CSIStorageCapacity", "pool", "default", **fields)


def with_capacity(*published, **options):
    return Case(NEW, claim("data", size="10Gi"), storage_class(), driver(), *published, **options)


def by_hostname(version, expect):
    """The node's hostname label is not its name."""
    pinned = bound("data", terms=[term(expression(HOST, "In", "host-a"))])
    return Case(NEW, node("a", labels={HOST: "host-a"}), *pinned, version=version, expect=expect)


def in_tree(migrated, expect, **options):
    """The node's zone is east by the usual label, and west by the driver's."""
    labels = {ZONE: "east", "topology.ebs.csi.aws.com/zone": "west"}
    objects = node("a", labels=labels), csi_node(migrated=migrated)
    return Case(NEW, *objects, *bound("data", source=ebs("vol-1"), **options), expect=expect)


CASES = {
    "no claims": Case(mounting(ebs("vol-1")), expect=FITS),
    # Claims that no node could serve.
    "each missing claim is named once": Case(
        mounting("one", "two", "one"),
        expect=[blockers.ClaimMissing(name, "absent") for name in ("one", "two")],
    ),
    "a claim that is being deleted": Case(
        NEW,
        deleting(bound_claim("data")),
        volume("pv-data"),
        expect=[blockers.ClaimMissing("data", "deleting")],
    ),
    "a lost claim": Case(NEW, bound_claim("data", phase="Lost"), volume("pv-data"), expect=UNBOUND),
    "an ephemeral claim is yet to be made": Case(
        mounting(EPHEMERAL), expect=[blockers.ClaimMissing(GENERATED, "not-generated")]
    ),
    "an ephemeral claim is the pod's": Case(
        mounting(EPHEMERAL), owned(claim(GENERATED), wanting()), storage_class(), expect=FITS
    ),
    "an ephemeral claim is not the pod's": Case(
        mounting(EPHEMERAL),
        claim(GENERATED),
        storage_class(),
        expect=[blockers.ClaimMissing(GENERATED, "foreign")],
    ),
    "a class that binds at once": Case(
        NEW, claim("data"), storage_class(mode="Immediate"), expect=UNBOUND
    ),
    "a class that does not exist": Case(NEW, claim("data"), expect=UNBOUND),
    "no class": Case(NEW, claim("data", storageClassName=""), storage_class(), expect=UNBOUND),
    "the beta annotation overrides the class": Case(
        NEW,
        claim("data", annotations={"volume.beta.kubernetes.io/storage-class": "other"}),
        storage_class(),
        expect=UNBOUND,
    ),
    "a volume's name alone is not a binding": Case(
        NEW,
        claim("data", volumeName="pv-data", phase="Bound"),
        volume("pv-data"),
        storage_class(),
        expect=UNBOUND,
    ),
    "a bound claim's volume is gone": Case(
        NEW, bound_claim("data"), storage_class(), expect=UNBOUND
    ),
    # Bound claims.
    "a binding holds whatever the phase": Case(
        NEW, bound_claim("data", phase="Pending"), volume("pv-data"), expect=FITS
    ),
    "a volume's node affinity": Case(
        NEW, *ZONES, *bound("data", terms=EAST), expect={"a": FITS, "b": ELSEWHERE}
    ),
    "one of its terms is enough": Case(
        NEW, *ZONES, *bound("data", terms=EAST + WEST), expect={"a": FITS, "b": FITS}
    ),
    "its matchFields always pass": Case(NEW, *bound("data", terms=[named("b")]), expect=FITS),
    "its zone label is another filter's": Case(
        NEW, ZONES[0], *bound("data", labels={ZONE: "west"}), expect=FITS
    ),
    "two volumes in two zones": Case(
        mounting("data", "logs"),
        *ZONES,
        *bound("data", terms=EAST),
        *bound("logs", terms=WEST),
        expect={"a": [blockers.VolumeElsewhere("logs", "pv-logs")], "b": ELSEWHERE},
    ),
    "a hostname is a label": by_hostname("1.34.3", FITS),
    "1.29.4 takes it for the node's name": by_hostname("1.29.4", ELSEWHERE),
    "1.31.4 does not": by_hostname("1.31.4", FITS),
    "1.29.4 passes a node of that name": Case(
        NEW,
        *bound("data", terms=[term(expression(HOST, "In", "a"))]),
        version="1.29.4",
        expect=FITS,
    ),
    "1.29.4 passes a volume with no hostname": Case(
        NEW, ZONES[0], *bound("data", terms=EAST), version="1.29.4", expect=FITS
    ),
    "a migrated disk goes by its driver's zone": in_tree(
        "kubernetes.io/aws-ebs", ELSEWHERE, terms=EAST
    ),
    "its zone label becomes its affinity": in_tree(
        "kubernetes.io/aws-ebs", ELSEWHERE, labels={ZONE: "east"}
    ),
    "a migrated disk in its driver's zone": in_tree("kubernetes.io/aws-ebs", FITS, terms=WEST),
    "a disk that is not migrated goes by the usual label": in_tree(
        "kubernetes.io/gce-pd", FITS, terms=EAST
    ),
    "so does a disk on a node with no CSINode": Case(
        NEW, ZONES[0], *bound("data", source=ebs("vol-1"), terms=EAST), expect=FITS
    ),
    "a migrated disk with no zone": in_tree("kubernetes.io/aws-ebs", FITS),
    # Late binding, to a volume that exists.
    "no volume and no provisioner": Case(NEW, STATIC, claim("data"), expect=no_volume()),
    "a volume of just the size": matches(volume("free")),
    "a volume that is too small": does_not_match(volume("free"), size="2Gi"),
    "a volume of another class": does_not_match(volume("free", storageClassName="other")),
    "a volume with another mode": does_not_match(volume("free", volumeMode="Block")),
    "a volume that lacks an access mode": does_not_match(
        volume("free"), accessModes=["ReadWriteMany"]
    ),
    "a volume that is not Available": does_not_match(volume("free", phase="Released")),
    "a volume that is being deleted": does_not_match(deleting(volume("free"))),
    "a volume of another claim": does_not_match(
        volume("free", claimRef=FOR_DATA | {"name": "logs"})
    ),
    "a volume that the selector selects": matches(
        volume("free", labels={"tier": "gold"}), selector={"matchLabels": {"tier": "gold"}}
    ),
    "a volume that it does not": does_not_match(
        volume("free"), selector={"matchLabels": {"tier": "gold"}}
    ),
    "a volume with other attributes": does_not_match(
        volume("free"), volumeAttributesClassName="fast"
    ),
    "a volume in one zone": Case(
        NEW,
        *ZONES,
        STATIC,
        claim("data"),
        volume("free", terms=EAST),
        expect={"a": FITS, "b": no_volume()},
    ),
    "a reserved volume skips phase, selector and access modes": matches(
        volume("kept", claimRef=FOR_DATA, phase="Pending"),
        accessModes=["ReadWriteMany"],
        selector={"matchLabels": {"tier": "gold"}},
    ),
    "with a reserved volume no other is tried": Case(
        NEW,
        *ZONES,
        STATIC,
        claim("data"),
        volume("kept", claimRef=FOR_DATA, terms=EAST),
        volume("free"),
        expect={"a": FITS, "b": no_volume()},
    ),
    "the smaller claim chooses first": Case(
        mounting("data", "small"),
        STATIC,
        claim("data", size="2Gi"),
        claim("small"),
        volume("free", size="2Gi"),
        expect=no_volume(),
    ),
    "each claim takes the smallest volume": Case(
        mounting("data", "small"),
        STATIC,
        claim("data", size="2Gi"),
        claim("small"),
        volume("big", size="2Gi"),
        volume("little"),
        expect=FITS,
    ),
    "a claim with a selected node skips the volumes": Case(
        NEW,
        *ZONES,
        STATIC,
        claim("data", annotations=ON_B),
        volume("free"),
        expect={"a": no_volume("selected-node"), "b": no_volume()},
    ),
    # Late binding, to a volume that is yet to be made.
    "a provisioner serves any node": Case(NEW, claim("data"), storage_class(), expect=FITS),
    "a selected node fails the others": Case(
        NEW,
        *ZONES,
        claim("data", annotations=ON_B),
        storage_class(),
        expect={"a": no_volume("selected-node"), "b": FITS},
    ),
    "the class allows one zone": Case(
        NEW, *ZONES, claim("data"), ONLY_EAST, expect={"a": FITS, "b": no_volume("topology")}
    ),
    "an existing volume needs no allowed zone": Case(
        NEW, ZONES[1], claim("data"), ONLY_EAST, volume("free"), expect={"b": FITS}
    ),
    "a driver that publishes no capacity": Case(
        NEW, claim("data"), storage_class(), driver(False), expect=FITS
    ),
    "no capacity is published yet": with_capacity(expect=no_volume("capacity")),
    "just enough capacity": with_capacity(capacity("10Gi"), expect=FITS),
    "too little capacity": with_capacity(capacity("9Gi"), expect=no_volume("capacity")),
    "another class's capacity": with_capacity(
        capacity("10Gi", storageClassName="other"), expect=no_volume("capacity")
    ),
    "a small maximumVolumeSize wins": with_capacity(
        capacity("99Gi", maximumVolumeSize="9Gi"), expect=no_volume("capacity")
    ),
    "a maximumVolumeSize of zero wins": with_capacity(
        capacity("99Gi", maximumVolumeSize="0"), expect=no_volume("capacity")
    ),
    "a large maximumVolumeSize wins": with_capacity(
        capacity("1Gi", maximumVolumeSize="10Gi"), expect=FITS
    ),
    "capacity of no size": with_capacity(capacity(None), expect=no_volume("capacity")),
    "capacity with no topology serves no node": with_capacity(
        capacity("10Gi", nodeTopology=None), expect=no_volume("capacity")
    ),
    "capacity in one zone": with_capacity(
        *ZONES,
        capacity("10Gi", nodeTopology={"matchLabels": {ZONE: "east"}}),
        expect={"a": FITS, "b": no_volume("capacity")},
    ),
    "claims are not summed": Case(
        mounting("data", "logs"),
        claim("data"),
        claim("logs"),
        storage_class(),
        driver(),
        capacity("1Gi"),
        expect=FITS,
    ),
    # Kinds that were not read.
    "claims were not read": Case(
        NEW, unread=["PersistentVolumeClaim"], expect=FITS, unchecked=True
    ),
    "a bound volume was not read": Case(
        NEW, bound_claim("data"), unread=["PersistentVolume"], expect=FITS, unchecked=True
    ),
    "free volumes were not read": Case(
        NEW, STATIC, claim("data"), unread=["PersistentVolume"], expect=FITS, unchecked=True
    ),
    "classes were not read": Case(
        NEW, claim("data"), unread=["StorageClass"], expect=FITS, unchecked=True
    ),
    "drivers were not read": Case(
        NEW, claim("data"), storage_class(), unread=["CSIDriver"], expect=FITS, unchecked=True
    ),
    "capacities were not read": with_capacity(
        unread=["CSIStorageCapacity"], expect=FITS, unchecked=True
    ),
    "a bound claim needs no other kind": Case(
        NEW, *bound("data"), unread=["StorageClass", "CSIDriver", "CSINode"], expect=FITS
    ),
}


@each_of(CASES)
def test_volume_binding(case):
    assert case.outcome("VolumeBinding") == case.expected
