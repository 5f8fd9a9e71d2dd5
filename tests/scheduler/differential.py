"""Compare every filter on every node, and preemption, with the real kube-scheduler."""

import argparse
import itertools
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from diagnosis.model.pod import Pod
from diagnosis.scheduling.filters.run import Checks
from tests.lab import FILTERS, Lab, pod, wait_for
from tests.scheduler import preemptions
from tests.scheduler.comparison import DEVICES, aborted_by_devices, compare
from tests.scheduler.random_clusters.cluster import CLASSES, SIZES, generate, staged
from tests.scheduler.reading import snapshot_of

VERSIONS = ("1.30.3", "1.32.3", "1.34.3")
# Asking about a pod costs much the same in a cluster of any size.
LONG_RUN_SIZES = (*SIZES, 60, 100, 150)


@dataclass
class DeviceTally:
    """Of the pods that have device claims."""

    pods: int = 0
    pairs: int = 0
    # Only where the filter judged each node, as it does unless it fails.
    allowed: int = 0
    refused: int = 0
    aborted_pods: int = 0
    # The engine declined to judge these, so they count nowhere else. By the kind of its doubt.
    unchecked_pods: Counter = field(default_factory=Counter)

    def add(self, passed, nodes):
        self.pods += 1
        self.pairs += nodes
        self.aborted_pods += aborted_by_devices(passed)
        if DEVICES not in passed.errors:
            self.allowed += len(passed[DEVICES])
            self.refused += nodes - len(passed[DEVICES])

    def __str__(self):
        return (
            f"{self.pods} pods in {self.pairs} pairs, {self.allowed} allowed and {self.refused} "
            f"refused; {self.aborted_pods} pods aborted; "
            f"{self.unchecked_pods.total()} more pods unchecked {dict(self.unchecked_pods)}"
        )


@dataclass
class Tally:
    clusters: int = 0
    pairs: int = 0
    refused: Counter = field(default_factory=Counter)
    devices: DeviceTally = field(default_factory=DeviceTally)
    disagreements: list = field(default_factory=list)

    def __str__(self):
        refusals = ", ".join(f"{name} {self.refused[name]}" for name in FILTERS)
        return (
            f"{self.clusters} clusters, {self.pairs} pod-node pairs, "
            f"{len(self.disagreements)} disagreements\n  refusals: {refusals}"
        ) + (f"\n  with device claims: {self.devices}" if self.devices.pods else "")


@contextmanager
def bare_lab(version):
    """Yield a lab in which no controller binds, adopts or removes what a cluster is made of."""
    with Lab(version, controllers=False, async_preemption=False) as lab:
        for obj in CLASSES:
            lab.create(obj)
        user = pod("user", spec={"priorityClassName": "patient", "runtimeClassName": "sandboxed"})
        path = lab.collection("v1", "Pod", "default") + "?dryRun=All"
        wait_for("admission to know the classes", lambda: lab.api.post(path, json=user).is_success)
        yield lab


def check_cluster(lab, seed, tally, sizes=SIZES):
    cluster = generate(seed, devices=lab.has_devices, sizes=sizes)
    with staged(lab, cluster):
        snapshot = snapshot_of(lab)
        for candidate in cluster.candidates:
            name = candidate["metadata"]["name"]
            checks = Checks(snapshot.get(Pod, candidate["metadata"]["namespace"], name), snapshot)
            blockers = {
                node: [(found.filter, found.blocker.code) for found in findings]
                for node, findings in checks.by_node().items()
            }
            assert len(blockers) == len(cluster.nodes)
            if DEVICES in checks.unchecked:
                tally.devices.unchecked_pods[type(checks.unchecked[DEVICES].why).__name__] += 1
                continue
            passed, differences = compare(lab, candidate, blockers)
            tally.pairs += len(blockers)
            tally.refused.update({f: len(blockers) - len(passed[f]) for f in FILTERS})
            if "resourceClaims" in candidate["spec"]:
                tally.devices.add(passed, len(blockers))
            tally.disagreements += [f"seed {seed}, {name} on {line}" for line in differences]
    tally.clusters += 1


@contextmanager
def _printing_disagreements(tally):
    known = len(tally.disagreements)
    yield
    for line in tally.disagreements[known:]:
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubernetes", nargs="+", default=VERSIONS, help="releases on conda-forge")
    parser.add_argument("--pairs", type=int, default=100_000, help="pod-node pairs, in all")
    parser.add_argument("--preemptions", type=int, default=900, help="real ones, in all")
    parser.add_argument("--nodes", type=int, nargs="+", default=LONG_RUN_SIZES, help="per cluster")
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster")
    options = parser.parse_args()
    seeds, shares, failed = itertools.count(options.seed), len(options.kubernetes), False
    for version in options.kubernetes:
        filters, victims = Tally(), preemptions.Tally()
        with bare_lab(version) as lab:
            while filters.pairs * shares < options.pairs:
                with _printing_disagreements(filters):
                    check_cluster(lab, next(seeds), filters, options.nodes)
            print(f"{version}: {filters}", flush=True)
            while victims.preempted * shares < options.preemptions:
                with _printing_disagreements(victims):
                    preemptions.check_cluster(lab, next(seeds), victims)
            print(f"{version}: {victims}", flush=True)
        failed |= bool(filters.disagreements or victims.disagreements)
    return failed


if __name__ == "__main__":
    sys.exit(main())
