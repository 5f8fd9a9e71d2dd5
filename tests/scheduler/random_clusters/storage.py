"""Random classes, volumes, claims and attach limits."""

import itertools

from tests.lab import resource
from tests.lab.builders import HOST, ZONE
from tests.scheduler.random_clusters import neighbours
from tests.scheduler.random_clusters.nodes import (
    LABELS,
    OLD_REGION,
    OLD_ZONE,
    REGION,
    ZONES,
    node_terms,
)

STORAGE = "storage.k8s.io/v1"
DISK, TRACKED = "disk.csi.example", "lvm.csi.example"
DRIVERS = (
    DISK, TRACKED, "ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com",
    "cinder.csi.openstack.org", "pxd.portworx.com",
)  # fmt: skip
LATE_CLASSES = {
    "disk": DISK, "lvm": TRACKED, "local": "kubernetes.io/no-provisioner",
    "gp2": "kubernetes.io/aws-ebs",
}  # fmt: skip
VOLUME_LABELS = {"speed": ("fast", "slow")}
MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany")
MIGRATED = "storage.alpha.kubernetes.io/migrated-plugins"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
# Staging deletes an object that carries this, and the finalizer keeps it terminating.
TERMINATING = {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["lab.example/hold"]}


def _inline_disk(dice):
    disk, access = dice.pick("one", "two"), {"readOnly": dice.chance(0.5)}
    return dice.pick(
        {"awsElasticBlockStore": {"volumeID": f"vol-{disk}", **access}},
        {"gcePersistentDisk": {"pdName": disk, **access}},
        {"iscsi": {"targetPortal": dice.pick("10.0.0.1:3260", "10.0.0.2:3260"),
                   "lun": dice.pick(0, 1), "iqn": f"iqn.2001-04.com.example:{disk}", **access}},
        {"rbd": {"monitors": dice.some(("m1", "m2", "m3"), 1, 2), "image": disk, **access,
                 **dice.maybe(0.4, pool=dice.pick("rbd", "other"))}},
        dice.pick({"cinder": {"volumeID": disk}}, {"portworxVolume": {"volumeID": disk}}),
        dice.pick({"csi": {"driver": DISK}}, {"emptyDir": {}}),
    )  # fmt: skip


class Storage:
    """Hands out a pod's volumes, and collects in `objects` whatever stands behind them."""

    def __init__(self, dice, nodes):
        self.dice, self.nodes, self.objects = dice, nodes, []
        self._serial = itertools.count()
        self._claims = {name: [] for name in neighbours.NAMESPACES}
        # The scheduler breaks ties between volumes at random, so no two are of one size.
        self._sizes = iter(dice.sample(range(1, 41), 40))
        self._add_classes()
        for name in nodes:
            if dice.chance(0.85):
                self._add_attach_limits(name)
        for _ in range(12):
            self._add_spare_volume(dice.pick("local", "local", "local", "disk", "lvm"))

    def _add(self, api_version, kind, name=None, namespace=None, **fields):
        name = name or f"{kind.lower()}-{next(self._serial)}"
        self.objects.append(resource(api_version, kind, name, namespace, **fields))
        return name

    def _add_classes(self):
        dice = self.dice

        def topology():
            known = {ZONE: ZONES, "rack": LABELS["rack"]}
            rules = [
                {"key": k, "values": dice.some(known[k], 1, 2)} for k in dice.some(known, 1, 2)
            ]
            return {"matchLabelExpressions": rules}

        for name, provisioner in LATE_CLASSES.items():
            second = {"matchLabelExpressions": [{"key": "pool", "values": ["batch"]}]}
            allowed = dice.maybe(0.5, allowedTopologies=[topology(), second][: dice.pick(1, 2)])
            self._add(STORAGE, "StorageClass", name, provisioner=provisioner,
                      volumeBindingMode="WaitForFirstConsumer", **allowed)  # fmt: skip
        self._add(STORAGE, "StorageClass", "instant", provisioner=DISK)
        self._add(STORAGE, "CSIDriver", TRACKED, spec={"storageCapacity": True})
        self._add(STORAGE, "CSIDriver", DISK, spec={"storageCapacity": dice.chance(0.1)})
        for _ in range(dice.randint(1, 5)):
            self._add(
                STORAGE, "CSIStorageCapacity", None, "tools",
                storageClassName=dice.pick("lvm", "lvm", "lvm", "disk"),
                **dice.maybe(0.9, nodeTopology=neighbours.selector(dice, {ZONE: ZONES})),
                **dice.maybe(0.9, capacity=dice.pick("0", "10Gi", "20Gi", "100Gi")),
                **dice.maybe(0.3, maximumVolumeSize=dice.pick("5Gi", "20Gi")),
            )  # fmt: skip

    def _add_attach_limits(self, node):
        dice = self.dice
        drivers = [
            {"name": name, "nodeID": node,
             **dice.maybe(0.9, allocatable=dice.maybe(0.9, count=dice.pick(0, 1, 1, 2, 3)))}
            for name in DRIVERS if dice.chance(0.8)
        ]  # fmt: skip
        plugins = [f"kubernetes.io/{name}" for name in ("aws-ebs", "gce-pd", "portworx-volume")]
        migrated = {MIGRATED: ",".join(dice.some(plugins, 1, 3))}
        metadata = dice.maybe(0.7, annotations=migrated)
        self._add(STORAGE, "CSINode", node, metadata=metadata, spec={"drivers": drivers})

    def _affinity(self):
        dice = self.dice
        key, values = dice.pick((ZONE, ZONES), (OLD_ZONE, ZONES), (HOST, self.nodes))
        usual = [{"key": key, "operator": "In", "values": dice.some(values, 1, 2)}]
        if dice.chance(0.2):
            usual.append({"key": dice.pick(REGION, OLD_REGION), "operator": "In", "values": ["eu"]})
        usual_terms = {"nodeSelectorTerms": [{"matchExpressions": usual}]}
        return {"required": dice.pick(usual_terms, usual_terms, node_terms(dice, self.nodes))}

    def _source(self):
        dice, disk = self.dice, self.dice.pick("one", "two", f"disk-{next(self._serial)}")
        return dice.pick(
            {"csi": {"driver": DISK, "volumeHandle": disk}},
            {"csi": {"driver": DISK, "volumeHandle": disk}},
            {"csi": {"driver": dice.choice(DRIVERS), "volumeHandle": f"vol-{disk}"}},
            {"awsElasticBlockStore": {"volumeID": dice.pick("", "aws://eu-1-a/") + f"vol-{disk}"}},
            {"gcePersistentDisk": {"pdName": disk}},
            {"azureDisk": {"diskName": disk, "kind": "Managed", "diskURI":
                           f"/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/{disk}"}},
            {"local": {"path": "/mnt/disk"}, "nodeAffinity": self._affinity()},
            {"nfs": {"server": "nfs.example", "path": "/"}},
        )  # fmt: skip

    def _add_volume(self, metadata, spec, phase):
        spec = self.dice.maybe(0.5, nodeAffinity=self._affinity()) | self._source() | spec
        if "csi" not in spec:
            spec.pop("volumeAttributesClassName", None)
        return self._add(
            "v1", "PersistentVolume", metadata=metadata, spec=spec, status={"phase": phase}
        )

    def _add_spare_volume(self, class_name, **spec):
        dice = self.dice
        metadata = {"labels": neighbours.labels(dice, VOLUME_LABELS)}
        spec = {
            "storageClassName": class_name,
            "capacity": {"storage": f"{next(self._sizes, 50 + next(self._serial))}Gi"},
            "accessModes": dice.pick(MODES[:1], MODES, MODES, MODES[1:]),
            **dice.maybe(0.7, nodeAffinity=self._affinity()),
            **dice.maybe(0.1, volumeMode="Block"),
            **dice.maybe(0.05, volumeAttributesClassName="gold"),
            **dice.maybe(0.1, claimRef={"namespace": "shop", "name": "another"}),
        } | spec
        phase = "Available" if dice.chance(0.85) else dice.pick("Released", "Pending")
        self._add_volume(metadata | dice.maybe(0.07, **TERMINATING), spec, phase)

    def _bound(self):
        dice = self.dice
        known = {
            ZONE: (*ZONES, "__".join(ZONES[:2])), OLD_ZONE: (*ZONES, "__".join(ZONES[1:])),
            REGION: ("eu", "us"), OLD_REGION: ("eu",),
        }  # fmt: skip
        labels = {key: dice.choice(known[key]) for key in dice.some(known, 0, dice.pick(0, 1, 2))}
        modes = {"accessModes": [dice.pick("ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod")]}
        volume = self._add_volume(
            {"labels": labels}, {"capacity": {"storage": "1Gi"}} | modes, "Bound"
        )
        if dice.chance(0.3):
            self._add(STORAGE, "VolumeAttachment", spec={
                "attacher": dice.pick(DISK, DISK, "ebs.csi.aws.com"),
                "nodeName": dice.choice(self.nodes), "source": {"persistentVolumeName": volume},
            })  # fmt: skip
        spec = {"volumeName": volume, "storageClassName": dice.pick("", "disk", "gone"), **modes}
        return {"metadata": {"annotations": BOUND}, "spec": spec}

    def _waiting(self, name, namespace):
        dice, annotations = self.dice, {}
        class_name = dice.pick("local", *LATE_CLASSES)
        spec = {
            "storageClassName": class_name,
            "accessModes": dice.some(MODES, 1, dice.pick(1, 1, 2)),
            **dice.maybe(0.15, selector=neighbours.selector(dice, VOLUME_LABELS)),
            **dice.maybe(0.1, volumeMode="Block"),
            **dice.maybe(0.05, volumeAttributesClassName="gold"),
        }
        if dice.chance(0.12):
            annotations["volume.kubernetes.io/selected-node"] = dice.pick("gone", *self.nodes)
        if dice.chance(0.1):
            annotations["volume.beta.kubernetes.io/storage-class"] = class_name
            del spec["storageClassName"]
        # The oracle's probes have ephemeral claims of other names, so none is reserved by name.
        if dice.chance(0.15) and name.startswith("claim-"):
            reference = {
                "name": name,
                "namespace": namespace,
                **dice.maybe(0.2, uid="an-older-one"),
            }
            self._add_spare_volume(dice.pick(class_name, class_name, "local"), claimRef=reference)
        return {"metadata": {"annotations": annotations}, "spec": spec}

    def _broken(self):
        return self.dice.pick(
            {"spec": {"storageClassName": self.dice.pick("instant", "gone", "")}},
            {"spec": {}},
            {"spec": {"storageClassName": "disk", "volumeName": "not-yet-bound"}},
            {"metadata": {"annotations": BOUND}, "spec": {"volumeName": "gone"}},
            {"metadata": {"annotations": BOUND}, "spec": {"volumeName": "gone"},
             "status": {"phase": "Lost"}},
            {"metadata": TERMINATING, "spec": {"storageClassName": "disk"}},
        )  # fmt: skip

    def _add_claim(self, name, namespace, **metadata):
        dice = self.dice
        if dice.chance(0.015):
            return
        if dice.chance(0.05):
            claim = self._broken()
        else:
            claim = self._bound() if dice.chance(0.5) else self._waiting(name, namespace)
        size = {"requests": {"storage": dice.pick("1Gi", "5Gi", "10Gi", "20Gi", "30Gi")}}
        claim["spec"] = {"accessModes": MODES[:1], "resources": size} | claim["spec"]
        claim["metadata"] = claim.get("metadata", {}) | metadata
        self._add("v1", "PersistentVolumeClaim", name, namespace, **claim)

    def _volume(self, name, pod, namespace):
        dice, claims = self.dice, self._claims[namespace]
        if dice.chance(0.3):
            return _inline_disk(dice)
        if dice.chance(0.12):
            # Staging replaces the uid with that of the pod so named, if there is one.
            owner = {"apiVersion": "v1", "kind": "Pod", "uid": "unknown", "controller": True}
            # The scheduler never places a pod whose claim is another's, so only new pods have one.
            owner["name"] = "another" if pod.startswith("new-") and dice.chance(0.1) else pod
            self._add_claim(f"{pod}-{name}", namespace, ownerReferences=[owner])
            wanted = {"accessModes": MODES[:1], "resources": {"requests": {"storage": "1Gi"}}}
            return {"ephemeral": {"volumeClaimTemplate": {"spec": wanted}}}
        if claims and dice.chance(0.3):
            return {"persistentVolumeClaim": {"claimName": dice.choice(claims)}}
        claims.append(f"claim-{next(self._serial)}")
        self._add_claim(claims[-1], namespace)
        return {"persistentVolumeClaim": {"claimName": claims[-1]}}

    def volumes(self, pod, namespace):
        names = [f"v{i}" for i in range(self.dice.pick(0, 1, 1, 2, 2, 3))]
        return [{"name": name, **self._volume(name, pod, namespace)} for name in names]
