"""Random containers: their requests, their host ports, and the statuses of a resize."""

from tests.scheduler.random_clusters.nodes import GPU, HUGE_PAGES

IMAGE = "registry.example/app:1"
USUAL = {
    "cpu": ("0", "250m", "250m", "0.5", "500m", "1", "0.0001"),
    "memory": ("0", "256Mi", "512Mi", "0.5Gi", "1Gi", "1G", "5e8", "400m"),
    "ephemeral-storage": ("0", "256Mi", "512Mi"),
}
# The API wants pod-level requests to cover the containers'.
UNDER_POD_LEVEL = {"cpu": ("10m", "50m"), "memory": ("16Mi", "32Mi")}
POD_LEVEL = {"cpu": ("500m", "1", "2"), "memory": ("512Mi", "1Gi", "3Gi")}
HOST_PORTS = [(port, protocol) for port in (80, 443) for protocol in ("TCP", "UDP")]
HOST_IPS = ("", "0.0.0.0", "10.0.0.1", "10.0.0.2", "::")


def _resources(dice, amounts):
    resources = {"requests": {}, "limits": {}}
    for name, choices in amounts.items():
        if dice.chance(0.6):
            # A limit alone is copied into the request.
            resources[dice.pick("requests", "requests", "limits")][name] = dice.choice(choices)
    return resources


def _container(dice, name, amounts):
    resources = _resources(dice, amounts)
    if dice.chance(0.06):
        resources["limits"][GPU] = dice.pick("0", "1", "2")
    if amounts is USUAL and "cpu" in resources["requests"] and dice.chance(0.1):
        resources["limits"][HUGE_PAGES] = dice.pick("2Mi", "4Mi")
    return {"name": name, "image": IMAGE, "resources": resources}


def _open_ports(dice, containers, *, host_network):
    for port, protocol in dice.some(HOST_PORTS, 1, 2):
        entry = {"containerPort": port, "protocol": protocol}
        if not host_network:
            entry |= dice.maybe(0.9, hostPort=port, hostIP=dice.choice(HOST_IPS))
        dice.choice(containers).setdefault("ports", []).append(entry)


def containers(dice):
    """Return the part of a pod's spec that takes room and ports."""
    pod_level = dice.maybe(0.15, resources=_resources(dice, POD_LEVEL))
    amounts = UNDER_POD_LEVEL if pod_level else USUAL
    regular = [_container(dice, f"app-{i}", amounts) for i in range(dice.pick(1, 1, 2))]
    initial = [
        _container(dice, f"init-{i}", amounts) | dice.maybe(0.5, restartPolicy="Always")
        for i in range(dice.pick(0, 0, 1, 2, 3))
    ]
    network = dice.maybe(0.15, hostNetwork=True)
    if dice.chance(0.5):
        _open_ports(dice, regular + initial, host_network=bool(network))
    overhead = dice.maybe(0.15, runtimeClassName="sandboxed")
    return {"containers": regular, "initContainers": initial} | pod_level | network | overhead


def resize_status(dice, spec):
    """Return the status of a running pod whose containers hold other amounts than they ask."""

    def amounts():
        return {name: dice.choice(USUAL[name]) for name in dice.some(("cpu", "memory"), 1, 2)}

    def status(container):
        return {
            "name": container["name"], "image": IMAGE, "imageID": "", "ready": True,
            "restartCount": 0, "state": {"running": {}},
            **dice.maybe(0.8, resources=dice.maybe(0.9, requests=amounts())),
            **dice.maybe(0.6, allocatedResources=amounts()),
        }  # fmt: skip

    reason = dice.pick("Infeasible", "Deferred")
    return {
        "phase": "Running",
        "containerStatuses": [status(container) for container in spec["containers"]],
        "initContainerStatuses": [status(container) for container in spec["initContainers"]],
        **dice.maybe(0.6, conditions=[{"type": "PodResizePending", "status": "True",
                                       "reason": reason}]),
    }  # fmt: skip
