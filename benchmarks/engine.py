"""The engine alone, warm."""

import time
from datetime import UTC, datetime
from functools import partial

import msgspec
import psutil

from benchmarks import cluster
from benchmarks.timing import median_seconds
from diagnosis import KINDS, Options, Ref, diagnose
from diagnosis.model.pod import Pod
from diagnosis.model.snapshot import Snapshot
from diagnosis.scheduling.filters.run import Checks

RUNS = 15
TARGETS = {
    "pod": Ref("Pod", "default", "stuck"),
    "rollout": Ref("Deployment", "default", "checkout"),
}


def _run_filters(pod, snapshot):
    return Checks(pod, snapshot).by_node()


def whole_report(snapshot, ref, now):
    """Each question gets a new snapshot, which has its nodes' sums and no earlier verdicts."""
    return diagnose(snapshot.updated(), ref, now, Options())


def measure(snapshot):
    figures = {}
    for name, ref in TARGETS.items():
        work = partial(whole_report, snapshot, ref, datetime.now(UTC))
        report = work()
        assert report.stage == "unschedulable", report.summary
        # The bare pod's spec cannot change, so its search is the kind that finds nothing to prove.
        assert name == "pod" or report.remedies[0].verified, report.remedies[0]
        filters = partial(_run_filters, snapshot.get(Pod, "default", report.pod), snapshot)
        figures[f"filters {name}"] = median_seconds(filters, RUNS)
        figures[f"report {name}"] = median_seconds(work, RUNS)
    return figures


def decoded(obj):
    return KINDS[obj["kind"]].decoder.decode(msgspec.json.encode(cluster.started(obj)))


def measure_in_memory(nodes):
    """Run this in a process of its own, or its memory is not the snapshot's."""
    objects = [
        decoded(o) for part in (cluster.background(nodes), cluster.incidents()) for o in part
    ]
    start = time.perf_counter()
    snapshot = Snapshot.of(objects)
    indexed = time.perf_counter()
    diagnose(snapshot, TARGETS["pod"], datetime.now(UTC), Options())
    figures = {"index": indexed - start, "first report": time.perf_counter() - indexed}
    return figures | measure(snapshot) | {"memory": psutil.Process().memory_info().rss}
