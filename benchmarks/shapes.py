"""Clusters that are hard for the engine, at any size. In each, Deployment `web` is stuck."""

from diagnosis import Ref
from tests.engine.scenes import REQUIRED, created, deployment, pending, running, snapshot_of
from tests.lab.builders import HOST, namespace, node, resource

TARGET = Ref("Deployment", "default", "web")
# In minutes: too old to be blamed as new.
_SETTLED = 600
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def _asking(cpu, **spec):
    return {"requests": {"cpu": cpu, "memory": "128Mi"}, "spec": spec}


def _nodes(number, *occupants):
    """Each node has 16 cores, and a pod for each of these cpu requests."""
    for index in range(number):
        name = f"n{index}"
        pods = [
            running(f"f{index}-{place}", name, "fill", labels={"app": "f"}, **_asking(cpu))
            for place, cpu in enumerate(occupants)
        ]
        yield created(_SETTLED, node(name, cpu=16, memory="64Gi", zone=f"z{index % 3}"), *pods)


def _full_nodes(number):
    return _nodes(number, *["1590m"] * 10)


def pvs(size):
    """That many nodes, each with ten free local volumes and too little cpu."""
    local = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    yield from _nodes(size, "15")
    yield resource(
        "storage.k8s.io/v1", "StorageClass", "local",
        provisioner="kubernetes.io/no-provisioner", volumeBindingMode="WaitForFirstConsumer",
    )  # fmt: skip
    for index in range(10 * size):
        here = {
            "matchExpressions": [{"key": HOST, "operator": "In", "values": [f"n{index // 10}"]}]
        }
        spec = local | {
            "capacity": {"storage": "100Gi"},
            "local": {"path": "/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        }
        yield resource(
            "v1", "PersistentVolume", f"pv{index}", spec=spec, status={"phase": "Available"}
        )
    spec = local | {"resources": {"requests": {"storage": "50Gi"}}}
    yield resource(
        "v1", "PersistentVolumeClaim", "data", "default", spec=spec, status={"phase": "Pending"}
    )
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    yield deployment({"on": [None], **_asking("2", volumes=[volume])})


def anti(size):
    """That many nodes, and a tenth more replicas. Ten anti-affinity terms keep them apart."""
    terms = [
        {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST}
        for app in ("web", *(f"other-{number}" for number in range(9)))
    ]
    places = [f"n{index}" for index in range(size)] + [None] * (size // 10)
    yield from _nodes(size)
    yield deployment(
        {"on": places, **_asking("100m", affinity={"podAntiAffinity": {REQUIRED: terms}})}
    )


def many(size):
    """That many Deployments of two stuck pods, in seven sizes, on half as many full nodes."""
    yield from _full_nodes(size // 2)
    yield deployment({"on": [None] * 2, **_asking("1")})
    for number in range(size):
        revision = {"on": [None] * 2, **_asking(f"{500 + number % 7 * 100}m")}
        yield deployment(revision, name=f"service-{number}")


def bare(size):
    """That many stuck pods without an owner, on half as many full nodes."""
    yield from _full_nodes(size // 2)
    yield deployment({"on": [None] * 2, **_asking("1")})
    for number in range(size):
        yield pending(f"task-{number}", labels={"job": "etl"}, **_asking("1"))


def cordoned(size):
    """That many Deployments of two stuck pods. Three small nodes are full, and 30 are cordoned."""
    for index in range(3):
        occupant = running(f"infra-{index}", f"n{index}", "fill", **_asking("1950m"))
        yield created(_SETTLED, node(f"n{index}", cpu=2, zone=f"z{index}"), occupant)
    for index in range(3, 33):
        idle = node(
            f"n{index}", cpu=8, memory="64Gi", zone=f"z{index % 3}", labels={"pool": "apps"}
        )
        idle["spec"] |= {"unschedulable": True, "taints": [_CORDON]}
        yield created(_SETTLED, idle)
    for number in range(size):
        name = "web" if number == size // 2 else f"service-{number}"
        yield deployment({"on": [None] * 2, **_asking("200m")}, name=name)


def wanted(replicas):
    """A Deployment that wants that many. 100 nodes hold 400 of them, and 500 more are waiting."""
    places = [f"n{index // 4}" for index in range(400)] + [None] * 500
    top, made, *pods = deployment({"on": places, **_asking("4")}, replicas=replicas)
    made["spec"]["replicas"] = replicas
    yield from _nodes(100)
    yield [top, made, *pods]


SHAPES = (pvs, anti, many, bare, cordoned)


def snapshot(shape, size):
    return snapshot_of(namespace("default"), *shape(size))
