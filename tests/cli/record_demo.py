"""Stages the demo's incidents in a real control plane, and records them as snapshots.

Run it with `python -m tests.cli.record_demo`.
"""

from pathlib import Path

import bot.app.demo
from tests.cli.program import run
from tests.lab import Lab, namespace, node, workload
from tests.lab.builders import HOST
from tests.scheduler.staging import lose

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


def lost_zone(lab):
    for zone in ("eu-1a", "eu-1b", "eu-1c"):
        for number in (1, 2):
            lab.create(node(f"general-{zone[-1]}{number}", labels={"pool": "general"}, zone=zone))
    for name, replicas in {"cart": 6, "search": 9, "payments": 6}.items():
        deploy(lab, name, replicas=replicas, requests={"cpu": 1, "memory": "1Gi"})
    lose(lab, ["general-a1", "general-a2"], minutes=6)


def load_test(lab):
    pool(lab, "general", 3, tainted=False)
    gpu = {"resources": {"nvidia.com/gpu": 1}, "taints": ["nvidia.com/gpu=true:NoSchedule"]}
    lab.create(node("gpu-1", cpu=16, **gpu))
    deploy(lab, "api", replicas=3, requests={"cpu": 1, "memory": "1Gi"})
    lab.settle(quiet=2)
    lab.create(workload(name="loadtest", namespace="perf", replicas=18, requests={"cpu": "500m"}))
    lab.settle()
    lab.shell("kubectl -n shop scale deployment/api --replicas=5")


def rollout_deadlock(lab):
    pool(lab, "general", 3, tainted=False)
    term = {"labelSelector": {"matchLabels": {"app": "checkout"}}, "topologyKey": HOST}
    deploy(lab, "checkout", replicas=3, spec={"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
    lab.shell("kubectl -n shop set image deployment/checkout app=shop.example/checkout:42")


def main():
    folder = Path(bot.app.demo.__file__).with_name("incidents")
    with Lab() as lab:
        for stage in (missing_m, lost_zone, load_test, rollout_deadlock):
            with lab.scratch():
                for name in ("shop", "perf"):
                    lab.create(namespace(name))
                stage(lab)
                lab.settle(quiet=2)
                recorded = run("snapshot", env=lab.env).ok()
            (folder / f"{stage.__name__.replace('_', '-')}.json").write_text(recorded)


if __name__ == "__main__":
    main()
