"""A whole random cluster, and its staging in a lab that has no controllers."""

from dataclasses import dataclass

from tests.lab import namespace, resource
from tests.lab.oracle import NEVER_BINDS
from tests.scheduler.dice import Dice
from tests.scheduler.random_clusters import neighbours, nodes
from tests.scheduler.random_clusters.containers import containers, resize_status
from tests.scheduler.random_clusters.neighbours import NAMESPACES, PREFERRED, REQUIRED
from tests.scheduler.random_clusters.storage import TERMINATING, Storage

CANDIDATES = 14
FINISHED = ("Succeeded", "Failed")
# What every cluster shares. Admission caches these, so they are created once.
CLASSES = (
    resource("scheduling.k8s.io/v1", "PriorityClass", "low", value=-10),
    resource("scheduling.k8s.io/v1", "PriorityClass", "high", value=10),
    resource("node.k8s.io/v1", "RuntimeClass", "sandboxed", handler="sandboxed",
             overhead={"podFixed": {"cpu": "250m", "memory": "256Mi"}}),
)  # fmt: skip


@dataclass
class Cluster:
    nodes: list
    objects: list
    candidates: list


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


def generate(seed):
    dice = Dice(seed)
    names = [f"n{i}" for i in range(dice.pick(4, 10, 16, 20, 24))]
    storage = Storage(dice, names)
    crowd = int(len(names) * dice.pick(0.5, 1.5, 2, 2.5))
    candidates = [_pod(dice, f"new-{i}", storage, anti_affinity=0.3) for i in range(CANDIDATES)]
    occupants = [_occupant(dice, f"old-{i}", storage) for i in range(crowd)]
    # When a pod finishes, the scheduler forgets its host ports even if another pod holds them too.
    # No snapshot can show that history, so the finished pods come and go first.
    occupants.sort(key=lambda pod: pod.get("status", {}).get("phase") not in FINISHED)
    objects = [
        *(namespace(n, neighbours.labels(dice, neighbours.NAMESPACE_LABELS)) for n in NAMESPACES),
        *(nodes.random_node(dice, name) for name in names),
        *occupants,
        *(_nominee(dice, f"nominee-{i}", storage) for i in range(dice.pick(0, 2, 4))),
        *candidates,
        *storage.objects,
    ]
    return Cluster(names, objects, candidates)


def stage(lab, cluster):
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
