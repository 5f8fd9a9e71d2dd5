"""The README's picture and its alt text show what the demo says today."""

import re

from tests.cli.draw_picture import PICTURE, answer, picture


def test_it_is_up_to_date():
    lines = answer()
    assert PICTURE.read_text(encoding="utf-8") == picture(lines), "Run make picture"

    readme = (PICTURE.parents[1] / "README.md").read_text(encoding="utf-8")
    (alt,) = re.findall(r'<img src="docs/answer.svg"[^>]* alt="([^"]+)"', readme)
    # Its first and last sentences describe the picture, and the others quote it.
    _, *quoted, _ = alt.split(". ")
    shown = " ".join(" ".join(line.plain for line in lines).split())
    assert quoted
    assert [sentence for sentence in quoted if sentence not in shown] == []
