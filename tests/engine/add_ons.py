"""Builds the objects of autoscalers and queues."""

import json

from tests.engine.scenes import NOW, ago, event, owned
from tests.lab.builders import node, resource

POOL = "karpenter.sh/nodepool"


def conditions(**states):
    """Each state is a status, or a status with a reason and a message."""
    parts = {kind: [s] if isinstance(s, str) else s for kind, s in states.items()}
    keys = ("status", "reason", "message")
    return [{"type": kind, **dict(zip(keys, s, strict=False))} for kind, s in parts.items()]


def rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_pool(name, *requirements, labels=None, used=None, state=None, **spec):
    inner = {
        key: spec.pop(key) for key in ("taints", "startupTaints", "nodeClassRef") if key in spec
    }
    template = {
        "metadata": {"labels": labels or {}},
        "spec": {"requirements": requirements, **inner},
    }
    status = {"conditions": conditions(**state or {"Ready": "True"}), "resources": used or {}}
    return resource(
        "karpenter.sh/v1", "NodePool", name, spec={"template": template, **spec}, status=status
    )


def pool_node(name, pool="general", minutes=600, **options):
    built = node(name, **options | {"labels": {POOL: pool} | options.get("labels", {})})
    built["metadata"]["creationTimestamp"] = ago(minutes)
    return built


def node_claim(name, minutes, on="", room=None, **states):
    metadata = {"creationTimestamp": ago(minutes), "labels": {POOL: name.rpartition("-")[0]}}
    status = {"conditions": conditions(**states), "nodeName": on, "allocatable": room or {}}
    return resource("karpenter.sh/v1", "NodeClaim", name, metadata=metadata, status=status)


def nominated(pod, where, minutes=1):
    return event(pod, "Nominated", f"Pod should schedule on: {where}", minutes, "karpenter")


def event_about(kind, name, reason, message, namespace="default", minutes=1):
    built = event(name, reason, message, minutes)
    built["involvedObject"]["kind"], built["metadata"]["namespace"] = kind, namespace
    return built


def node_group(name, size, most, scale_up="NoActivity", error="", lost=0):
    counts = {"longUnregistered": lost}
    health = {
        "status": "Healthy",
        "cloudProviderTarget": size,
        "maxSize": most,
        "nodeCounts": counts,
    }
    backoff = {"errorMessage": error}
    return {"name": name, "health": health, "scaleUp": {"status": scale_up, "backoffInfo": backoff}}


def autoscaler_status(*groups, health="Healthy", updated=NOW, text=None):
    status = {"clusterWide": {"health": {"status": health}}, "nodeGroups": groups}
    stamp = {
        "cluster-autoscaler.kubernetes.io/last-updated": f"{updated:%F %T}.123456789 +0000 UTC"
    }
    return resource(
        "v1",
        "ConfigMap",
        "cluster-autoscaler-status",
        "kube-system",
        metadata={"annotations": stamp},
        data={"status": text or json.dumps(status)},
    )


def local_queue(name="team", cluster_queue="shared", **spec):
    spec = {"clusterQueue": cluster_queue, **spec}
    return resource("kueue.x-k8s.io/v1beta2", "LocalQueue", name, "default", spec=spec)


def cluster_queue(cpu, used=0, status=None, quota=None, **spec):
    flavor = {"name": "any", "resources": [{"name": "cpu", "nominalQuota": cpu, **(quota or {})}]}
    spec = {"resourceGroups": [{"flavors": [flavor]}], "namespaceSelector": {}, **spec}
    reserved = [{"name": "any", "resources": [{"name": "cpu", "total": used}]}]
    status = {"flavorsReservation": reserved, **(status or {})}
    return resource("kueue.x-k8s.io/v1beta2", "ClusterQueue", "shared", spec=spec, status=status)


def kueue_workload(job, pods, cpu, message=None, queue="team", status=None, also=None, **spec):
    containers = [{"name": "app", "resources": {"limits": {"cpu": cpu, **(also or {})}}}]
    pod_sets = [{"name": "main", "count": pods, "template": {"spec": {"containers": containers}}}]
    stated = (
        {"conditions": conditions(QuotaReserved=("False", "Pending", message))} if message else {}
    )
    built = resource(
        "kueue.x-k8s.io/v1beta2",
        "Workload",
        f"job-{job['metadata']['name']}-1a2b3",
        "default",
        spec={"queueName": queue, "podSets": pod_sets, **spec},
        status=status or stated,
    )
    owned(built, job)["metadata"]["ownerReferences"][0]["apiVersion"] = job["apiVersion"]
    return built


def pod_group(size, phase="Inqueue", **spec):
    spec, status = {"minMember": size, **spec}, {"phase": phase}
    api = "scheduling.volcano.sh/v1beta1"
    return resource(api, "PodGroup", "ring", "default", spec=spec, status=status)


def volcano_queue(name="default", state="Open", allocated=None, **capability):
    status = {"state": state, "allocated": allocated or {}}
    api = "scheduling.volcano.sh/v1beta1"
    return resource(api, "Queue", name, spec={"capability": capability}, status=status)
