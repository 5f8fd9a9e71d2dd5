from diagnosis.scheduling import blockers
from tests.engine.filters.storage import (
    EPHEMERAL,
    bound,
    bound_claim,
    claim,
    ebs,
    gce,
    mounting,
    user,
)
from tests.engine.filters.table import (
    FITS,
    Case,
    deleting,
    each_of,
    finished,
    holder,
    nominated,
    wanting,
)
from tests.engine.scenes import pending
from tests.lab import node

ALONE = bound_claim("data", accessModes=["ReadWriteOncePod"])
IN_USE = [blockers.ClaimInUse("data", holder("old"))]


def iscsi(iqn, **fields):
    return {"iscsi": {"iqn": iqn, "targetPortal": "portal", "lun": 0, **fields}}


def rbd(image="disk", pool="rbd", monitors=("one", "two"), **fields):
    return {"rbd": {"image": image, "pool": pool, "monitors": list(monitors), **fields}}


def shared(ours, theirs):
    return Case(mounting(ours), user("old", theirs), expect=FITS)


def conflict(ours, theirs, disk="disk"):
    return Case(
        mounting(ours), user("old", theirs), expect=[blockers.DiskInUse(disk, holder("old"))]
    )


IQN = "iqn.2026-01.com.example:disk"
CASES = {
    "no volumes": Case(wanting(), user("old", ebs("disk")), expect=FITS),
    "only the first missing claim is named": Case(
        mounting("one", "two"), expect=[blockers.ClaimMissing("one", "absent")]
    ),
    "a claim in another namespace is missing": Case(
        mounting("data"),
        claim("data", namespace="other"),
        expect=[blockers.ClaimMissing("data", "absent")],
    ),
    "an ephemeral claim is not looked for": Case(mounting(EPHEMERAL), expect=FITS),
    "ReadWriteOnce is never checked": Case(
        mounting("data"),
        node("a"),
        node("b"),
        *bound("data"),
        user("old", "data"),
        expect={"a": FITS, "b": FITS},
    ),
    "ReadWriteOncePod with no user": Case(
        mounting("data"), ALONE, user("old", "logs"), expect=FITS
    ),
    "ReadWriteOncePod in use blocks every node": Case(
        mounting("data"),
        node("a"),
        node("b"),
        ALONE,
        user("old", "data"),
        expect={"a": IN_USE, "b": IN_USE},
    ),
    "of several users, the first by name": Case(
        mounting("data"), ALONE, user("z", "data"), user("old", "data"), expect=IN_USE
    ),
    "a terminating user counts": Case(
        mounting("data"), ALONE, deleting(user("old", "data")), expect=IN_USE
    ),
    "a finished user does not": Case(
        mounting("data"), ALONE, finished(user("old", "data")), expect=FITS
    ),
    "a user of another namespace's claim does not": Case(
        mounting("data"), ALONE, user("old", "data", namespace="other"), expect=FITS
    ),
    "an inline disk conflicts on its user's node only": Case(
        mounting(ebs("disk")),
        node("a"),
        node("b"),
        user("z", ebs("disk")),
        user("old", ebs("disk")),
        expect={"a": [blockers.DiskInUse("disk", holder("old"))], "b": FITS},
    ),
    "EBS conflicts even when both only read": conflict(
        ebs("disk", readOnly=True), ebs("disk", readOnly=True)
    ),
    "another EBS disk": shared(ebs("disk"), ebs("other")),
    "a disk of another type with the same name": shared(ebs("disk"), gce("disk")),
    "the same, the other way round": shared(gce("disk"), ebs("disk")),
    "GCE conflicts when the pod writes": conflict(gce("disk"), gce("disk", readOnly=True)),
    "GCE conflicts when the user writes": conflict(gce("disk", readOnly=True), gce("disk")),
    "GCE is shared when both only read": shared(
        gce("disk", readOnly=True), gce("disk", readOnly=True)
    ),
    "another GCE disk": shared(gce("disk"), gce("other")),
    "iSCSI conflicts by IQN, whatever the LUN": conflict(iscsi(IQN), iscsi(IQN, lun=1), IQN),
    "iSCSI is shared when both only read": shared(
        iscsi(IQN, readOnly=True), iscsi(IQN, readOnly=True)
    ),
    "another IQN": shared(iscsi(IQN), iscsi(f"{IQN}2")),
    "RBD conflicts with one monitor in common": conflict(rbd(), rbd(monitors=["two", "three"])),
    "RBD with other monitors": shared(rbd(), rbd(monitors=["three"])),
    "RBD in another pool": shared(rbd(), rbd(pool="other")),
    "another RBD image": shared(rbd(), rbd("other")),
    "RBD is shared when both only read": shared(rbd(readOnly=True), rbd(readOnly=True)),
    "a disk behind a claim is not inline": Case(
        mounting(ebs("disk")), *bound("data", source=ebs("disk")), user("old", "data"), expect=FITS
    ),
    "a nominated pod has its disk": Case(
        mounting(ebs("disk")),
        nominated(pending("old", spec=mounting(ebs("disk"))["spec"]), "a"),
        expect=[blockers.DiskInUse("disk", holder("old"))],
    ),
    "claims were not read": Case(
        mounting("data"), unread=["PersistentVolumeClaim"], expect=FITS, unchecked=True
    ),
    "claims were not read, and the pod has none": Case(
        wanting(), unread=["PersistentVolumeClaim"], expect=FITS
    ),
}


@each_of(CASES)
def test_volume_restrictions(case):
    assert case.outcome("VolumeRestrictions") == case.expected
