"""Lines and paragraphs on standard output: coloured and wrapped on a terminal, plain in a pipe."""

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from bot.terminal.safety import escape_controls

Styled = str | tuple[str, str]

# Prose is hard to read outside these widths.
_NARROWEST, _WIDEST = 20, 100


class Printer:
    def __init__(self) -> None:
        self._console = Console()

    def line(self, *parts: Styled) -> None:
        """Print parts, each text or (text, style). The line is never wrapped or cut."""
        pairs = ((part, "") if isinstance(part, str) else part for part in parts)
        text = Text.assemble(*((escape_controls(words), style) for words, style in pairs))
        text.rstrip()
        self._console.print(text, soft_wrap=True)

    def paragraph(self, text: str, *, lead: Styled = "", style: str = "") -> None:
        """Print prose after `lead`, and wrap it to line up behind that."""
        self.wrapped(Text(escape_controls(" ".join(text.split())), style), lead=lead)

    def wrapped(self, text: Text, *, lead: Styled = "") -> None:
        """Like `paragraph`, for styled text that is known to hold no control characters."""
        margin = Text.assemble(lead)
        room = max(min(self._console.width, _WIDEST) - margin.cell_len, _NARROWEST)
        # A name that is longer than the line stays whole, so that it can be copied.
        room = max([room, *map(cell_len, text.plain.split())])
        for line in text.wrap(self._console, room) if self._console.is_terminal else [text]:
            line.rstrip()
            self._console.print(margin + line, soft_wrap=True)
            margin = Text(" " * margin.cell_len)

    def section(self, title: str, bullets: list[str] | None = None) -> None:
        """Start a section. Given an empty list of bullets, leave it out."""
        if bullets == []:
            return
        self.line()
        self.line((title, "bold"))
        for bullet in bullets or ():
            self.paragraph(bullet, lead="  - ")
