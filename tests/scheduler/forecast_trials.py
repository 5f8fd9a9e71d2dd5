"""Forecast random changes and drains, and then do them for real in a control plane."""

import argparse
import gc
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import yaml

from bot.terminal.check import Request, forecast
from diagnosis import KINDS, Options
from tests.lab import DEFAULT_VERSION, Lab, resource, wait_for
from tests.lab.lab import CONTROLLERS, SCHEDULER
from tests.scheduler.random_changes import generate
from tests.scheduler.staging import lose, staged

# The scheduler tries a refused pod again after one second, and then after two.
QUIET = 1.2
PATIENCE = 12


def _forecast(lab, change):
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump_all(change.get("manifests", []), file)
        drain, lost = ([change[key]] if key in change else [] for key in ("drain", "lose"))
        request = Request([file.name] * ("manifests" in change), None, [], drain, lost)
        try:
            return forecast(request, Options(kubeconfig=lab.env["KUBECONFIG"], remedies=False))
        finally:
            gc.enable()


def _nodes(lab, text):
    key, _, value = text.partition("=")
    nodes = (each["metadata"] for each in lab.list("v1", "Node"))
    return [
        each["name"] for each in nodes if each["name"] == text or each["labels"].get(key) == value
    ]


def _live_pods(lab, ref):
    def is_its(metadata):
        name = metadata["name"] if ref.kind == "Pod" else metadata.get("labels", {}).get("app")
        return name == ref.name and "deletionTimestamp" not in metadata

    return [each for each in lab.pods(ref.namespace) if is_its(each["metadata"])]


def _has_rolled_out(lab, ref):
    kind = KINDS[ref.kind]
    found = lab.get(resource(kind.api_version, ref.kind, ref.name, ref.namespace))
    spec, status, pods = found["spec"], found["status"], _live_pods(lab, ref)
    wanted = status.get("desiredNumberScheduled", spec.get("replicas", spec.get("parallelism")))
    strategy = spec.get("updateStrategy", {})
    kept = wanted if strategy.get("type") == "OnDelete" or ref.kind == "Job" else 0
    kept += strategy.get("rollingUpdate", {}).get("partition", 0)
    updated = status.get("updatedReplicas", status.get("updatedNumberScheduled", 0))
    # A DaemonSet also keeps its pod on a node that has since been tainted.
    enough = len(pods) >= wanted if ref.kind == "DaemonSet" else len(pods) == wanted
    seen = ref.kind == "Job" or status.get("observedGeneration") == found["metadata"]["generation"]
    return (
        seen and enough and updated >= wanted - kept and all("nodeName" in p["spec"] for p in pods)
    )


def _apply(lab, manifests):
    """Return a test of whether a workload has all its pods."""
    refused = []
    for manifest in manifests:
        if not lab.exists(manifest):
            lab.create(manifest)
        elif lab.api.put(lab.path(manifest), json=manifest).status_code == 422:
            refused.append(manifest["metadata"]["name"])
        if manifest["kind"] in ("ResourceQuota", "LimitRange"):
            lab.settle(0.5)
    return lambda ref: ref.name not in refused and _has_rolled_out(lab, ref)


def _evict_all(lab, pods):
    """As kubectl drain does, but without its five seconds between tries."""
    while True:
        left = []
        for pod in pods:
            body = resource("policy/v1", "Eviction", pod["metadata"]["name"])
            if not lab.api.post(f"{lab.path(pod)}/eviction", json=body).is_success:
                left.append(pod)
        if len(left) == len(pods):
            return left
        pods = left
        lab.settle(QUIET if left else 0.3)


def _disrupt(lab, change, subjects):
    names = _nodes(lab, change.get("drain") or change["lose"])

    def placed(ref, besides=()):
        return sum(
            p["spec"].get("nodeName", "") not in ("", *besides) for p in _live_pods(lab, ref)
        )

    had = {ref: placed(ref) for ref in subjects}
    if "lose" in change:
        lose(lab, names)
    else:
        lab.shell(f"kubectl cordon {' '.join(names)}")
        owners = ((p, p["metadata"].get("ownerReferences", [{}])[0]) for p in lab.list("v1", "Pod"))
        on_them = [
            p
            for p, o in owners
            if p["spec"].get("nodeName") in names and o.get("kind") != "DaemonSet"
        ]
        missed = {
            p["metadata"]["labels"].get("app")
            for p in on_them
            if "ownerReferences" in p["metadata"]
        }
        assert missed <= {ref.name for ref in subjects}, "the forecast leaves out a workload"
        _evict_all(lab, on_them)
    return lambda ref: placed(ref, names) >= had[ref]


def try_change(lab, seed, tally):
    """Return the verdicts that proved wrong."""
    change = generate(seed)
    with staged(lab, change):
        lab.settle(0.6)
        found = _forecast(lab, change)
        subjects = [each.subject for each in found.workloads]
        is_whole = (
            _apply(lab, change["manifests"])
            if "manifests" in change
            else _disrupt(lab, change, subjects)
        )
        fitting = [each.subject for each in found.workloads if each.verdict == "fits"]
        lab.settle(QUIET)
        for retried in (False, True):
            with suppress(TimeoutError):
                wait_for("what should fit", lambda: all(map(is_whole, fitting)), PATIENCE)
                tally["late"] += retried
                break
            # Both back off for minutes after failures, and a restart brings their next try forward.
            for server in () if retried else (SCHEDULER, CONTROLLERS):
                lab.servers.stop(server)
                lab.servers.start(server)
        tally.update([found.verdict, *(f"workloads {each.verdict}" for each in found.workloads)])
        wrong = [
            each
            for each in found.workloads
            if each.verdict in ("fits", "stuck")
            and is_whole(each.subject) != (each.verdict == "fits")
        ]
        pods = lab.shell(f"kubectl -n {change['namespace']} get pods -o wide") if wrong else ""
    title = f"seed {seed} ({change['title']})"
    return [f"{title}: {w.subject} is not {w.verdict}: {w.summary}\n{pods}" for w in wrong]


def _run_in_own_lab(version, seeds):
    tally = Counter()
    with Lab(version) as lab:
        for seed in seeds:
            for fault in try_change(lab, seed, tally):
                tally["wrong"] += 1
                print(fault, flush=True)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubernetes", default=DEFAULT_VERSION, help="a release on conda-forge")
    parser.add_argument("--changes", type=int, default=500, help="how many to try")
    parser.add_argument("--seed", type=int, default=0, help="of the first change")
    parser.add_argument("--labs", type=int, default=3, help="how many run side by side")
    parser.add_argument("--show", action="store_true", help="just print the first change")
    options = parser.parse_args()
    if options.show:
        print(yaml.safe_dump(generate(options.seed), sort_keys=False, default_flow_style=None))
        return False
    seeds = range(options.seed, options.seed + options.changes)
    with ProcessPoolExecutor(options.labs) as pool:
        shares = (seeds[i :: options.labs] for i in range(options.labs))
        runs = [pool.submit(_run_in_own_lab, options.kubernetes, each) for each in shares]
        tally = sum((run.result() for run in runs), Counter())
    decided = (tally["fits"] + tally["stuck"]) / options.changes
    wrong = tally.pop("wrong", 0)
    print(f"{options.changes} changes, {wrong} wrong verdicts, {decided:.0%} fits or stuck")
    print(", ".join(f"{what} {number}" for what, number in sorted(tally.items())))
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main())
