"""Write the files that hold this checkout's promises: `python -m tests.promises.record`.

Run it once, on a release. Running it again on later code would make the tests prove nothing.
"""

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import yaml

from tests.bot.process import alert
from tests.cli.program import run
from tests.deploy.chart import DEPLOY, NAMESPACE
from tests.lab import Lab, namespace, node, pod, wait_for
from tests.lab.argocd import open_crd
from tests.lab.lab import SCHEDULER
from tests.promises import scenes, surface
from tests.promises.product import settings_from
from tests.promises.released import FOLDER, KEY, LABEL, PAUSE, SNAPSHOT

LEAST_SETTINGS = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1"}
EVERY_SETTING = LEAST_SETTINGS | {
    "SLACK_SIGNING_SECRET": "signing",
    "SLACK_API_URL": "https://slack.example/api/",
    "WHYPENDING_HOST": "::1",
    "WHYPENDING_PORT": "9000",
    "WHYPENDING_ALERT_TOKEN": "alerting",
    "WHYPENDING_CHANNEL": "#alerts",
    "WHYPENDING_NAMESPACES": "shop, team-*",
    "WHYPENDING_CHANNELS": "C1,#ops",
    "WHYPENDING_CLUSTER": "prod",
    "WHYPENDING_COMMAND": "/why",
    "WHYPENDING_STATE_NAMESPACE": "state",
    "WHYPENDING_ROLLBACK_USERS": "U1,W2",
    "WHYPENDING_ROLLBACK_GROUPS": "S1,S2",
    "WHYPENDING_ROLLBACK_NAMESPACES": "shop,web-?",
    "WHYPENDING_ROLLBACK_WINDOW": "1d2h30m15s",
    "WHYPENDING_ARGOCD_URL": "https://argo.example",
    "WHYPENDING_ARGOCD_TOKEN": "syncing",
}
EVERY_CHART_VALUE = yaml.safe_load("""
image: {repository: registry.example/bot, tag: "7", pullPolicy: Always, pullSecrets: [registry]}
existingSecret: tokens
cluster: prod
command: /why
channel: CALERTS
channels: [C1, C2]
namespaces: [shop, team-*]
rollback: {users: [U1], groups: [S1], namespaces: [shop], fluxNamespaces: [flux], window: 45m}
argocd: {url: "https://argo.example", caConfigMap: authority}
replicas: 3
priorityClass: {name: urgent, value: 5}
resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 2Gi}}
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]}}
podAnnotations: {team: platform}
extraEnv: [{name: HTTPS_PROXY, value: "http://proxy.example"}]
""")


def save(name, value):
    (FOLDER / f"{name}.json").write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


class Versions(list):
    """Every version of every record, oldest first. Most last for less than a second."""

    def __init__(self, lab):
        threading.Thread(target=self._watch, args=[lab], daemon=True).start()

    def _watch(self, lab):
        path = f"{lab.collection('v1', 'ConfigMap', NAMESPACE)}?watch=true&labelSelector={LABEL}"
        with suppress(httpx.HTTPError), lab.api.stream("GET", path, timeout=None) as stream:
            for line in stream.iter_lines():
                stored = json.loads(line)["object"]
                metadata = {key: stored["metadata"][key] for key in ("name", "namespace", "labels")}
                self.append(stored | {"metadata": metadata})

    def first(self, about, condition):
        """Wait for a version that names a workload and meets a condition."""

        def matches(stored):
            text = stored["data"][KEY]
            return f'"shop","{about}"]' in text and condition(json.loads(text))

        return wait_for(f"a record of {about}", lambda: next(filter(matches, self), None))


def told(record, *keys):
    return all(record.get("told", {}).get(key) for key in keys)


def at_rest(record):
    return told(record, "causes") and not told(record, "claimed_until")


def record_incidents(stage, versions):
    lab, slack, bot = stage.lab, stage.slack, stage.bot
    web = scenes.broken(lab, "web")
    (pending,) = (p for p in scenes.pods_of(lab, web) if p["status"]["phase"] == "Pending")
    slack.command(f"shop/{pending['metadata']['name']}", channel="CINCIDENT")
    yield "incident-half-posted", versions.first("web", lambda r: told(r, "pages", "claimed_until"))
    yield "incident", versions.first("web", at_rest)

    scenes.stuck(lab, *scenes.STORM)
    alerts = [alert(namespace="shop", deployment=name) for name in scenes.STORM]
    bot.webhook(*alerts[:-1], channel="CSTORM")
    versions.first("storm-0", at_rest)
    bot.webhook(alerts[-1], channel="CSTORM")
    yield "storm-with-news", versions.first("storm-10", lambda r: told(r, "news"))
    yield "storm", versions.first("storm-10", lambda r: "spread 11" in str(r.get("told")))

    scenes.stuck(lab, "queued")
    bot.webhook(alert(namespace="shop", deployment="queued"), channel="CQUEUED")
    yield "alerts", versions.first("queued", lambda r: r.get("entries"))

    once = lab.create(pod("once", "shop", requests={"cpu": scenes.BAD}, labels={"app": "once"}))
    scenes.wait_until_stuck(lab, once)
    slack.command("shop/once", channel="CENDED")
    versions.first("once", at_rest)
    lab.patch(once, {"status": {"phase": "Succeeded"}}, "/status")
    yield "incident-ended", versions.first("once", lambda r: r.get("end"))
    yield "incident-ended-and-told", versions.first("once", lambda r: told(r, "ending"))


def record_rollbacks(stage, versions):
    lab, slack = stage.lab, stage.slack

    def click(channel, action):
        def found():
            return [m for m in slack.with_button(action) if m.channel == channel]

        slack.click(wait_for("a button", found)[0], action)

    def roll_back(target, channel):
        slack.command(f"shop/{target}", channel=channel)
        click(channel, "rollback")

    def in_phase(name, phase, *, unsent=False):
        return versions.first(
            name, lambda r: r.get("phase") == phase and bool(r["unsent"]) == unsent
        )

    def annotation(obj):
        return {PAUSE: lab.get(obj)["metadata"]["annotations"][PAUSE]}

    scenes.broken(lab, "db", "StatefulSet")
    roll_back("db", "CNATIVE")
    yield "rollback-native-acting", in_phase("db", "acting")
    yield "rollback-native", in_phase("db", "following", unsent=True)
    yield "rollback-native-closed", in_phase("db", "closed", unsent=True)

    _, owner, source = scenes.flux_managed(lab)
    roll_back("deployment/cart", "CFLUX")
    yield "rollback-flux", in_phase("cart", "paused")
    pauses = {"flux": annotation(owner)}
    lab.patch(source, {"status": {"artifact": {"revision": f"main@sha1:{'b' * 40}"}}})
    click("CFLUX", "resume")
    yield "rollback-flux-resuming", in_phase("cart", "resuming")

    _, app = scenes.argo_managed(lab, stage.argo)
    roll_back("deployment/api", "CARGO")
    yield "rollback-argocd-following", in_phase("api", "following", unsent=True)
    yield "rollback-argocd", in_phase("api", "paused")
    save("pause-annotations", pauses | {"argocd": annotation(app)})


def record_bot(lab):
    with scenes.running_bot(lab) as stage:
        versions = Versions(lab)
        records = dict(record_incidents(stage, versions)) | dict(record_rollbacks(stage, versions))
        save("records", records)
        # Enough of Slack for a later bot to edit and reply to, and for a person to click.
        needed = [
            {"channel": m.channel, "ts": m.ts, "thread_ts": m.thread_ts}
            | {"buttons": {button["action_id"]: button["value"] for button in m.buttons}}
            for m in stage.slack.messages
            if (m.buttons or not m.thread_ts) and m.channel != "CQUEUED"
        ]
        save("slack", needed)
        save("metrics", surface.metrics_of(stage))


def record_snapshot(lab):
    lab.create(namespace("shop", {"team": "shop"}))
    lab.create(namespace("flux-system"))
    lab.create(node("a", zone="east"))
    lab.create(node("b", zone="west", taints=["team=ml:NoSchedule"], cordoned=True))
    lab.create(open_crd("Application"))
    scenes.add_flux_kinds(lab)
    scenes.broken(lab, "web")
    scenes.broken(lab, "db", "StatefulSet")
    scenes.flux_managed(lab)
    for obj in yaml.safe_load(Path(__file__).with_name("snapshot_scene.yaml").read_text()):
        if "status" in obj:
            scenes.create_with_status(lab, obj)
        else:
            lab.create(obj)
    agent = scenes.manifest("agent", scenes.BAD, "DaemonSet")
    agent["metadata"]["annotations"] = {"meta.helm.sh/release-name": "agent"}
    lab.create(agent)
    for name, kind in (("canary", "Rollout"), ("operated", "Database")):
        owner = {"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": name}
        owned = scenes.manifest(name, scenes.BAD, "ReplicaSet")
        owned["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        lab.create(owned)
    for device in ("gpu", "fpga"):
        claims = [{"name": "device", "resourceClaimName": device}]
        wanting = pod(device, "shop", labels={"app": device}, spec={"resourceClaims": claims})
        scenes.wait_until_stuck(lab, lab.create(wanting))
    waiting = {"waiting": {"reason": "CreateContainerConfigError", "message": "no key token"}}
    container = {"name": "app", "image": "app", "imageID": "", "ready": False, "restartCount": 0}
    unstarted = {"containerStatuses": [container | {"state": waiting}]}
    lab.create(pod("misconfigured", "shop", spec={"nodeName": "a"}, status=unstarted))
    lab.create(pod("done", "shop", spec={"nodeName": "a"}, status={"phase": "Succeeded"}))
    lab.create(pod("fine", "shop"))
    lab.settle(quiet=2)
    # Only without the scheduler does a refused pod that fits stay so.
    lab.servers.stop(SCHEDULER)
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    refusal["message"] = "0/2 nodes are available: 2 Insufficient cpu."
    lab.create(pod("retried", "shop", status={"conditions": [refusal]}))
    SNAPSHOT.write_text(run("snapshot", env=lab.env).ok())


def record_command_line():
    save("flags", {command: surface.flags_of(command) for command in surface.COMMANDS})
    reports = surface.every_report()
    save("json", {
        "report": surface.shape_of(reports),
        "listing": surface.shape_of(surface.listings()),
        "words": surface.words_of(reports),
    })  # fmt: skip
    found = surface.snapshot_reports()
    save("snapshot-findings", {target: surface.facts_of(found[target]) for target in found})


def record_configuration():
    examples = {"defaults": LEAST_SETTINGS, "every setting": EVERY_SETTING}
    save(
        "settings", {n: {"env": env, "read as": settings_from(env)} for n, env in examples.items()}
    )
    plain = surface.rendered({})
    examples = {
        "every value": EVERY_CHART_VALUE,
        "an existing priority class": {"priorityClass": {"create": False, "name": "ours"}},
    }
    save("chart", {
        "defaults": yaml.safe_load((DEPLOY / "chart/values.yaml").read_text()),
        "examples": {
            name: {"values": values, "effects": sorted(surface.rendered(values) - plain)}
            for name, values in examples.items()
        },
    })  # fmt: skip


def main():
    if FOLDER.exists():
        sys.exit(f"{FOLDER.name} is recorded already. Name a new FOLDER in released.py.")
    FOLDER.mkdir()
    for record in (record_bot, record_snapshot):
        with Lab() as lab:
            record(lab)
    record_command_line()
    record_configuration()


if __name__ == "__main__":
    main()
