"""Incidents recorded from a test cluster, put through the real engine and Slack messages."""

from datetime import timedelta
from importlib.resources import files
from typing import NamedTuple

from bot.app.demo.slack_view import show_message
from bot.cluster.context import ReportContext
from bot.cluster.files import Dump
from bot.slack import answer
from bot.terminal.printer import Printer
from diagnosis import Options, diagnose, parse_target, resolve


class Example(NamedTuple):
    name: str
    title: str
    target: str
    # How long after the recording someone asks.
    minutes: int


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
    printer.line("On your own cluster: ", ("whypending explain -A", "cyan"))


def _show_thread(printer: Printer, example: Example) -> None:
    dump = Dump()
    dump.add((files(__name__) / "incidents" / f"{example.name}.json").read_bytes())
    assert dump.taken_at, "a bundled incident is a snapshot"
    snapshot, now = dump.snapshot(""), dump.taken_at + timedelta(minutes=example.minutes)
    report = diagnose(snapshot, resolve(snapshot, parse_target(example.target)), now, Options())
    show_message(printer, answer.head(report, ReportContext(now)), margin="")
    for reply in answer.details(report, ReportContext(now)):
        printer.line()
        printer.line(("  ↳ in the thread", "dim"))
        show_message(printer, reply, margin="    ")
