"""Compare every filter on every node with the real kube-scheduler, in random clusters."""

import argparse
import itertools
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from diagnosis.model.pod import Pod
from diagnosis.scheduling.filters.run import Checks
from tests.lab import FILTERS, Lab, pod, wait_for
from tests.scheduler.comparison import compare
from tests.scheduler.random_clusters.cluster import CLASSES, generate, stage
from tests.scheduler.reading import snapshot_of

VERSIONS = ("1.30.3", "1.32.3", "1.34.3")


@dataclass
class Tally:
    clusters: int = 0
    pairs: int = 0
    refused: Counter = field(default_factory=Counter)
    disagreements: list = field(default_factory=list)


@contextmanager
def bare_lab(version):
    """Yield a lab in which no controller binds, adopts or removes what a cluster is made of."""
    with Lab(version, controllers=False) as lab:
        for obj in CLASSES:
            lab.create(obj)
        user = pod("user", spec={"priorityClassName": "high", "runtimeClassName": "sandboxed"})
        path = lab.collection("v1", "Pod", "default") + "?dryRun=All"
        wait_for("admission to know the classes", lambda: lab.api.post(path, json=user).is_success)
        yield lab


def check_cluster(lab, seed, tally):
    cluster = generate(seed)
    with lab.scratch():
        stage(lab, cluster)
        snapshot = snapshot_of(lab)
        for candidate in cluster.candidates:
            name = candidate["metadata"]["name"]
            admitted = snapshot.get(Pod, candidate["metadata"]["namespace"], name)
            blockers = {
                node: [(found.filter, found.blocker.code) for found in findings]
                for node, findings in Checks(admitted, snapshot).by_node().items()
            }
            assert len(blockers) == len(cluster.nodes)
            passed, differences = compare(lab, candidate, blockers)
            tally.pairs += len(blockers)
            tally.refused.update({f: len(blockers) - len(passed[f]) for f in FILTERS})
            tally.disagreements += [f"seed {seed}, {name} on {line}" for line in differences]
    tally.clusters += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubernetes", nargs="+", default=VERSIONS, help="releases on conda-forge")
    parser.add_argument("--pairs", type=int, default=21_000, help="pod-node pairs, in all")
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster")
    options = parser.parse_args()
    seeds, failed = itertools.count(options.seed), False
    for version in options.kubernetes:
        tally = Tally()
        with bare_lab(version) as lab:
            while tally.pairs * len(options.kubernetes) < options.pairs:
                known = len(tally.disagreements)
                check_cluster(lab, next(seeds), tally)
                for line in tally.disagreements[known:]:
                    print(line, flush=True)
        print(
            f"{version}: {tally.clusters} clusters, {tally.pairs} pod-node pairs, "
            f"{len(tally.disagreements)} disagreements"
        )
        print("  refusals:", ", ".join(f"{f} {tally.refused[f]}" for f in FILTERS), flush=True)
        failed |= bool(tally.disagreements)
    return failed


if __name__ == "__main__":
    sys.exit(main())
