"""Small builders of Kubernetes objects, as plain JSON."""

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
FROZEN = "lab/frozen"


def resource(api_version, kind, name, namespace=None, *, metadata=None, **fields):
    """Build any object from its top-level fields, such as `spec`."""
    place = {"name": name, "namespace": namespace} if namespace else {"name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": place | (metadata or {}), **fields}


def namespace(name, labels=None):
    return resource("v1", "Namespace", name, metadata={"labels": labels or {}})


def node(name, **options):
    """Build a node.

    Options: `cpu`, `memory`, `pods`, `resources`, `labels`, `zone`, `taints` (as `k=v:Effect`),
    `cordoned`, `ready`, `conditions`.
    """
    resources = {"cpu": "4", "memory": "16Gi", "pods": "110", "ephemeral-storage": "100Gi"}
    resources |= {k: str(options[k]) for k in ("cpu", "memory", "pods") if k in options}
    resources |= {k: str(v) for k, v in options.get("resources", {}).items()}
    labels = {HOST: name, "kubernetes.io/os": "linux", **options.get("labels", {})}
    if "zone" in options:
        labels[ZONE] = options["zone"]
    taints = []
    for text in options.get("taints", []):
        pair, effect = text.rsplit(":", 1)
        key, _, value = pair.partition("=")
        taints.append({"key": key, "value": value, "effect": effect})
    conditions = {"Ready": options.get("ready", "True"), **options.get("conditions", {})}
    return resource(
        "v1", "Node", name, metadata={"labels": labels},
        spec={"taints": taints, "unschedulable": options.get("cordoned", False)},
        status={
            "capacity": resources, "allocatable": resources,
            "conditions": [{"type": t, "status": s} for t, s in conditions.items()],
        },
    )  # fmt: skip


def _pod_spec(options):
    container = {"name": "app", "image": options.get("image", "registry.example/app:1")}
    container["resources"] = {k: options[k] for k in ("requests", "limits") if k in options}
    return {"containers": [container | options.get("container", {})], **options.get("spec", {})}


def pod(name, namespace="default", **options):
    """Build a one-container pod.

    Options: `labels`, `image`, `requests`, `limits`, `container` and `spec` (more of their
    fields), and `status`, which the kubelet stand-in then leaves alone.
    """
    metadata = {"labels": options.get("labels", {})}
    built = resource("v1", "Pod", name, namespace, metadata=metadata, spec=_pod_spec(options))
    if "status" in options:
        built["metadata"]["annotations"] = {FROZEN: "true"}
        built["status"] = options["status"]
    return built


def workload(kind="Deployment", *, name, namespace="default", **options):
    """Build a workload from a pod's options, `replicas`, and `workload` (more of its spec)."""
    labels = {"app": name, **options.get("labels", {})}
    spec = {"template": {"metadata": {"labels": labels}, "spec": _pod_spec(options)}}
    replicas = options.get("replicas", 1)
    if kind == "Job":
        spec |= {"parallelism": replicas, "completions": replicas}
        spec["template"]["spec"].setdefault("restartPolicy", "Never")
    else:
        spec["selector"] = {"matchLabels": {"app": labels["app"]}}
    if kind not in ("Job", "DaemonSet"):
        spec["replicas"] = replicas
    api_version = "batch/v1" if kind == "Job" else "apps/v1"
    return resource(api_version, kind, name, namespace, spec=spec | options.get("workload", {}))
