"""Lines and paragraphs on standard output: coloured and wrapped on a terminal, plain in a pipe."""

import textwrap

from rich.console import Console
from rich.text import Text

from bot.terminal.safety import inert

Styled = str | tuple[str, str]

_WIDEST = 100


class Page:
    def __init__(self) -> None:
        self._console = Console()
        self.width = min(self._console.width, _WIDEST) if self._console.is_terminal else None

    def line(self, *parts: Styled) -> None:
        """Print parts, each text or (text, style). The line is never wrapped or cut."""
        pairs = ((part, "") if isinstance(part, str) else part for part in parts)
        text = Text.assemble(*((inert(words), style) for words, style in pairs))
        self._console.print(text, soft_wrap=True)

    def paragraph(self, text: str, *, lead: Styled = "", style: str = "") -> None:
        """Print prose after `lead`, and wrap it to line up behind that."""
        text = inert(" ".join(text.split()))
        indent = " " * Text.assemble(lead).cell_len
        lines = [text]
        if self.width:
            room = max(self.width - len(indent), 20)
            lines = textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
        for number, line in enumerate(lines):
            self.line(indent if number else lead, (line, style))

    def section(self, title: str, bullets: list[str] | None = None) -> None:
        """Start a section. Given an empty list of bullets, leave it out."""
        if bullets == []:
            return
        self.line()
        self.line((title, "bold"))
        for bullet in bullets or ():
            self.paragraph(bullet, lead="  - ")
