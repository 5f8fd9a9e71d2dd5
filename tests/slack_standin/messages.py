"""What Slack accepts in a message, and what a reader then sees."""

import json
import re
import time
from dataclasses import dataclass, field


class Refusal(Exception):
    def __init__(self, error, detail=""):
        super().__init__(f"{error} {detail}".strip())
        self.error, self.detail = error, detail
        self.pointer = ""


def _require(condition, detail):
    if not condition:
        raise Refusal("invalid_blocks", detail)


def _text(obj, limit, types=("mrkdwn", "plain_text")):
    _require(isinstance(obj, dict) and obj.get("type") in types, f"not one of {types}: {obj}")
    _require(1 <= len(obj.get("text", "")) <= limit, f"text must have 1 to {limit} characters")


def _button(button):
    _require(button.get("type") == "button", f"unknown element {button}")
    _text(button.get("text"), 75, ["plain_text"])
    _require(len(button.get("action_id", "")) <= 255, "action_id is too long")
    _require(1 <= len(button.get("value", "-")) <= 2000, "value must have 1 to 2000 characters")
    _require(len(button.get("url", "")) <= 3000, "url is too long")
    _require(button.get("style", "primary") in ("primary", "danger"), "unknown style")
    if dialog := button.get("confirm"):
        _text(dialog.get("text"), 300)
        for part, limit in (("title", 100), ("confirm", 30), ("deny", 30)):
            _text(dialog.get(part), limit, ["plain_text"])


def _block(block):
    _require(len(block.get("block_id", "")) <= 255, "block_id is too long")
    elements = block.get("elements", [])
    match block.get("type"):
        case "section":
            fields = block.get("fields", [])
            _require(len(fields) <= 10, "more than 10 fields")
            for item in fields:
                _text(item, 2000)
            if "text" in block or not fields:
                _text(block.get("text"), 3000)
            if "accessory" in block:
                _button(block["accessory"])
        case "header":
            _text(block.get("text"), 150, ["plain_text"])
        case "context":
            _require(1 <= len(elements) <= 10, "a context has 1 to 10 elements")
            for element in elements:
                _text(element, 3000)
        case "actions":
            _require(1 <= len(elements) <= 25, "an actions block has 1 to 25 elements")
            _require(len({e.get("action_id") for e in elements}) == len(elements), "same action_id")
            for element in elements:
                _button(element)
        case "rich_text":
            _require(elements and all(e.get("elements") for e in elements), "empty rich text")
        case other:
            _require(other == "divider", f"unknown block {other}")


def validate_blocks(blocks):
    _require(len(blocks) <= 50, "more than 50 blocks")
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    _require(len(ids) == len(set(ids)), "same block_id")
    for number, block in enumerate(blocks):
        try:
            _block(block)
        except Refusal as refusal:
            refusal.pointer = f"/{number}"
            raise


def validate(body, *, text_limit=40_000):
    text, blocks = body.get("text", ""), body.get("blocks") or []
    # Slack would take blocks alone, but the notification would be blank.
    if not text:
        raise Refusal("no_text")
    if len(text) > text_limit:
        raise Refusal("msg_too_long")
    validate_blocks(blocks)
    if len(json.dumps(blocks, ensure_ascii=False)) > 11_000:
        raise Refusal("msg_blocks_too_long")


def _objects(value):
    if isinstance(value, dict):
        yield value
        for key, child in value.items():
            if key != "confirm":
                yield from _objects(child)
    elif isinstance(value, list | tuple):
        for child in value:
            yield from _objects(child)


def _unescape(markup):
    return markup.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _unfolded_part(block):
    """Slack may hide the rest of a section behind "see more"."""
    if block["type"] != "section" or block.get("expand") or "text" not in block:
        return block
    lines = block["text"]["text"].split("\n")[:5]
    return block | {"text": block["text"] | {"text": "\n".join(lines)}}


@dataclass
class Sent:
    """A message as it stands now."""

    body: dict
    channel: str = ""
    ts: str = ""
    thread_ts: str | None = None
    ephemeral: bool = False
    edits: int = 0
    at: float = field(default_factory=time.monotonic)

    def _parts(self, *types):
        return [o for o in _objects(self.body.get("blocks")) if o.get("type") in types]

    @property
    def text(self):
        """What a reader sees: the blocks' text, or `text` if there are no blocks."""
        blocks = list(map(_unfolded_part, self.body.get("blocks") or ()))
        parts = [o for o in _objects(blocks) if o.get("type") in ("mrkdwn", "plain_text", "text")]
        shown = [_unescape(p["text"]) if p["type"] == "mrkdwn" else p["text"] for p in parts]
        return "\n".join(shown) or _unescape(self.body["text"])

    @property
    def buttons(self):
        return self._parts("button")

    def button(self, action_id):
        return next((b for b in self.buttons if b["action_id"] == action_id), None)

    @property
    def code_blocks(self):
        """What a reader would copy from each code block."""
        fenced = [
            _unescape(found).strip("\n")
            for part in self._parts("mrkdwn")
            for found in re.findall(r"```(.*?)```", part["text"], re.DOTALL)
        ]
        return fenced + [p["elements"][0]["text"] for p in self._parts("rich_text_preformatted")]

    @property
    def live(self):
        """The mentions and links that Slack would act on."""
        parts = self._parts("mrkdwn")
        markup = "\n".join([self.body["text"], *(part["text"] for part in parts)])
        automatic = "\n".join(part["text"] for part in parts if not part.get("verbatim"))
        explicit = re.findall(r"<(?!!date\^)[^>]*>", markup)
        return explicit + re.findall(r"https?://\S+|@\w+", automatic)
