"""Draws the demo's first answer for the README. Run it with `make picture`."""

import io
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from tests.cli.program import run_on_terminal

PICTURE = Path(__file__).parents[2] / "docs/answer.svg"
# A phone shows this many in a font of about 11 pixels.
COLUMNS = 46
FIRST, AFTER_LAST = "/whypending", "Evidence"
# It has its own background, so a light page and a dark one show it alike.
THEME = TerminalTheme(
    background=(26, 29, 33),
    foreground=(232, 232, 232),
    normal=[
        (26, 29, 33), (255, 123, 114), (126, 231, 135), (242, 204, 96),
        (121, 192, 255), (210, 168, 255), (121, 216, 255), (232, 232, 232),
    ],
)  # fmt: skip
# Rich's own template has a window's frame, and loads a font from the web.
TEMPLATE = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {terminal_height}">
<style>
text {{
  font: {char_height}px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace;
}}
{styles}
</style>
<rect width="{width}" height="{terminal_height}" rx="10" fill="#1a1d21" stroke="#6e7681"/>
<defs>{lines}</defs>
<g transform="translate(22, 22) scale(0.96)">{matrix}</g>
</svg>
"""


def answer():
    """Return the demo's lines from the command to the best fix."""
    screen = run_on_terminal("demo", columns=COLUMNS).replace("\r\n", "\n")
    lines = list(Text.from_ansi(screen).split())
    first, end = (
        next(n for n, line in enumerate(lines) if line.plain.strip().startswith(start))
        for start in (FIRST, AFTER_LAST)
    )
    return lines[first:end]


def picture(lines):
    console = Console(file=io.StringIO(), width=COLUMNS, record=True)
    for line in lines:
        # A terminal leaves a command whole. Slack wraps it, and so must a picture.
        indent = len(line.plain) - len(line.plain.lstrip())
        for part in line[indent:].wrap(console, COLUMNS - indent):
            part.rstrip()
            console.print(Text(" " * indent) + part)
    return console.export_svg(theme=THEME, code_format=TEMPLATE, unique_id="a")


if __name__ == "__main__":
    PICTURE.write_text(picture(answer()), encoding="utf-8")
