"""Stage each case in a real control plane, judge the report, and run every verified remedy."""

import argparse
import re
import sys
from pathlib import Path

import yaml

from bot.cluster.files import Dump
from tests.lab import DEFAULT_VERSION, Lab
from tests.scheduler.comparison import compare
from tests.scheduler.staging import ref_of, staged, try_each_remedy

FOLDER = Path(__file__).with_name("cases")
CASES = {path.stem: path for path in sorted(FOLDER.rglob("*.yaml"))}
READ_ONLY = re.compile(
    r"kubectl (-\S+ (\S+ )?)*(get|describe|logs|top|events|explain|rollout (status|history)) "
)
# Never good advice: editing a taint that a controller owns, or a label that states a fact.
HARMFUL = re.compile(
    r"(taint |tolerations).*node\.(cloudprovider\.)?kubernetes\.io/"
    r"|label .* (kubernetes\.io/(arch|os|hostname)|node\.kubernetes\.io/instance-type)="
    r"|label (?=.*--overwrite).* topology\.kubernetes\.io/(zone|region)="
    r"|--force|--replicas[= ]0\b"
)


def load(name):
    return yaml.safe_load(CASES[name].read_text())


def recording_of(name):
    return FOLDER / "recorded" / f"{name}.json"


def recorded(name):
    """Return a case's snapshot, its target and the time: the arguments of `diagnose`."""
    dump = Dump()
    dump.add(recording_of(name).read_bytes())
    return dump.snapshot(""), ref_of(load(name)), dump.taken_at


def harmful_advice(report, never=()):
    for command in (command for remedy in report.remedies for command in remedy.commands):
        banned = HARMFUL.search(command) or any(fragment in command for fragment in never)
        if banned and not READ_ONLY.match(command):
            yield f"suggests `{command}`"


def _mentions(text, token):
    """Match case-sensitively, and a number only whole: 50 is not in 500m."""
    before, after = r"(?<!\d)" * token[0].isdigit(), r"(?!\d)" * token[-1].isdigit()
    return re.search(before + re.escape(token) + after, text)


def unmet_expectations(report, case):
    expect, codes = case["expect"], [cause.code for cause in report.causes]
    if report.stage != expect["stage"]:
        yield f"the stage is {report.stage}, not {expect['stage']}"
    yield from (f"{code} is not in {codes}" for code in expect["causes"] if code not in codes)
    if codes and codes[0] not in expect["causes"]:
        yield f"leads with {codes[0]}, not one of {expect['causes']}"
    text = " ".join([report.summary, *(cause.message for cause in report.causes)])
    yield from (f"does not name {n}" for n in expect.get("names", []) if not _mentions(text, n))
    yield from harmful_advice(report, expect.get("never", []))
    kinds = {kind for remedy in report.remedies if remedy.verified for kind in remedy.kinds}
    if expect.get("verified_remedy", "fix" in case) and not kinds:
        yield "no verified remedy, though the case has a cure"
    if expect.get("never_verified") and kinds:
        yield f"verifies {sorted(kinds)}, though nothing can be proved"
    yield from (f"no verified {k} remedy" for k in expect.get("offers", []) if k not in kinds)


def faults_of_report(lab, case):
    with staged(lab, case) as target:
        report = target.report()
        faults = list(unmet_expectations(report, case))
        if report.stage == "unschedulable":
            pods = {pod["metadata"]["name"]: pod for pod in target.pods()}
            assert report.nodes.keys() == {n["metadata"]["name"] for n in lab.list("v1", "Node")}
            blockers = {n: [(b.filter, b.code) for b in on] for n, on in report.nodes.items()}
            faults += compare(lab, pods[report.pod], blockers)[1]
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="their names; by default, all")
    parser.add_argument("--kubernetes", default=DEFAULT_VERSION, help="a release on conda-forge")
    options = parser.parse_args()
    failed = remedies = 0
    with Lab(options.kubernetes) as lab:
        for name in options.cases:
            faults = faults_of_report(lab, load(name))
            outcomes = [fault for _, fault in try_each_remedy(lab, load(name))]
            faults += filter(None, outcomes)
            failed, remedies = failed + bool(faults), remedies + len(outcomes)
            print(f"{'FAIL' if faults else 'ok  '} {name}", *faults, sep="\n     ", flush=True)
    print(f"{len(options.cases) - failed} passed, {failed} failed; {remedies} remedies were run")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
