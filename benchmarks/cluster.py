"""A large cluster of life-size objects, with a pod that fits nowhere and a stuck rollout."""

import asyncio
import ssl
from hashlib import sha256

import aiohttp

from tests.lab import namespace, resource
from tests.lab.builders import HOST, ZONE
from tests.lab.kubelet import running_status

PODS_PER_NODE = 30
# With fewer, an app would have two pods on one node, against its own anti-affinity.
FEWEST_NODES = 2 * PODS_PER_NODE
POOLS = ("general",) * 7 + ("batch", "gpu", "system")
NAMESPACES = ("default", *(f"team-{i}" for i in range(1, 50)))
STUCK_POD, STUCK_ROLLOUT = "pod/stuck", "deployment/checkout"


def _image(name):
    return f"registry.invalid/shop/{name}@sha256:{sha256(name.encode()).hexdigest()}"


def _node_name(index):
    return f"node-{index:05}"


def _node(index):
    name, pool = _node_name(index), POOLS[index % 10]
    labels = {
        HOST: name, ZONE: f"eu-1{'abc'[index % 3]}", "topology.kubernetes.io/region": "eu-1",
        "pool": pool, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "m6i.4xlarge",
        **{f"cloud.invalid/attribute-{i}": f"value-{index % (i + 2)}" for i in range(8)},
    }  # fmt: skip
    taints = [{"key": "dedicated", "value": pool, "effect": "NoSchedule"}] * (pool != "general")
    # Its pods ask for 300m each, which leaves 1 or 4 cores free.
    cpu = PODS_PER_NODE * 300 + (1000 if index % 4 == 1 else 4000)
    room = {"cpu": f"{cpu}m", "memory": "62Gi", "pods": "110"}
    conditions = [
        {"type": kind, "status": str(kind == "Ready"), "reason": f"Kubelet{kind}",
         "message": "kubelet is posting its status", "lastHeartbeatTime": "2026-01-01T00:00:00Z",
         "lastTransitionTime": "2026-01-01T00:00:00Z"}
        for kind in ("MemoryPressure", "DiskPressure", "PIDPressure", "Ready")
    ]  # fmt: skip
    images = [{"names": [_image(f"app-{index + i}")], "sizeBytes": 10**8} for i in range(20)]
    status = {"capacity": room, "allocatable": room, "conditions": conditions, "images": images}
    return resource(
        "v1", "Node", name, metadata={"labels": labels}, spec={"taints": taints}, status=status
    )


def _container(name, port, cpu):
    probe = {"httpGet": {"path": "/healthz", "port": port}, "initialDelaySeconds": 5}
    return {
        "name": name, "image": _image(name), "ports": [{"containerPort": port}],
        "env": [{"name": f"SETTING_{i}", "value": f"{name}-value-{i}"} for i in range(5)],
        "resources": {"requests": {"cpu": cpu, "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
        "livenessProbe": probe, "readinessProbe": probe,
        "volumeMounts": [{"name": "config", "mountPath": "/etc/config", "readOnly": True}],
    }  # fmt: skip


def _spec(app, cpu, *, exclusive):
    spec = {
        "containers": [_container(app, 8080, cpu), _container("proxy", 9090, "50m")],
        "volumes": [{"name": "config", "configMap": {"name": app}}],
    }
    if exclusive:
        term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST}
        rule = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        spec["affinity"] = {"podAntiAffinity": rule}
    return spec


def _spread(labels, **more):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **more}
    return {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": labels}}]}


def occupant(number, nodes, generation=0):
    """Return one of the `nodes * PODS_PER_NODE` bound pods. Each app has 60, on as many nodes."""
    index, app = number // PODS_PER_NODE, number % (nodes // 2)
    spec = _spec(f"app-{app}", "250m", exclusive=app % 10 == 0) | {"nodeName": _node_name(index)}
    if POOLS[index % 10] != "general":
        spec["tolerations"] = [{"key": "dedicated", "operator": "Exists"}]
    labels = {"app": f"app-{app}", "tier": f"tier-{app % 4}", "pod-template-hash": f"{app:010x}"}
    name = f"app-{app}-{number}-{generation}"
    return resource("v1", "Pod", name, NAMESPACES[app % 50], metadata={"labels": labels}, spec=spec)


def _stuck_pod():
    """Four filters have work to do, and the spread rejects whatever the others let through."""
    for index in (1, 3, 5):
        spec = _spec("anchor", "10m", exclusive=False) | {"nodeName": _node_name(index)}
        labels = {"app": "anchor", "tier": "tier-0"}
        yield resource("v1", "Pod", f"anchor-{index}", "default", metadata={"labels": labels},
                       spec=spec)  # fmt: skip
    spec = _spec("app-0", "2", exclusive=True) | _spread({"tier": "tier-0"}, minDomains=4)
    spec["nodeSelector"] = {"pool": "general", "cloud.invalid/attribute-0": "value-1"}
    labels = {"app": "app-0", "tier": "tier-0"}
    yield resource("v1", "Pod", "stuck", "default", metadata={"labels": labels}, spec=spec)


def _owned_by(obj):
    owner = {key: obj[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return {"ownerReferences": [owner | {key: obj["metadata"][key] for key in ("name", "uid")}]}


def _stuck_rollout():
    """Nine of twelve replicas serve, and six of the next revision ask for more than is free.

    A consumer that creates these objects puts the server's uid in each before taking the next.
    """
    app = {"app": "checkout"}

    def apps_object(kind, name, revision, labels, replicas, cpu, **metadata):
        spec = _spec("checkout", cpu, exclusive=True) | _spread(app)
        template = {"metadata": {"labels": labels}, "spec": spec}
        annotations = {"deployment.kubernetes.io/revision": str(revision)}
        return resource(
            "apps/v1", kind, name, "default",
            metadata={"uid": name, "labels": labels, "annotations": annotations, **metadata},
            spec={"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
            status={"observedGeneration": 1, "replicas": replicas},
        )  # fmt: skip

    yield (deployment := apps_object("Deployment", "checkout", 2, app, 12, "6"))
    hosts = [_node_name(zone + 30 * row) for row in range(2) for zone in range(6)]
    for revision, cpu, nodes in ((1, "500m", hosts[:9]), (2, "6", [None] * 6)):
        name, labels = f"checkout-r{revision}", app | {"pod-template-hash": f"r{revision}"}
        owner = _owned_by(deployment)
        yield (group := apps_object("ReplicaSet", name, revision, labels, len(nodes), cpu, **owner))
        for number, node in enumerate(nodes):
            metadata = {"labels": labels, **_owned_by(group)}
            spec = group["spec"]["template"]["spec"] | ({"nodeName": node} if node else {})
            pod = resource("v1", "Pod", f"{name}-{number}", "default", metadata=metadata, spec=spec)
            yield pod


def release(nodes, size):
    """Return Deployments of six running pods, and manifests with new images. Two are mistaken."""
    general = [_node_name(index) for index in range(nodes) if POOLS[index % 10] == "general"]
    running, manifests = [], []
    for number in range(size):
        name, app = f"service-{number}", {"app": f"service-{number}"}
        labels = app | {"pod-template-hash": "r1"}

        def stated(labels, name=name, number=number, app=app):
            spec = _spec(name, "100m", exclusive=number % 2) | (_spread(app) if number % 3 else {})
            template = {"metadata": {"labels": labels}, "spec": spec}
            return {"replicas": 6, "selector": {"matchLabels": labels}, "template": template}

        top = resource(
            "apps/v1", "Deployment", name, "default", metadata={"uid": name}, spec=stated(app)
        )
        revision = {"annotations": {"deployment.kubernetes.io/revision": "1"}, "labels": labels}
        metadata = {"uid": f"{name}-r1", **revision, **_owned_by(top)}
        group = resource(
            "apps/v1", "ReplicaSet", f"{name}-r1", "default", metadata=metadata, spec=stated(labels)
        )
        running += [top, group]
        for index in range(6):
            spec = stated(labels)["template"]["spec"] | {
                "nodeName": general[(6 * number + index) % len(general)]
            }
            metadata = {"labels": labels, **_owned_by(group)}
            running.append(
                resource("v1", "Pod", f"{name}-r1-{index}", "default", metadata=metadata, spec=spec)
            )
        manifests.append(resource("apps/v1", "Deployment", name, "default", spec=stated(app)))
        manifests[-1]["spec"]["template"]["spec"]["containers"][0]["image"] = _image("next")
    typo, huge = (each["spec"]["template"]["spec"] for each in manifests[:2])
    typo["nodeSelector"] = {"pool": "genral"}
    huge["containers"][0]["resources"]["requests"]["cpu"] = "100"
    return running, manifests


def background(nodes):
    yield from map(_node, range(nodes))
    yield from (occupant(number, nodes) for number in range(nodes * PODS_PER_NODE))


def incidents():
    yield from _stuck_pod()
    yield from _stuck_rollout()


def _status_of(obj):
    return running_status(obj) if obj["spec"].get("nodeName") else None


def started(obj):
    """Give a pod that has a node the status that its kubelet would."""
    return obj | {"status": status} if (status := _status_of(obj)) else obj


def start(lab, obj):
    created = lab.create(obj)
    if status := _status_of(created):
        lab.patch(created, {"status": status}, "/status")
    return created


async def _create_all(lab, objects, status_of):
    """The server adds managedFields, for the object's creator and for whoever sets its status."""

    async def work(session):
        for obj in objects:
            home = lab.collection("v1", obj["kind"], obj["metadata"].get("namespace"))
            async with session.post(home, json=obj) as response:
                created = await response.json()
            if status := status_of(created):
                path = f"{home}/{obj['metadata']['name']}/status"
                async with session.put(path, json=created | {"status": status}) as response:
                    await response.read()

    async with aiohttp.ClientSession(
        str(lab.api.base_url),
        headers={"Authorization": f"Bearer {lab.token}"},
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=lab.authority)),
        raise_for_status=True,
    ) as session:
        await asyncio.gather(*(work(session) for _ in range(16)))


def create_all(lab, objects, status_of=_status_of):
    asyncio.run(_create_all(lab, objects, status_of))


def fill(lab, nodes):
    for name in NAMESPACES:
        lab.create(namespace(name))
    create_all(lab, background(nodes))
    for obj in incidents():
        obj["metadata"]["uid"] = start(lab, obj)["metadata"]["uid"]
