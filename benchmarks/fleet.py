"""What a fleet costs in memory, and what hard incidents cost a person with an easy question."""

import contextlib
import io
import itertools
import statistics
import threading
import time

import psutil

from benchmarks import cluster
from benchmarks.serving import command_seconds, memory
from tests.bot.process import Bot, alert
from tests.lab import pod, resource
from tests.lab.builders import HOST
from tests.slack_standin import Slack

MEMBERS = 10
COMMANDS = 30
VOLUMES_PER_NODE = 10
HARD = [f"pod/on-local-disk-{number}" for number in range(3)] + [cluster.STUCK_ROLLOUT]
EASY = "pod/claim-missing"
# Not a multiple of the time between alerts, so that commands fall in every part of the work.
SECONDS_BETWEEN_COMMANDS = 0.7
SECONDS_BETWEEN_ALERTS = 2


@contextlib.contextmanager
def _bot(lab, name, **settings):
    """It has a namespace of its own for records, so that it follows no earlier bot's incidents."""
    settings["WHYPENDING_STATE_NAMESPACE"] = name
    # `Bot` prints the process's log when it ends.
    with (
        contextlib.redirect_stdout(io.StringIO()),
        Slack() as slack,
        Bot(slack, lab.kubeconfig, **settings) as bot,
    ):
        yield bot


def memory_of(lab, members):
    """Each member is this lab, under another name, with a connection and a cache of its own."""
    names = [f"member-{number}" for number in range(members)]
    fleet = ",".join(f"{name}=lab" for name in names)
    with _bot(lab, f"team-{members}", WHYPENDING_CLUSTERS=fleet) as bot:
        for number, name in zip(range(MEMBERS), itertools.cycle(names)):
            command_seconds(bot, f"{cluster.STUCK_ROLLOUT} --cluster {name}", f"C{number}")
        return memory(bot)


def _local_volume(node, number):
    on_node = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}
    spec = {
        "storageClassName": "local", "capacity": {"storage": "100Gi"}, "local": {"path": "/disk"},
        "accessModes": ["ReadWriteOnce"],
        "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
    }  # fmt: skip
    return resource("v1", "PersistentVolume", f"{node}-{number}", spec=spec)


def _mounting(target, claim, cpu):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    return pod(name=target.partition("/")[2], requests={"cpu": cpu}, spec={"volumes": volumes})


def _stage(lab):
    """Every node has free local volumes, and none has the cpu for the pods that want one."""
    binding = {"provisioner": "kubernetes.io/no-provisioner"}
    binding["volumeBindingMode"] = "WaitForFirstConsumer"
    lab.create(resource("storage.k8s.io/v1", "StorageClass", "local", **binding))
    nodes = [each["metadata"]["name"] for each in lab.list("v1", "Node")]
    pairs = itertools.product(nodes, range(VOLUMES_PER_NODE))
    volumes = itertools.starmap(_local_volume, pairs)
    cluster.create_all(lab, volumes, lambda _: {"phase": "Available"})
    wanted = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    wanted["resources"] = {"requests": {"storage": "50Gi"}}
    for number, target in enumerate(HARD[:-1]):
        claim = f"data-{number}"
        lab.create(resource("v1", "PersistentVolumeClaim", claim, "default", spec=wanted))
        lab.create(_mounting(target, claim, str(5 + number)))
    lab.create(_mounting(EASY, "missing", "100m"))


def _keep_busy(lab, bot, stop):
    """Alert in ever new channels, while the cluster changes, so that nothing is reused."""
    firing = [alert(namespace="default", **dict([each.split("/")])) for each in HARD]
    for turn in itertools.count():
        lab.create(pod(name=f"passer-by-{turn}", spec={"nodeName": "node-00000"}))
        bot.webhook(*firing, channel=f"CHARD{turn}").raise_for_status()
        if stop.wait(SECONDS_BETWEEN_ALERTS):
            return


def _easy_commands(bot, prefix):
    times = []
    for number in range(COMMANDS + 1):
        times.append(command_seconds(bot, EASY, f"{prefix}{number}"))
        time.sleep(SECONDS_BETWEEN_COMMANDS)
    return statistics.mean(times[1:])


def easy_command(lab):
    """It leaves many volumes in the lab, so it goes last."""
    _stage(lab)
    with _bot(lab, "team-20") as bot:
        process, stop = psutil.Process(bot.process.pid), threading.Event()
        figures = {"easy idle": _easy_commands(bot, "CIDLE")}
        alerts = threading.Thread(target=_keep_busy, args=(lab, bot, stop))
        alerts.start()
        try:
            time.sleep(3 * SECONDS_BETWEEN_ALERTS)
            process.cpu_percent()
            figures["easy busy"] = _easy_commands(bot, "CBUSY")
            figures["busy share"] = process.cpu_percent() / 100
        finally:
            stop.set()
            alerts.join()
    return figures
