"""A small random cluster that is full, and pods that may preempt in it."""

from datetime import UTC, datetime, timedelta

from tests.lab import node, pod, resource
from tests.lab.oracle import NEVER_BINDS
from tests.scheduler.dice import Dice
from tests.scheduler.random_clusters import neighbours
from tests.scheduler.random_clusters.cluster import Cluster, namespaces
from tests.scheduler.random_clusters.devices import Devices
from tests.scheduler.random_clusters.neighbours import NAMESPACES, POD_LABELS
from tests.scheduler.random_clusters.nodes import GPU, ZONES
from tests.scheduler.random_clusters.storage import BOUND, DISK, STORAGE, TERMINATING

CANDIDATES = 24
EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
TAINT = {"key": "dedicated", "operator": "Exists"}
PORTS = (80, 443)


def _node(dice, name):
    labels = {"rack": dice.pick("r1", "r2", "r3"), **dice.maybe(0.9, pool=dice.pick("a", "b"))}
    return node(
        name, zone=dice.choice(ZONES), labels=labels, cpu=dice.pick(2, 3, 4), memory="8Gi",
        pods=dice.pick(3, 4, 110, 110), resources=dice.maybe(0.4, **{GPU: dice.pick(1, 2)}),
        cordoned=dice.chance(0.05), **dice.maybe(0.1, taints=["dedicated=ml:NoSchedule"]),
    )  # fmt: skip


def _pod(dice, name, priorities, cpu, anti_affinity):
    labels, priority = neighbours.pod_labels(dice), dice.choice(priorities)
    spec = {
        "affinity": dice.maybe(anti_affinity, podAntiAffinity=neighbours.pod_terms(dice, labels)),
        "volumes": [],
        **({"priorityClassName": priority} if priority else {}),
    }
    return pod(
        name, dice.pick("shop", "shop", "shop", *NAMESPACES), labels=labels, spec=spec,
        requests={"cpu": f"{cpu}m", "memory": dice.pick("0", "1Gi", "1Gi", "2Gi")},
        limits=dice.maybe(0.1, **{GPU: "1"}),
    )  # fmt: skip


def _open_port(pod, port):
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port}]


def _mount(pod, **source):
    volumes = pod["spec"]["volumes"]
    volumes.append({"name": f"v{len(volumes)}", **source})


def _mount_shared_disk(pod):
    _mount(pod, rbd={"monitors": ["m1"], "image": "shared"})


def _mount_new_claim(dice, pod):
    """Return the volume and the claim, which count against the node's attach limit."""
    name, home = pod["metadata"]["name"], pod["metadata"]["namespace"]
    modes, size = [dice.pick("ReadWriteOnce", "ReadWriteOncePod")], {"storage": "1Gi"}
    _mount(pod, persistentVolumeClaim={"claimName": name})
    volume = {"accessModes": modes, "capacity": size, "csi": {"driver": DISK, "volumeHandle": name}}
    claim = {"accessModes": modes, "resources": {"requests": size}, "volumeName": name}
    return [
        resource("v1", "PersistentVolume", name, spec=volume),
        resource("v1", "PersistentVolumeClaim", name, home, metadata={"annotations": BOUND},
                 spec=claim),
    ]  # fmt: skip


def _occupants(dice, host, priorities):
    name, room = host["metadata"]["name"], host["status"]["allocatable"]
    # No two hold one port: the scheduler would free it with the first of them to go.
    free, ports = int(room["cpu"]) * 1000, dice.sample(PORTS, len(PORTS))
    for i in range(min(int(room["pods"]), 6)):
        if not free:
            return
        cpu = min(free, dice.pick(0, 500, 500, 1000, 1000, 1500))
        free -= cpu
        occupant = _pod(dice, f"{name}-{i}", priorities, cpu, 0.06)
        occupant["spec"]["nodeName"] = name
        occupant["metadata"] |= dice.maybe(0.05, **TERMINATING)
        if ports and dice.chance(0.3):
            _open_port(occupant, ports.pop())
        if dice.chance(0.1):
            _mount_shared_disk(occupant)
        yield occupant


def _nominee(dice, name, nodes):
    nominee = _pod(dice, name, (None, "high", "top"), dice.pick(500, 1000), 0.2)
    nominee["spec"]["schedulerName"] = NEVER_BINDS
    return nominee | {"status": {"nominatedNodeName": dice.choice(nodes)}}


def _budget(dice, name, occupants):
    allowed, spec = dice.pick(0, 0, 1, 1, 2), {"minAvailable": 1}
    leaving = {p["metadata"]["name"]: EPOCH.isoformat() for p in dice.some(occupants, 1, 4)}
    return resource(
        "policy/v1", "PodDisruptionBudget", name, dice.pick("shop", "shop", *NAMESPACES),
        spec=spec | dice.maybe(0.95, selector=neighbours.selector(dice, POD_LABELS)),
        status={"disruptionsAllowed": allowed, **dice.maybe(0.3, disruptedPods=leaving)},
    )  # fmt: skip


def _candidate(dice, name, claims):
    priorities = (None, "middle", "high", "high", "top", "top", "top", "top", "top", "patient")
    candidate = _pod(dice, name, priorities, dice.pick(0, 500, 1000, 1500, 2000, 2000, 3000), 0.3)
    spec, metadata = candidate["spec"], candidate["metadata"]
    spec["affinity"] |= dice.maybe(0.15, podAffinity=neighbours.pod_terms(dice, metadata["labels"]))
    spec |= dice.maybe(0.3, topologySpreadConstraints=neighbours.spread_constraints(dice))
    spec |= dice.maybe(0.15, nodeSelector={"pool": "a"}) | dice.maybe(0.5, tolerations=[TAINT])
    if dice.chance(0.3):
        _open_port(candidate, dice.choice(PORTS))
    if dice.chance(0.1):
        _mount_shared_disk(candidate)
    if claims and dice.chance(0.15):
        claim = dice.choice(claims)["metadata"]
        metadata["namespace"] = claim["namespace"]
        _mount(candidate, persistentVolumeClaim={"claimName": claim["name"]})
    return candidate


def generate(seed, *, devices):
    """The candidates are not among the objects: each is to be tried by itself."""
    dice = Dice(seed)
    names = [f"n{i}" for i in range(dice.pick(2, 3, 5, 8))]
    hosts = [_node(dice, name) for name in names]
    # With few priorities, the later rules for choosing a node get their turn.
    priorities = dice.some(("lowest", "low", None, "middle", "high"), 1, 4)
    occupants = [occupant for host in hosts for occupant in _occupants(dice, host, priorities)]
    # No two start together, so one choice is always the best.
    for minutes, occupant in enumerate(dice.sample(occupants, len(occupants))):
        started = EPOCH + timedelta(minutes=minutes)
        occupant["status"] = {"phase": "Running", "startTime": started.isoformat()}
    storage = [obj for p in occupants if dice.chance(0.15) for obj in _mount_new_claim(dice, p)]
    claims = [obj for obj in storage if obj["kind"] == "PersistentVolumeClaim"]
    candidates = [_candidate(dice, f"new-{i}", claims) for i in range(CANDIDATES)]
    storage += [obj for p in candidates if dice.chance(0.1) for obj in _mount_new_claim(dice, p)]
    for name in names:
        driver = {"name": DISK, "nodeID": name, "allocatable": {"count": dice.pick(1, 1, 2)}}
        storage.append(resource(STORAGE, "CSINode", name, spec={"drivers": [driver]}))
    objects = [
        *namespaces(dice),
        *hosts,
        *storage,
        *(_budget(dice, f"budget-{i}", occupants) for i in range(dice.pick(0, 2, 3, 5))),
        *occupants,
        *(_nominee(dice, f"nominee-{i}", names) for i in range(dice.pick(0, 0, 1, 2))),
    ]
    if devices and dice.chance(0.3):
        supply = Devices(dice, names, faults=False)
        for candidate in dice.some(candidates, 4, 8):
            claim = supply.new_claim(candidate["metadata"]["namespace"])
            candidate["spec"]["resourceClaims"] = [{"name": "first", "resourceClaimName": claim}]
        objects += supply.objects
    return Cluster(names, objects, candidates)
