"""Stage each case in a real control plane, judge the report, and run every verified remedy."""

import argparse
import re
import sys
from pathlib import Path

import yaml

from bot.files.dumps import Dump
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
    r"|--force"
)
# The one such taint that people set: it declares a dead node safe to leave.
FENCE = "node.kubernetes.io/out-of-service"


def load(name):
    return yaml.load(CASES[name].read_text(), yaml.CSafeLoader)


# The others are only recorded, since no lab could be brought into their state.
STAGED = [name for name in CASES if "steps" in load(name)]


def recording_of(name):
    return FOLDER / "recorded" / f"{name}.json"


def recorded(name):
    """Return a case's snapshot, its target and the time: the arguments of `diagnose`."""
    dump = Dump()
    dump.add(recording_of(name).read_bytes())
    return dump.snapshot(""), ref_of(load(name)), dump.taken_at


def harmful_advice(report, never=()):
    for command in (command for remedy in report.remedies for command in remedy.commands):
        banned = HARMFUL.search(command.replace(FENCE, "")) or any(f in command for f in never)
        banned = banned or f" {report.subject} --replicas=0" in command
        if banned and not READ_ONLY.match(command):
            yield f"suggests `{command}`"
    tradeoffs = [remedy.tradeoff for remedy in report.remedies if not remedy.only_inspects]
    if tradeoffs != sorted(tradeoffs):
        yield "a trade-off is not listed after the rest"


def _mentions(text, token):
    """Match case-sensitively, and a number only whole: 50 is not in 500m."""
    before, after = r"(?<!\d)" * token[0].isdigit(), r"(?!\d)" * token[-1].isdigit()
    return re.search(before + re.escape(token) + after, text)


def unmet_expectations(report, case):
    expect, codes = case["expect"], [cause.code for cause in report.causes]
    if report.stage not in expect.get("stages", [expect["stage"]]):
        yield f"the stage is {report.stage}, not {expect['stage']}"
    required = expect.get("causes", [])
    yield from (f"{code} is not in {codes}" for code in required if code not in codes)
    yield from (f"blames {code}" for code in expect.get("not_causes", []) if code in codes)
    if (leads := expect.get("leads", required)) and not set(codes[:1]) & set(leads):
        yield f"leads with {codes[:1]}, not one of {leads}"
    if not re.fullmatch(expect["culprit"], report.culprit.name if report.culprit else ""):
        yield f"the culprit is {report.culprit}, not {expect['culprit']}"
    clears = report.outlook and report.outlook.clears
    if clears not in expect.get("clears", [clears]):
        yield f"outlook.clears is {clears}"
    if report.health.ready != expect.get("ready", report.health.ready):
        yield f"{report.health.ready} pods are said to be ready, not {expect['ready']}"
    if "best" in expect and not set(report.remedies[0].kinds) & set(expect["best"]):
        yield f"the first remedy is none of {expect['best']}: {report.remedies[0].title}"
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
    parser.add_argument("cases", nargs="*", default=STAGED, help="their names; by default, all")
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
