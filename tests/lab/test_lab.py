"""The lab's own promises, on which other tests' verdicts rest."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.lab import (
    FILTERS,
    Unavailable,
    debian_program,
    node,
    pod,
    programs,
    resource,
    wait_for,
    workload,
)
from tests.lab.sweep import SWEPT

ROOT = Path(__file__).parents[2]
DISK = {"accessModes": ["ReadWriteOnce"]}
SPECS = {
    "batch/v1/CronJob": {
        "schedule": "0 0 1 1 *",
        "jobTemplate": {"spec": workload("Job", name="x")["spec"]},
    },
    "autoscaling/v2/HorizontalPodAutoscaler": {
        "maxReplicas": 1,
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "x"},
    },
    "v1/PersistentVolumeClaim": DISK | {"resources": {"requests": {"storage": "1Gi"}}},
    "v1/PersistentVolume": DISK | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/x"}},
    "v1/ResourceQuota": {},
    "v1/LimitRange": {},
    "coordination.k8s.io/v1/Lease": {},
}
ONE_OF_EACH = [
    node("x"),
    pod("x"),
    *(
        workload(k, name=k.lower())
        for k in ("Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet")
    ),
    *(resource(*kind.rsplit("/", 1), "x", spec=spec) for kind, spec in SPECS.items()),
    resource("v1", "ConfigMap", "x"),
    resource("apps/v1", "ControllerRevision", "x", revision=1, data={}),
    resource("storage.k8s.io/v1", "StorageClass", "x", provisioner="x"),
]


def test_the_oracle_judges_each_filter_apart(lab):
    lab.create(node("tainted", taints=["team=ml:NoSchedule"]))
    lab.create(node("small", cpu=1))
    expected = {name: {"tainted", "small"} for name in FILTERS}
    expected |= {"TaintToleration": {"small"}, "NodeResourcesFit": {"tainted"}, "all": set()}
    wait_for("both refusals", lambda: lab.oracle(pod("web", requests={"cpu": 2})) == expected)


def test_pods_come_to_run_and_are_swept_away(session_lab):
    with session_lab.scratch() as lab:
        lab.create(node("a"))
        lab.create(workload(name="web", replicas=2))
        lab.shell("kubectl rollout status deployment/web")
    assert lab.pods() == lab.list("v1", "Node") == []


def test_the_sweep_finds_every_kind_in_etcd(session_lab):
    """It reads etcd's keys, whose folders are no part of the API."""
    with session_lab.scratch() as lab:
        for each in ONE_OF_EACH:
            lab.create(each)
    assert {f"{each['apiVersion']}/{each['kind']}" for each in ONE_OF_EACH} == set(SWEPT)
    assert not any(map(lab.exists, ONE_OF_EACH))


def test_servers_die_with_the_process_that_started_them():
    script = (
        "import os; from tests.lab.servers import Servers; servers = Servers();"
        "print(servers.spawn('idle', ['sleep', '300'], None).pid, flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        server = psutil.Process(int(owner.stdout.readline()))
        owner.kill()

    def ended():
        try:
            return server.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for("the server's end", ended)


def test_a_missing_program_skips_a_test_but_fails_it_in_ci(tmp_path):
    (tmp_path / "test_needy.py").write_text(
        "from tests.lab import Unavailable\ndef test_it(): raise Unavailable('no etcd here')\n"
    )

    def run(ci):
        command = [sys.executable, "-m", "pytest", "-rs", "-p", "tests.conftest", tmp_path]
        env = os.environ | {"CI": ci}
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    at_home, in_ci = run(""), run("true")
    assert (at_home.returncode, in_ci.returncode) == (0, 1)
    assert "no etcd here" in at_home.stdout
    assert "no etcd here" in in_ci.stdout


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    """Empty the cache and PATH, and return a function that puts a shell script on PATH."""
    monkeypatch.setattr(programs, "CACHE", tmp_path / "cache")
    monkeypatch.setenv("PATH", str(tmp_path))

    def add(name, script=""):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    return add


@pytest.mark.parametrize("name", ["alertmanager", "prometheus-alertmanager"])
def test_a_program_on_path_is_used_as_it_is(on_path, name):
    program = on_path(name)
    assert debian_program("alertmanager") == program


def test_without_apt_a_program_is_unavailable(on_path):
    with pytest.raises(Unavailable, match=r"promtool .*apt-get"):
        debian_program("promtool")


def test_a_failure_of_apt_is_the_reason_given(on_path):
    on_path("apt-get", "echo 'E: no network' >&2; exit 100")
    on_path("apt-cache", "exit 100")
    with pytest.raises(Unavailable, match="E: no network"):
        debian_program("promtool")
