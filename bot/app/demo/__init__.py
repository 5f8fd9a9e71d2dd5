"""Incidents recorded from a test cluster, put through the real engine and Slack messages."""

from datetime import datetime, timedelta
from importlib.resources import files
from typing import NamedTuple

from bot.app.demo.slack_view import show_message
from bot.cluster.context import ReportContext
from bot.files.documents import written_documents
from bot.files.dumps import Dump
from bot.files.manifests import Manifests
from bot.slack import answer
from bot.terminal.forecast import show_forecast
from bot.terminal.printer import Printer
from diagnosis import Options, Scenario, Snapshot, check, diagnose, parse_target, resolve


class Example(NamedTuple):
    name: str
    title: str
    target: str
    # How long after the recording someone asks.
    minutes: int


# It is checked against the cluster of the first example.
MANIFEST = "next-release.yaml"
EXAMPLES = (
    Example("missing-m", "A rollout that asks for 50 cores", "shop/web", 12),
    Example("lost-zone", "A zone is down, and the other nodes are full", "shop/search", 2),
    Example("load-test", "A load test took the room", "shop/api", 9),
    Example("rollout-deadlock", "A rollout that its own old pods block", "shop/checkout", 21),
)


def show_demo() -> None:
    printer = Printer()
    for number, example in enumerate(EXAMPLES, 1):
        printer.line((f"{number}. {example.title}", "bold underline"))
        printer.line()
        printer.line((f"/whypending {example.target}", "magenta"))
        printer.line()
        _show_thread(printer, example)
        printer.line()
    printer.line((f"{len(EXAMPLES) + 1}. A typo that is caught before the merge", "bold underline"))
    printer.line()
    printer.line((f"$ whypending check {MANIFEST} -n shop", "magenta"))
    printer.line()
    _show_check()
    printer.line()
    printer.line("On your own cluster: ", ("whypending explain -A", "cyan"))


def _bundled(name: str) -> bytes:
    return (files(__name__) / "incidents" / name).read_bytes()


def recorded(example: Example, namespace: str = "shop") -> tuple[Snapshot, datetime]:
    dump = Dump()
    dump.add(_bundled(f"{example.name}.json").replace(b'"shop"', f'"{namespace}"'.encode()))
    assert dump.taken_at, "a bundled incident is a snapshot"
    return dump.snapshot(), dump.taken_at + timedelta(minutes=example.minutes)


def _show_check() -> None:
    (snapshot, now), manifests = recorded(EXAMPLES[0]), Manifests()
    for written in written_documents(_bundled(MANIFEST)):
        manifests.add(written, MANIFEST, "shop")
    show_forecast(check(snapshot, Scenario([*manifests.applied.values()]), now, Options()))


def _show_thread(printer: Printer, example: Example) -> None:
    snapshot, now = recorded(example)
    report = diagnose(snapshot, resolve(snapshot, parse_target(example.target)), now, Options())
    show_message(printer, answer.head(report, ReportContext(now)), margin="")
    for reply in answer.details(report, ReportContext(now)):
        printer.line()
        printer.line(("  ↳ in the thread", "dim"))
        show_message(printer, reply, margin="    ")
