"""Incidents recorded from a test cluster, put through the real engine and Slack messages."""

from datetime import timedelta
from importlib.resources import files
from typing import NamedTuple

from bot.cluster.files import Dump
from bot.demo.slack_view import show_message
from bot.slack import answer
from bot.terminal.page import Page
from diagnosis import Options, diagnose, parse_target, resolve


class Incident(NamedTuple):
    name: str
    title: str
    target: str
    # How long after the recording someone asks.
    minutes: int


INCIDENTS = (
    Incident("missing-m", "A rollout that asks for 50 cores", "shop/web", 12),
    Incident("buried-gpus", "Of 46 nodes, two could ever have worked", "ml/finetune", 34),
    Incident("stranded-disk", "A database whose disk is in another zone", "data/postgres-0", 6),
    Incident("rollout-deadlock", "A rollout that is in its own way", "shop/checkout", 21),
)


def show_demo() -> None:
    page = Page()
    for number, incident in enumerate(INCIDENTS, 1):
        page.line((f"{number}. {incident.title}", "bold underline"))
        page.line()
        page.line((f"/whypending {incident.target}", "magenta"))
        page.line()
        _show_thread(page, incident)
        page.line()
    page.line("On your own cluster: ", ("whypending explain -A", "cyan"))


def _show_thread(page: Page, incident: Incident) -> None:
    dump = Dump()
    dump.add((files(__name__) / "incidents" / f"{incident.name}.json").read_bytes())
    assert dump.taken_at, "a bundled incident is a snapshot"
    snapshot, now = dump.snapshot(""), dump.taken_at + timedelta(minutes=incident.minutes)
    report = diagnose(snapshot, resolve(snapshot, parse_target(incident.target)), now, Options())
    show_message(page, answer.thread_head(report, answer.Occasion(now)), margin="")
    for reply in answer.details(report, now):
        page.line()
        page.line(("  ↳ in the thread", "dim"))
        show_message(page, reply, margin="    ")
