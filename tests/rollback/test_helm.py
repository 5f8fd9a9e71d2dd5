"""Releases of the real Helm 3 and 4. Whatever is advised or pressed, the next upgrade must work."""

import json
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.cli.program import run
from tests.deploy.chart import NAMESPACE
from tests.lab import install, wait_for
from tests.rollback.stage import BAD, GOOD, WHYPENDING, shop_workload, staged

TEMPLATE = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: 2
  selector:
    matchLabels: {app: {{ .Release.Name }} }
  template:
    metadata:
      labels: {app: {{ .Release.Name }} }
    spec:
      volumes: [{name: settings, configMap: {name: {{ .Release.Name }}-{{ .Values.config }} } }]
      containers:
        - name: app
          image: shop:{{ .Values.tag }}
          resources: {requests: {cpu: {{ quote .Values.cpu }} } }
          readinessProbe:
            {{ .Values.probe }}: {port: 80}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-{{ .Values.config }}
data: {note: {{ quote .Values.note }} }
"""
VALUES = {"tag": "v1", "cpu": GOOD, "probe": "httpGet", "note": "first", "config": "a"}
# Revisions are matched by their times, which have whole seconds.
BETWEEN_DEPLOYS = 2.1


@pytest.fixture(scope="module")
def stage(session_lab):
    with staged(session_lab) as running:
        yield running


@dataclass
class Release:
    stage: object
    name: str
    helm: Path
    chart: Path

    def __post_init__(self):
        self.workload = shop_workload(self.name, GOOD)
        self._changed_at = 0

    def run(self, command):
        time.sleep(max(self._changed_at + BETWEEN_DEPLOYS - time.monotonic(), 0))
        printed = self.stage.lab.shell(f"PATH={self.helm}:$PATH; {command}")
        self._changed_at = time.monotonic()
        return printed

    def upgrade(self, **values):
        flags = " ".join(f"--set-string {key}={value}" for key, value in values.items())
        self.run(f"helm upgrade --install {self.name} {self.chart} -n shop {flags}")

    def runs(self, tag):
        self.stage.wait_for_image(self.workload, f"shop:{tag}", 2)

    def fails_to_pull(self, tag):
        self.stage.wait_for_a_failed_pull(self.workload, f"shop:{tag}")

    def report(self):
        """Ask with an admin's rights, which show Helm's revisions."""
        question = f"deploy/{self.name}", "-n", "shop", "-o", "json"
        return run("explain", *question, env=self.stage.lab.env).json()

    def assert_the_next_upgrade_works(self):
        self._changed_at = 0
        self.upgrade(tag="v9", cpu="200m")
        self.runs("v9")
        assert self.stage.cpu(self.workload) == "200m"

    @property
    def note(self):
        return self.stage.lab.shell(
            f"kubectl -n shop get cm {self.name}-a -o jsonpath={{.data.note}}"
        )


@pytest.fixture(params=["3", "4"])
def release(request, stage, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")
    (tmp_path / "values.yaml").write_text(json.dumps(VALUES))
    (tmp_path / "templates" / "app.yaml").write_text(TEMPLATE)
    helm = install("kubernetes-helm=3" if request.param == "3" else "kubernetes-helm")
    name = re.sub(r"[^a-z0-9]+", "-", request.node.name)[-30:].strip("-")
    made = Release(stage, name, helm, tmp_path)
    made.upgrade()
    assert stage.lab.shell(f"{helm}/helm version --short").startswith(f"v{request.param}.")
    made.runs("v1")
    yield made
    stage.lab.shell(f"{helm}/helm uninstall {name} -n shop")


def test_after_two_bad_upgrades_the_last_good_revision_is_named(release, stage):
    release.upgrade(note="second")
    for tag in ("v2-missing", "v3-missing"):
        release.upgrade(note="second", tag=tag)
        release.fails_to_pull(tag)

    report = release.report()
    best = report["remedies"][0]
    assert best["commands"] == [f"helm rollback {release.name} 2 -n shop"]
    assert report["changed_by"]["tool"] == "helm" and "kubectl set" not in str(report["remedies"])

    # The bot may not list Secrets, so it says how to pick the revision from the history.
    thread = stage.ask(release.workload)
    assert f"Then run: helm rollback {release.name} REVISION -n shop" in thread.text
    history = json.loads(release.run(f"{thread.commands[0]} -o json"))
    at = re.search(r"before the bad upgrade, which began by ([\d:]{8}) UTC", thread.text)[1]
    times = {e["revision"]: datetime.fromisoformat(e["updated"]).astimezone(UTC) for e in history}
    assert max(n for n, time in times.items() if f"{time:%T}" <= at) - 1 == 2

    check = re.search(r"with: (helm get manifest [^.]*)", thread.text)[1]
    assert "shop:v1" in release.run(check.replace("REVISION", "2"))

    release.run(best["commands"][0])
    release.runs("v1")
    assert release.note == "second"
    release.assert_the_next_upgrade_works()


def test_an_earlier_rollback_does_not_send_it_too_far_back(release):
    release.upgrade(tag="v2-missing")
    release.run(f"helm rollback {release.name} 1 -n shop")
    release.upgrade(note="second")
    release.upgrade(note="second", tag="v3-missing")
    release.fails_to_pull("v3-missing")

    assert release.report()["remedies"][0]["commands"] == [
        f"helm rollback {release.name} 4 -n shop"
    ]


@pytest.mark.parametrize("release", ["3"], indirect=True)
def test_no_revision_is_named_for_a_hotfix_that_helm_never_had(release):
    release.run(f"kubectl -n shop set image deploy/{release.name} app=shop:hotfix")
    release.runs("hotfix")
    release.upgrade(tag="v2-missing")
    release.fails_to_pull("v2-missing")

    assert release.report()["remedies"][0]["commands"] == [f"helm history {release.name} -n shop"]


def test_a_selector_added_by_hand_is_removed_by_hand_and_a_later_upgrade_stays(release, stage):
    selector = json.dumps({"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}})
    release.run(f"kubectl -n shop patch deploy/{release.name} -p '{selector}'")
    release.upgrade(tag="v2")
    stage.wait_until_stuck(release.workload, GOOD)
    stage.lab.settle()

    best = release.report()["remedies"][0]

    assert best["verified"]
    release.run(best["commands"][0])
    release.runs("v2")
    release.assert_the_next_upgrade_works()


@pytest.mark.parametrize("release", ["4"], indirect=True)
def test_scaling_is_not_verified_once_kubectl_has_taken_the_replicas(release, stage):
    release.upgrade(cpu="4")
    release.run(f"kubectl -n shop scale deploy/{release.name} --replicas=9")
    stage.wait_until_stuck(release.workload, "4")

    report = release.report()

    scale = next(each for each in report["remedies"] if each["kinds"] == ["scale"])
    assert not scale["verified"] and "scaled by hand" in scale["unproved"]


@pytest.mark.parametrize("release", ["4"], indirect=True)
def test_no_button_where_the_upgrade_may_have_removed_what_the_old_pods_mount(release, stage):
    release.upgrade(tag="v2-missing", config="b")
    release.fails_to_pull("v2-missing")

    thread = stage.ask(release.workload)

    assert not thread.offer and f"needs ConfigMap {release.name}-a, which" in thread.text


def test_a_bad_change_by_hand_keeps_the_last_good_release(release):
    release.upgrade(tag="v2", note="second")
    release.runs("v2")
    release.run(f"kubectl -n shop set image deploy/{release.name} app=shop:v3-missing")
    release.fails_to_pull("v3-missing")

    report = release.report()

    assert report["changed_by"]["tool"] == "kubectl"
    for command in report["remedies"][0]["commands"]:
        release.run(command)
    release.runs("v2")
    assert release.note == "second"
    release.assert_the_next_upgrade_works()


def test_no_kubectl_command_changes_a_field_of_the_release(release, stage):
    release.upgrade(cpu=BAD)
    stage.wait_until_stuck(release.workload)

    remedies = release.report()["remedies"]

    resize = next(each for each in remedies if "set-resources" in each["kinds"])
    assert resize["title"].startswith(f"In the values of Helm release {release.name}, set cpu")
    assert (resize["commands"], resize["verified"], resize["fits"]) == ([], False, True)
    assert not [each for each in remedies if each["verified"]]
    release.run(remedies[0]["commands"][0])
    release.assert_the_next_upgrade_works()


@pytest.mark.parametrize("by", ["helm", "kubectl"])
def test_the_button_leaves_the_release_upgradable(release, stage, by):
    if by == "helm":
        release.upgrade(tag="v2-missing", cpu="150m", note="second")
    else:
        release.run(f"kubectl -n shop set image deploy/{release.name} app=shop:v2-missing")
    release.fails_to_pull("v2-missing")
    thread = stage.ask(release.workload)

    thread.click()

    thread.wait_for("The rollback worked")
    release.runs("v1")
    assert ("still has the bad change" in thread.text) == (by == "helm")
    assert release.note == ("second" if by == "helm" else "first")
    release.assert_the_next_upgrade_works()


def test_no_button_where_helm_3_would_merge_two_probes_into_one(release, stage):
    release.upgrade(tag="v2-missing", probe="tcpSocket")
    release.fails_to_pull("v2-missing")

    thread = stage.ask(release.workload)

    if release.helm == install("kubernetes-helm"):
        thread.click()
        thread.wait_for("The rollback worked")
    else:
        assert not thread.offer and "the next upgrade of Helm release" in thread.text
    release.upgrade(tag="v3", probe="tcpSocket")
    release.runs("v3")


@pytest.mark.parametrize("release", ["4"], indirect=True)
def test_with_the_opt_in_right_the_bot_names_the_revision(release, stage):
    grant = f"--role=history --serviceaccount={NAMESPACE}:whypending"
    stage.lab.shell(
        "kubectl -n shop create role history --verb=list --resource=secrets;"
        f"kubectl -n shop create rolebinding history {grant}"
    )
    try:
        release.upgrade(tag="v2-missing")
        release.fails_to_pull("v2-missing")
        thread = stage.ask(release.workload)
        snapshot = stage.lab.shell(f"{WHYPENDING} snapshot -n shop")
    finally:
        stage.lab.shell("kubectl -n shop delete role,rolebinding history")

    assert thread.commands[0] == f"helm rollback {release.name} 1 -n shop"
    secrets = [each for each in json.loads(snapshot)["items"] if each["kind"] == "Secret"]
    assert [set(each) for each in secrets] == [{"apiVersion", "kind", "metadata"}] * 2
    release.run(thread.commands[0])
    wait_for("the recovery", lambda: "recovered" in thread.text)
