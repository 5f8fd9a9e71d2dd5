"""Stages the demo's incidents in a real control plane, and records them as snapshots.

Run it with `python -m tests.cli.record_demo`.
"""

from pathlib import Path

import bot.app.demo
from tests.cli.program import run
from tests.lab import Lab, namespace, node, pod, resource, workload
from tests.lab.builders import HOST, ZONE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def pool(lab, name, size, *, tainted=True, **options):
    taints = [f"dedicated={name}:NoSchedule"] * tainted
    for number in range(1, size + 1):
        lab.create(node(f"{name}-{number}", labels={"pool": name}, taints=taints, **options))


def deploy(lab, name, **options):
    lab.create(workload(name=name, namespace="shop", image=f"shop.example/{name}:41", **options))
    lab.shell(f"kubectl -n shop rollout status deployment/{name} --timeout=60s")


def missing_m(lab):
    pool(lab, "general", 2, tainted=False)
    pool(lab, "ml", 6)
    deploy(lab, "web", replicas=2, requests={"cpu": "500m", "memory": "512Mi"})
    lab.shell("kubectl -n shop set resources deployment/web --requests=cpu=50")


def buried_gpus(lab):
    for name, size in {"web": 20, "batch": 14, "search": 10}.items():
        pool(lab, name, size)
    pool(lab, "trainer", 2, cpu=32, resources={"nvidia.com/gpu": 4})
    for name, gpus, host in (("sweep-lr", 3, "trainer-1"), ("notebook-7", 4, "trainer-2")):
        lab.create(pod(name, "ml", limits={"nvidia.com/gpu": gpus}, spec={"nodeName": host}))
    toleration = {"key": "dedicated", "value": "trainer", "effect": "NoSchedule"}
    spec = {"nodeSelector": {"pool": "trainer"}, "tolerations": [toleration]}
    lab.create(workload(name="finetune", namespace="ml", limits={"nvidia.com/gpu": 2}, spec=spec))


def stranded_disk(lab):
    for name, zone in (("db-a1", "eu-1a"), ("db-b1", "eu-1b"), ("db-b2", "eu-1b")):
        lab.create(node(name, zone=zone))
    in_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["eu-1a"]}]}
    access = {"accessModes": ["ReadWriteOnce"]}
    disk = {
        "capacity": {"storage": "200Gi"},
        "csi": {"driver": "disk.csi.example", "volumeHandle": "vol-0a1b"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
    }
    lab.create(resource("v1", "PersistentVolume", "postgres-disk", spec=access | disk))
    claim = access | {"storageClassName": "", "resources": {"requests": {"storage": "200Gi"}}}
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}
    lab.create(workload("StatefulSet", name="postgres", namespace="data", workload=claims))
    lab.shell("""
        kubectl -n data rollout status statefulset/postgres --timeout=60s
        kubectl cordon db-a1
        kubectl -n data delete pod postgres-0
    """)


def rollout_deadlock(lab):
    pool(lab, "general", 3, tainted=False)
    term = {"labelSelector": {"matchLabels": {"app": "checkout"}}, "topologyKey": HOST}
    deploy(lab, "checkout", replicas=3, spec={"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
    lab.shell("kubectl -n shop set image deployment/checkout app=shop.example/checkout:42")


def main():
    folder = Path(bot.app.demo.__file__).with_name("incidents")
    with Lab() as lab:
        for stage in (missing_m, buried_gpus, stranded_disk, rollout_deadlock):
            with lab.scratch():
                for name in ("shop", "ml", "data"):
                    lab.create(namespace(name))
                stage(lab)
                lab.settle(quiet=2)
                recorded = run("snapshot", env=lab.env).ok()
            (folder / f"{stage.__name__.replace('_', '-')}.json").write_text(recorded)


if __name__ == "__main__":
    main()
