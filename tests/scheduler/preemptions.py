"""Compares the engine's preemptions with the node and the victims that the real scheduler takes."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from diagnosis.model.kinds import from_builtins
from diagnosis.model.pod import Pod
from diagnosis.scheduling.filters.run import Checks
from diagnosis.scheduling.preemption import preemptions
from tests.lab import scheduling_message, wait_for
from tests.scheduler.comparison import PAUSES
from tests.scheduler.random_clusters import crowded
from tests.scheduler.random_clusters.cluster import staged
from tests.scheduler.reading import snapshot_of


class Outcome(NamedTuple):
    node: str | None
    # A victim that was terminating already shows no change, so it is left out.
    victims: list[str]


@dataclass
class Tally:
    clusters: int = 0
    preempted: int = 0
    not_preempted: int = 0
    unchecked: int = 0
    repeated: int = 0
    by_victims: Counter = field(default_factory=Counter)
    disagreements: list = field(default_factory=list)

    def __str__(self):
        sizes = ", ".join(f"{size}: {count}" for size, count in sorted(self.by_victims.items()))
        return (
            f"{self.clusters} full clusters, {self.preempted} preemptions, "
            f"{self.not_preempted} pods that preempted nothing, "
            f"{len(self.disagreements)} disagreements\n"
            f"  preemptions by number of victims: {sizes}\n"
            f"  {self.repeated} agreed only when repeated; {self.unchecked} more pods unchecked"
        )


def _name(obj):
    return obj["metadata"]["name"]


def _is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def _real_outcome(lab, cluster, candidate):
    """Let the scheduler act on the pod, then put the cluster back as it was."""

    def decided():
        now = lab.get(candidate)
        return now if scheduling_message(now) or "nodeName" in now["spec"] else None

    lab.create(candidate)
    after = wait_for("the scheduler's verdict", decided)
    lab.delete(candidate)
    live = {_name(pod): pod for pod in lab.pods(None)}
    pods = [obj for obj in cluster.objects if obj["kind"] == "Pod" and not _is_terminating(obj)]
    victims = [pod for pod in pods if _is_terminating(live[_name(pod)])]
    # A preemption takes the node from pods of lower priority that were nominated to it.
    displaced = [
        pod
        for pod in pods
        if "nominatedNodeName" in pod["status"].keys() - live[_name(pod)]["status"].keys()
    ]
    for pod in victims + displaced:
        lab.delete(pod)
        lab.create(pod)
    if bound := after["spec"].get("nodeName"):
        return Outcome(f"{bound}, where it fits", [])
    return Outcome(after["status"].get("nominatedNodeName"), sorted(map(_name, victims)))


def _predicted_outcomes(pod, snapshot):
    return [
        Outcome(choice.node, sorted(p.name for p in choice.victims if not p.deleting))
        for choice in preemptions(pod, snapshot)
    ] or [Outcome(None, [])]


def _admitted(lab, pod):
    path = lab.collection("v1", "Pod", pod["metadata"]["namespace"])
    response = lab.api.post(path, json=pod, params={"dryRun": "All"})
    return from_builtins(response.raise_for_status().json(), Pod)


def check_cluster(lab, seed, tally):
    cluster = crowded.generate(seed, devices=lab.has_devices)
    with staged(lab, cluster):
        before = snapshot_of(lab)
        for candidate in cluster.candidates:
            pod = _admitted(lab, candidate)
            snapshot = before.updated([pod])
            checks = Checks(pod, snapshot)
            fits = not all(checks.by_node().values())
            # A pod that fits would be bound, and the comparison of the filters covers that.
            if fits or checks.unchecked:
                tally.unchecked += bool(checks.unchecked)
                continue
            predicted = _predicted_outcomes(pod, snapshot)
            for pause in PAUSES:
                time.sleep(pause)
                real = _real_outcome(lab, cluster, candidate)
                # These clusters have no ties, so a second choice is a mistake too.
                if predicted == [real]:
                    tally.repeated += bool(pause)
                    break
            else:
                line = f"seed {seed}, {pod.name}: the scheduler {real}, the engine {predicted}"
                tally.disagreements.append(line)
            if real.node:
                tally.preempted += 1
                tally.by_victims[len(real.victims)] += 1
            else:
                tally.not_preempted += 1
    tally.clusters += 1
