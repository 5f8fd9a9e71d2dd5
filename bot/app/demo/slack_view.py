"""Shows a Slack message in a terminal, roughly as Slack would."""

import html
import re

from rich.text import Text

from bot.slack.blocks import Message
from bot.terminal.printer import Printer

_SPANS = re.compile(r"(\*[^*]+\*|`[^`]+`)")
_DATE = re.compile(r"<!date\^[^|]*\|([^>]*)>")
_STYLES = {"*": "bold", "`": "cyan"}


def show_message(printer: Printer, message: Message, margin: str) -> None:
    for block in message.blocks:
        match block:
            case {"type": "section", "text": {"text": markup}} if markup.startswith("```"):
                for line in markup.splitlines()[1:-1]:
                    printer.line(margin, "  ", (html.unescape(line), "cyan"))
            case {"type": "section", "text": {"text": markup}}:
                if margin:
                    printer.line()
                for line in markup.splitlines():
                    printer.wrapped(_styled(line), lead=margin)
            case {"type": "context", "elements": [{"text": markup}]}:
                printer.wrapped(_styled(markup, "dim"), lead=margin)


def _styled(markup: str, style: str = "") -> Text:
    text = Text(style=style)
    for piece in _SPANS.split(_DATE.sub(r"\1", markup)):
        emphasis = _STYLES.get(piece[:1], "")
        text.append(html.unescape(piece[1:-1] if emphasis else piece), emphasis)
    return text
