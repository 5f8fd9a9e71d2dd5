"""A whole random cluster, and its staging in a lab that has no controllers."""

from contextlib import contextmanager
from dataclasses import dataclass

from tests.lab import namespace, pod, resource
from tests.lab.oracle import NEVER_BINDS
from tests.scheduler.dice import Dice
from tests.scheduler.random_clusters import neighbours, nodes
from tests.scheduler.random_clusters.containers import containers, resize_status
from tests.scheduler.random_clusters.devices import ADMIN_ACCESS, Devices
from tests.scheduler.random_clusters.neighbours import NAMESPACES, PREFERRED, REQUIRED
from tests.scheduler.random_clusters.storage import TERMINATING, Storage

CANDIDATES, DEVICE_CANDIDATES = 14, 8
SIZES = (4, 10, 16, 20, 24)
FINISHED = ("Succeeded", "Failed")
PRIORITIES = {"lowest": -(2**31), "low": -10, "middle": 5, "high": 10, "top": 1000}
# What every cluster shares. Admission caches these, so they are created once.
CLASSES = (
    *(resource("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
      for name, value in PRIORITIES.items()),
    resource("scheduling.k8s.io/v1", "PriorityClass", "patient", value=PRIORITIES["top"],
             preemptionPolicy="Never"),
    resource("node.k8s.io/v1", "RuntimeClass", "sandboxed", handler="sandboxed",
             overhead={"podFixed": {"cpu": "250m", "memory": "256Mi"}}),
)  # fmt: skip


@dataclass
class Cluster:
    nodes: list
    objects: list
    candidates: list


def namespaces(dice):
    known = neighbours.NAMESPACE_LABELS
    return [namespace(name, neighbours.labels(dice, known) | ADMIN_ACCESS) for name in NAMESPACES]


def _pod(dice, name, storage, *, anti_affinity):
    home, labels = dice.pick("shop", "shop", "shop", *NAMESPACES), neighbours.pod_labels(dice)
    unmet = {"matchExpressions": [{"key": "absent", "operator": "Exists"}]}
    preferred = [{"weight": 1, "preference": unmet}]
    on_nodes = {REQUIRED: nodes.node_terms(dice, storage.nodes)}
    spec = {
        **containers(dice),
        "volumes": storage.volumes(name, home),
        "tolerations": nodes.tolerations(dice),
        "affinity": {
            **dice.maybe(0.5, nodeAffinity=on_nodes | dice.maybe(0.2, **{PREFERRED: preferred})),
            **dice.maybe(0.35, podAffinity=neighbours.pod_terms(dice, labels)),
            **dice.maybe(anti_affinity, podAntiAffinity=neighbours.pod_terms(dice, labels)),
        },
        **dice.maybe(0.2, nodeSelector=nodes.node_selector(dice)),
        **dice.maybe(0.65, topologySpreadConstraints=neighbours.spread_constraints(dice)),
        **dice.maybe(0.4, priorityClassName=dice.pick("low", "high")),
        "schedulerName": "nobody",
    }
    return resource("v1", "Pod", name, home, metadata={"labels": labels}, spec=spec)


def _occupant(dice, name, storage):
    pod = _pod(dice, name, storage, anti_affinity=0.08)
    pod["spec"]["nodeName"] = "gone" if dice.chance(0.03) else dice.choice(storage.nodes)
    if dice.chance(0.2):
        pod["status"] = resize_status(dice, pod["spec"])
    elif dice.chance(0.3):
        pod["status"] = {"phase": dice.pick("Running", *FINISHED)}
    pod["metadata"] |= dice.maybe(0.12, **TERMINATING)
    return pod


def _nominee(dice, name, storage):
    pod = _pod(dice, name, storage, anti_affinity=0.4)
    pod["spec"]["schedulerName"] = NEVER_BINDS
    return pod | {"status": {"nominatedNodeName": dice.choice(storage.nodes)}}


def _device_candidate(dice, name):
    """Few other filters refuse this pod, so the scheduler gets as far as its claims."""
    spec = {
        "tolerations": dice.pick([{"operator": "Exists"}], nodes.tolerations(dice)),
        **dice.maybe(0.2, nodeSelector=nodes.node_selector(dice)),
        "schedulerName": "nobody",
    }
    return pod(name, dice.pick("shop", *NAMESPACES), spec=spec)


def _add_devices(dice, cluster):
    devices = Devices(dice, cluster.nodes, faults=True)
    added = [_device_candidate(dice, f"claimant-{i}") for i in range(DEVICE_CANDIDATES)]
    for candidate in [c for c in cluster.candidates if dice.chance(0.5)] + added:
        devices.give_claims(candidate)
    cluster.candidates += added
    cluster.objects += added + devices.objects


def generate(seed, *, devices, sizes=SIZES):
    dice = Dice(seed)
    names = [f"n{i}" for i in range(dice.choice(sizes))]
    storage = Storage(dice, names)
    crowd = int(len(names) * dice.pick(0.5, 1.5, 2, 2.5))
    candidates = [_pod(dice, f"new-{i}", storage, anti_affinity=0.3) for i in range(CANDIDATES)]
    occupants = [_occupant(dice, f"old-{i}", storage) for i in range(crowd)]
    # When a pod finishes, the scheduler forgets its host ports even if another pod holds them too.
    # No snapshot can show that history, so the finished pods come and go first.
    occupants.sort(key=lambda pod: pod.get("status", {}).get("phase") not in FINISHED)
    objects = [
        *namespaces(dice),
        *(nodes.random_node(dice, name) for name in names),
        *occupants,
        *(_nominee(dice, f"nominee-{i}", storage) for i in range(dice.pick(0, 2, 4))),
        *candidates,
        *storage.objects,
    ]
    cluster = Cluster(names, objects, candidates)
    if devices:
        _add_devices(dice, cluster)
    return cluster


@contextmanager
def staged(lab, cluster):
    with lab.scratch():
        _create(lab, cluster)
        yield
        # The sweep would take a request for each.
        for name in NAMESPACES:
            lab.api.delete(lab.collection("v1", "Pod", name), params={"gracePeriodSeconds": 0})


def _create(lab, cluster):
    """Create the cluster's objects, and give each pod its uid."""
    uids = {}
    for obj in cluster.objects:
        metadata = obj["metadata"]
        for owner in metadata.get("ownerReferences", []):
            owner["uid"] = uids.get(owner["name"], owner["uid"])
        created = lab.create(obj)
        if obj["kind"] == "Pod":
            metadata["uid"] = uids[metadata["name"]] = created["metadata"]["uid"]
        if "deletionTimestamp" in metadata:
            lab.api.delete(lab.path(obj)).raise_for_status()
