"""`explain` and `snapshot`."""

import sys
from collections.abc import Iterable

from bot.cluster.snapshot_file import snapshot_lines
from bot.terminal.safety import escape_json_controls, json_text
from bot.terminal.sources import Query, QueryResult, read
from diagnosis import TARGET_KINDS, Options, Pod, Report, diagnose, stuck_subjects
from diagnosis.wording import count, listing

_LISTED_FIELDS = ("namespace", "target", "pod", "stage", "summary", "causes", "health", "unchecked")


def explain(query: Query, *, as_json: bool) -> None:
    result = read(query)
    if result.target is None:
        _list_stuck(result, as_json=as_json)
        return
    options = Options(context=query.context, kubeconfig=query.kubeconfig)
    report = diagnose(result.snapshot, result.target, result.now, options)
    if as_json:
        _write([json_text(report.as_json())])
    else:
        from bot.terminal.report import show_report

        show_report(report, result.now)


def write_snapshot(query: Query) -> None:
    result = read(query)
    _write(map(escape_json_controls, snapshot_lines(result.snapshot, result.namespace, result.now)))


def _list_stuck(result: QueryResult, *, as_json: bool) -> None:
    snapshot, namespace, _, now = result
    subjects = [ref for ref in stuck_subjects(snapshot) if namespace in ("", ref.namespace)]
    reports = [diagnose(snapshot, ref, now, Options(remedies=False)) for ref in subjects]
    reports = [report for report in reports if report.stuck]
    unchecked = _blind_spots(result)
    if as_json:
        _write([json_text({"schema": 1, "stuck": [*map(_entry, reports)], "unchecked": unchecked})])
        return
    from bot.terminal.report import show_stuck

    scope = f"in namespace {namespace}" if namespace else "across all namespaces"
    show_stuck(reports, now, scope, [*unchecked, *_elsewhere(result)])


def _entry(report: Report) -> dict[str, object]:
    return {field: getattr(report, field) for field in _LISTED_FIELDS}


def _blind_spots(result: QueryResult) -> list[str]:
    """An empty list must not look like good news when a kind could not be read."""
    by_reason: dict[str, list[str]] = {}
    for kind in TARGET_KINDS:
        if reason := result.snapshot.unread.get(kind):
            by_reason.setdefault(reason, []).append(kind)
    spots = [
        f"{listing(kinds, len(kinds))} objects were not read ({reason})."
        for reason, kinds in by_reason.items()
    ]
    if invalid := [str(ref) for ref, _ in result.snapshot.skipped if ref.kind in TARGET_KINDS]:
        spots.append(f"Could not decode {listing(invalid)}.")
    return spots


def _elsewhere(result: QueryResult) -> list[str]:
    if not result.namespace:
        return []
    pods = result.snapshot.all(Pod)
    others = sorted(pod.namespace for pod in pods if pod.pending)
    others = [namespace for namespace in others if namespace != result.namespace]
    if not others:
        return []
    return [f"{count(len(others), 'pod')} Pending elsewhere ({listing(others)}): add -A."]


def _write(lines: Iterable[bytes]) -> None:
    sys.stdout.buffer.writelines(line + b"\n" for line in lines)
    sys.stdout.buffer.flush()
