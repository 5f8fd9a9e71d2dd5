"""Builds the objects that a control plane would hold, without one."""

import copy
from datetime import UTC, datetime, timedelta

from diagnosis import Options, Ref, Snapshot, diagnose
from diagnosis.model.kinds import KINDS, from_builtins
from diagnosis.model.node import UNREACHABLE
from tests.lab.builders import HOST, node, pod, resource, workload

NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
REFUSED = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "Unschedulable",
    "message": "0/1 nodes are available: 1 node(s) had a problem.",
}


def ago(minutes):
    return (NOW - timedelta(minutes=minutes)).isoformat()


def pending(name, namespace="default", **options):
    built = pod(name, namespace, **{"status": {"conditions": [REFUSED]}} | options)
    built["metadata"]["creationTimestamp"] = ago(10)
    return built


def running(name, on, namespace="default", **options):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    built = pending(name, namespace, **{"status": status} | options)
    built["spec"]["nodeName"] = on
    return built


def owned(obj, owner):
    reference = {"kind": owner["kind"], "name": owner["metadata"]["name"], "controller": True}
    obj["metadata"]["ownerReferences"] = [reference]
    return obj


def _pods_of(template, owner, places, labels, name_of):
    for index, place in enumerate(places):
        options = {"labels": template["metadata"]["labels"] | labels}
        options["spec"] = copy.deepcopy(template["spec"])
        name = name_of(index)
        yield owned(running(name, place, **options) if place else pending(name, **options), owner)


def deployment(*revisions, name="web", **shared):
    """Each revision is its pod options plus `on`: a node, or None, for each of its pods."""
    shared.setdefault("replicas", len(revisions[0]["on"]))
    top = workload(name=name, **shared | revisions[-1])
    objects = [top]
    for number, revision in enumerate(revisions, 1):
        sizes = {"replicas": len(revision["on"])}
        made = owned(workload("ReplicaSet", name=name, **shared | revision | sizes), top)
        labels = {"pod-template-hash": f"h{number}"}
        made["metadata"] |= {
            "name": f"{name}-h{number}",
            "labels": labels,
            "annotations": {"deployment.kubernetes.io/revision": str(number)},
            "creationTimestamp": ago(11 + 600 * (len(revisions) - number)),
        }
        name_of = f"{name}-h{number}-{{}}".format
        objects += [
            made,
            *_pods_of(made["spec"]["template"], made, revision["on"], labels, name_of),
        ]
    return objects


def stateful_set(*revisions, name="db", **shared):
    """The pods of the revisions, in order, take the ordinals."""
    shared.setdefault("replicas", sum(len(revision["on"]) for revision in revisions))
    shared.setdefault("workload", {"updateStrategy": {"rollingUpdate": {"partition": 0}}})
    top = workload("StatefulSet", name=name, **shared | revisions[-1])
    top["status"] = {"currentRevision": f"{name}-r1", "currentReplicas": len(revisions[0]["on"])}
    objects, names = [top], (f"{name}-{ordinal}" for ordinal in range(100))
    for number, revision in enumerate(revisions, 1):
        template = workload(name=name, **shared | revision)["spec"]["template"]
        stored = resource(
            "apps/v1",
            "ControllerRevision",
            f"{name}-r{number}",
            "default",
            revision=number,
            data={"spec": {"template": template}},
        )
        labels = {"controller-revision-hash": f"{name}-r{number}"}
        objects.append(owned(stored, top))
        objects += _pods_of(template, top, revision["on"], labels, lambda _: next(names))
    return objects


def lost(name, minutes=7, **options):
    """A node whose kubelet went silent."""
    taints = [f"{UNREACHABLE}:{effect}" for effect in ("NoSchedule", "NoExecute")]
    built = node(name, ready="Unknown", **options | {"taints": taints + options.get("taints", [])})
    built["status"]["conditions"][0]["lastTransitionTime"] = ago(minutes)
    return built


def terminating(obj):
    obj["metadata"]["deletionTimestamp"] = ago(2)
    return obj


def crashing(pod, reason="Error", exit_code=1):
    status = {
        "name": "app",
        "restartCount": 7,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": exit_code, "reason": reason}},
    }
    pod["status"] = {"phase": "Running", "containerStatuses": [status]}
    return pod


def created(minutes, *objects):
    for obj in objects:
        obj["metadata"]["creationTimestamp"] = ago(minutes)
    return list(objects)


def in_namespace(name, objects):
    for obj in objects:
        obj["metadata"]["namespace"] = name
    return objects


def controlled(obj, api_version, kind, name):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "controller": True}
    obj["metadata"]["ownerReferences"] = [owner]
    return obj


def event(about, reason, message, minutes=1, source="kubelet"):
    return resource(
        "v1",
        "Event",
        f"{reason}.{minutes}",
        "default",
        involvedObject={"kind": "Pod", "name": about},
        reason=reason,
        message=message,
        source={"component": source},
        lastTimestamp=ago(minutes),
    )


def anti_affinity(app, key=HOST, **more):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **more}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


def snapshot_of(*objects, **settings):
    flat = [each for group in objects for each in (group if isinstance(group, list) else [group])]
    slim = [from_builtins(each, KINDS[each["kind"]].type) for each in flat]
    return Snapshot.of(slim, **{"server_version": "v1.34.3"} | settings)


def explain(target, *objects, options=None, **settings):
    kind, name = target.split("/")
    snapshot = snapshot_of(*objects, **settings)
    return diagnose(snapshot, Ref(kind, "default", name), NOW, options or Options())


def verified(report):
    return [remedy.kinds for remedy in report.remedies if remedy.verified]


def kinds(report):
    return [kind for each in report.remedies for kind in each.kinds]


def remedy(report, kind):
    return next(each for each in report.remedies if kind in each.kinds)
