"""`explain` and `snapshot`."""

import sys
from collections.abc import Iterable

from bot.cluster.snapshot_file import snapshot_lines
from bot.terminal.safety import inert_json, json_text
from bot.terminal.sources import Question, Reading, read
from diagnosis import TARGET_KINDS, Options, Pod, Report, diagnose, stuck_subjects
from diagnosis.wording import count, listing

_LISTED_FIELDS = ("namespace", "target", "pod", "stage", "summary", "causes", "health", "unchecked")


def explain(question: Question, *, as_json: bool) -> None:
    reading = read(question)
    if reading.target is None:
        _list_stuck(reading, as_json=as_json)
        return
    options = Options(context=question.context, kubeconfig=question.kubeconfig)
    report = diagnose(reading.snapshot, reading.target, reading.now, options)
    if as_json:
        _write([json_text(report.as_json())])
    else:
        from bot.terminal.report import show_report

        show_report(report, reading.now)


def write_snapshot(question: Question) -> None:
    reading = read(question)
    _write(map(inert_json, snapshot_lines(reading.snapshot, reading.namespace, reading.now)))


def _list_stuck(reading: Reading, *, as_json: bool) -> None:
    snapshot, namespace, _, now = reading
    subjects = [ref for ref in stuck_subjects(snapshot) if namespace in ("", ref.namespace)]
    reports = [diagnose(snapshot, ref, now, Options(remedies=False)) for ref in subjects]
    reports = [report for report in reports if report.stuck]
    unchecked = _blind_spots(reading)
    if as_json:
        _write([json_text({"schema": 1, "stuck": [*map(_entry, reports)], "unchecked": unchecked})])
        return
    from bot.terminal.report import show_stuck

    scope = f"in namespace {namespace}" if namespace else "across all namespaces"
    show_stuck(reports, now, scope, [*unchecked, *_elsewhere(reading)])


def _entry(report: Report) -> dict[str, object]:
    return {field: getattr(report, field) for field in _LISTED_FIELDS}


def _blind_spots(reading: Reading) -> list[str]:
    """An empty list must not pass for good news when a kind could not be read."""
    by_reason: dict[str, list[str]] = {}
    for kind in TARGET_KINDS:
        if reason := reading.snapshot.unread.get(kind):
            by_reason.setdefault(reason, []).append(kind)
    spots = [
        f"{listing(kinds, len(kinds))} objects were not read ({reason})."
        for reason, kinds in by_reason.items()
    ]
    if odd := [str(ref) for ref, _ in reading.snapshot.skipped if ref.kind in TARGET_KINDS]:
        spots.append(f"Could not decode {listing(odd)}.")
    return spots


def _elsewhere(reading: Reading) -> list[str]:
    if not reading.namespace:
        return []
    pods = reading.snapshot.all(Pod)
    others = sorted(pod.namespace for pod in pods if pod.pending)
    others = [namespace for namespace in others if namespace != reading.namespace]
    if not others:
        return []
    return [f"{count(len(others), 'pod')} Pending elsewhere ({listing(others)}): add -A."]


def _write(lines: Iterable[bytes]) -> None:
    sys.stdout.buffer.writelines(line + b"\n" for line in lines)
    sys.stdout.buffer.flush()
