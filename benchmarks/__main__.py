"""Measure speed and memory beside kube-scheduler, a bare download and kubectl."""

import argparse
import compileall
import multiprocessing
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor

import psutil

import bot
import diagnosis
from benchmarks import (
    baselines,
    checking,
    cluster,
    engine,
    fleet,
    history,
    open_incidents,
    serving,
    stuck,
    tables,
)
from benchmarks.timing import median_seconds
from bot.cluster.reader import read_cluster
from bot.kube.client import ApiClient
from tests.bot.process import PROGRAM
from tests.lab import DEFAULT_VERSION, Lab


def _progress(text):
    print(text, file=sys.stderr, flush=True)


def _measure(version, nodes, churn_seconds, *, is_largest):
    with Lab(version, controllers=False) as lab:
        _progress(f"{nodes:,} nodes: filling the cluster")
        cluster.fill(lab, nodes)
        _progress(f"{nodes:,} nodes: kube-scheduler, downloads and kubectl")
        figures = baselines.measure(lab)
        _progress(f"{nodes:,} nodes: the engine and the command line")
        read = read_cluster(ApiClient.connect(str(lab.kubeconfig)), "default", len)
        figures |= engine.measure(read.snapshot)
        explain = (PROGRAM, "explain", cluster.STUCK_POD, "-n", "default")
        figures["explain"] = median_seconds(lambda: baselines.run_quietly(lab, *explain), 3)
        _progress(f"{nodes:,} nodes: the bot, with {churn_seconds} s of churn")
        figures |= serving.measure(lab, nodes, churn_seconds * is_largest)
        _progress(f"{nodes:,} nodes: a fleet, and hard incidents")
        figures["fleet memory"] = fleet.memory_of(lab, 1 if is_largest else fleet.MEMBERS)
        if is_largest:
            figures |= fleet.easy_command(lab)
    _progress(f"{nodes:,} nodes: check")
    return figures | checking.measure(nodes)


def _in_own_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(work, *arguments).result()


def _clusters(options):
    # An installed package has its bytecode, whatever PYTHONDONTWRITEBYTECODE says.
    for package in (bot, diagnosis):
        compileall.compile_dir(package.__path__[0], quiet=1)
    sizes = sorted(set(filter(None, options.nodes)))
    by_size = {
        nodes: _measure(options.kubernetes, nodes, options.churn, is_largest=nodes == sizes[-1])
        for nodes in sizes
    }
    if sizes:
        yield tables.against_baselines(by_size)
    if len(sizes) > 1:
        yield tables.growth(by_size)
        yield tables.worst_hour(by_size, fleet.MEMBERS)


def _threads(options):
    _progress("open incidents")
    figures = open_incidents.measure(options.kubernetes)
    yield tables.open_incidents(open_incidents.INCIDENTS, figures)


def _history(options):
    _progress("the history")
    yield tables.history(history.INCIDENTS, history.measure(options.kubernetes))


def _in_memory(options):
    if nodes := options.in_memory:
        yield tables.in_memory(nodes, _in_own_process(engine.measure_in_memory, nodes))


def _stuck(_):
    _progress("everything stuck")
    growth, replicas, listing = map(_in_own_process, (stuck.growth, stuck.replicas, stuck.listing))
    yield tables.all_stuck(
        stuck.SIZES, growth, stuck.REPLICAS, replicas, stuck.LISTED_PODS, listing
    )


# Each yields its tables.
PARTS = {
    "clusters": _clusters,
    "threads": _threads,
    "history": _history,
    "in-memory": _in_memory,
    "stuck": _stuck,
}


def _options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    parser.add_argument("--nodes", type=int, nargs="*", default=[100, 1000], help="cluster sizes")
    parser.add_argument("--churn", type=int, default=600, help="seconds, at the largest size")
    parser.add_argument("--in-memory", type=int, default=5000, help="nodes; 0 leaves it out")
    parser.add_argument("--kubernetes", default=DEFAULT_VERSION, help="a release on conda-forge")
    options = parser.parse_args()
    if any(0 != nodes < cluster.FEWEST_NODES for nodes in (*options.nodes, options.in_memory)):
        parser.error(f"a cluster needs at least {cluster.FEWEST_NODES} nodes")
    return options


def main():
    options = _options()
    print(
        f"{os.cpu_count()} cores ({platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}, "
        f"Kubernetes {options.kubernetes}"
    )
    for part in options.only:
        for table in PARTS[part](options):
            print(f"\n{table}", flush=True)


if __name__ == "__main__":
    main()
