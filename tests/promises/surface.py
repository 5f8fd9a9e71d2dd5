"""Observes what users depend on. `record.py` stores the results, and the tests compare them."""

import json
import re
from collections import defaultdict
from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.bot.process import alert
from tests.deploy.chart import render
from tests.lab import node, wait_for
from tests.promises import scenes
from tests.promises.product import call
from tests.promises.released import leaves

CASES = Path(__file__).parents[1] / "scheduler/cases"
COMMANDS = ("", "explain", "check", "snapshot", "demo", "serve", "doctor")
JSON_TYPES = {
    dict: "object", list: "array", str: "string", bool: "boolean", int: "integer",
    float: "number", type(None): "null",
}  # fmt: skip
# The fields whose values programs match on.
VOCABULARIES = {
    "/stage": "stages",
    "/causes[]/code": "cause codes",
    "/nodes/*[]/code": "blocker codes",
    "/nodes/*[]/filter": "filters",
    "/remedies[]/kinds[]": "remedy kinds",
    "/manager/tool": "manager tools",
}


def flags_of(command):
    """Return the flags that begin the rows of a command's help."""
    text = call(*command.split(), "--help").ok()
    rows = re.findall(r"(?m)^[│ ]{2,3}(-[\w-]+)(?:,? +(-[\w-]+))?", text)
    return sorted(flag for row in rows for flag in row if flag)


def explain(file, *arguments, env=None):
    return call("explain", *arguments, "-f", file, "-o", "json", env=env).json()


def snapshot_reports(release):
    file = release.snapshot
    stuck = [f"{each['namespace']}/{each['target']}" for each in explain(file)["stuck"]]
    return {target: explain(file, target) for target in (*stuck, "shop/pod/done", "shop/pod/fine")}


@cache
def _case_reports():
    reports = []
    for recording in sorted(CASES.glob("recorded/*.json")):
        case = yaml.load(next(CASES.rglob(f"{recording.stem}.yaml")).read_text(), yaml.CSafeLoader)
        place = ("-n", case["namespace"]) if "namespace" in case else ()
        reports.append(explain(recording, case["target"], *place))
    return reports


@cache
def every_report(release):
    """The released snapshot has what the recorded cases lack: together they fill every field."""
    return [*snapshot_reports(release).values(), *_case_reports()]


def listings(release):
    """Only a dump that lacks some kinds fills `unchecked`, and crashing pods `not_serving`."""
    crashing = CASES / "recorded/every-pod-is-oom-killed.json"
    with NamedTemporaryFile("w") as dump:
        json.dump(node("a"), dump)
        dump.flush()
        return [explain(release.snapshot), explain(dump.name), explain(crashing)]


def in_folder(release, command, env=None):
    """Run a command in the release's folder, so that it can name the files there."""
    with chdir(release.folder):
        return call(*command.split(), env=env)


@cache
def forecast(release, arguments):
    """Return the exit status and the JSON of `check`."""
    done = in_folder(release, f"check {arguments} -o json")
    assert done.out, done.err
    return done.status, json.loads(done.out)


def verdicts_of(status, printed):
    """Return what `check` found, without its words or its advice."""
    workloads = {
        f"{each['namespace']}/{each['target']}": {
            "verdict": each["verdict"],
            "causes": {cause["code"]: True for cause in each["causes"]},
            "serves_nothing": each["serves_nothing"],
        }
        for each in printed["workloads"]
    }
    kept = {field: printed[field] for field in ("schema", "verdict")}
    return kept | {"status": status, "workloads": workloads}


def remedy_kinds(release, command, env=None):
    """Return the kinds of the remedies that `explain` or `check` gives."""
    printed = json.loads(in_folder(release, f"{command} -o json", env).out)
    remedies = (r for each in printed.get("workloads", [printed]) for r in each["remedies"])
    return {kind for remedy in remedies for kind in remedy["kinds"]}


def facts_of(report):
    """Return what a report found, without its words or its advice."""
    return {field: report[field] for field in ("schema", "pod", "stage")} | {
        "causes": {cause["code"]: True for cause in report["causes"]},
        "nodes": {
            name: sorted([blocker["filter"], blocker["code"]] for blocker in blockers)
            for name, blockers in report["nodes"].items()
        },
        "health": {key: report["health"][key] for key in ("wanted", "stuck", "ready", "since")},
        "manager": report["manager"],
    }


def _fields(value, path=""):
    yield path, value
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from _fields(child, f"{path}/{'*' if path == '/nodes' else key}")


def shape_of(documents):
    """Return each field's types. "absent" is one, since a field must not become optional."""
    types, objects = defaultdict(set), defaultdict(list)
    for path, value in (field for document in documents for field in _fields(document)):
        types[path].add(JSON_TYPES[type(value)])
        if isinstance(value, dict) and path != "/nodes":
            objects[path].append(value.keys())
    for path, keys in objects.items():
        for key in set().union(*keys):
            if not all(key in each for each in keys):
                types[f"{path}/{key}"].add("absent")
    return {path: sorted(names) for path, names in sorted(types.items()) if path}


def words_of(reports):
    words = {name: set() for name in VOCABULARIES.values()}
    for path, value in (field for report in reports for field in _fields(report)):
        if path in VOCABULARIES:
            words[VOCABULARIES[path]].add(value)
    return {name: sorted(found) for name, found in words.items()}


def metrics_of(stage, name="measured"):
    """Use the bot until each of its metrics has a sample, and describe them."""
    bot, slack = stage.bot, stage.slack
    scenes.stuck(stage.lab, name)
    slack.fail("chat.postMessage", times=1)
    slack.command(f"deployment/{name} -n shop", channel="CMETRICS")
    bot.webhook(alert(namespace="shop", deployment=name), channel="CALERTED", cluster="eu")
    for channel in ("CMETRICS", "CALERTED"):
        wait_for("a thread", lambda c=channel: any(map(slack.replies, slack.heads(c))))
    wait_for("both outcomes", lambda: bot.metric("commands_total") and bot.metric("alerts_total"))
    described = {}
    for family in text_string_to_metric_families(bot.http.get("/metrics").text):
        for sample in family.samples:
            if sample.name.startswith("whypending_") and not sample.name.endswith("_created"):
                entry = described.setdefault(sample.name, {"type": family.type})
                entry.setdefault("labels", {}).update(dict.fromkeys(sample.labels, True))
                if "le" in sample.labels:
                    entry.setdefault("buckets", {})[sample.labels["le"]] = True
    return described


def _by_name(value):
    """Key a list of named things by name, so that additions move nothing."""
    if isinstance(value, dict):
        return {key: _by_name(child) for key, child in value.items()}
    if isinstance(value, list) and all(isinstance(e, dict) and "name" in e for e in value):
        return {each["name"]: _by_name(each) for each in value}
    return value


def rendered(values):
    """Return the chart's output as lines. The rights that a role holds are the chart's affair."""
    return {
        f"{obj['kind']} {obj['metadata'].get('namespace', '')}/{obj['metadata']['name']} "
        f"{path}: {json.dumps(value)}"
        for obj in render(**values)
        for path, value in leaves(_by_name(obj))
        if not path.startswith(("/rules/", "/metadata/labels/"))
    }
