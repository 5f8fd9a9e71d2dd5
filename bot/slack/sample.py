"""Makes a message safe to post as a sample: it says what it is, and its buttons only answer."""

import itertools
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bot.actions.clicks import ClickFailure
from bot.errors import DeliveryError
from bot.slack import blocks, clicks
from bot.slack.blocks import Block, Message
from bot.slack.delivery import Delivery

# The start of its buttons' action IDs.
SAMPLE = "sample"
_PRESSED = "This is a sample, so nothing has changed. Your press reached the bot."
_MARK = (
    "🧪 *Sample* from `whypending doctor`. This incident is not real: do not run its commands."
    " Its buttons change nothing."
)


def as_sample(message: Message) -> Message:
    numbers = itertools.count()

    def disarmed(part: Block) -> Block:
        if part["type"] == "button":
            part = part | {"action_id": f"{SAMPLE}-{next(numbers)}", "value": SAMPLE}
        # A dialog covers the message and its mark.
        if dialog := part.get("confirm"):
            title, text, yes = (dialog[each]["text"] for each in ("title", "text", "confirm"))
            part = part | {"confirm": blocks.confirm(f"Sample: {title}", text, yes)}
        if "accessory" in part:
            part = part | {"accessory": disarmed(part["accessory"])}
        if part["type"] == "actions":
            part = part | {"elements": [*map(disarmed, part["elements"])]}
        return part

    body = (*blocks.sections(_MARK), *map(disarmed, message.blocks))
    return replace(message, text=f"[Sample] {message.text}", blocks=body, broadcast=False)


async def on_click(delivery: Delivery, body: dict[str, Any]) -> None:
    """Answer where the person is looking: in the channel, or in the thread."""
    click = clicks.click_of(body, delivery)
    if click.thread != body["container"]["message_ts"]:
        await clicks.tell(delivery, click, ClickFailure(_PRESSED), body)
        return
    with suppress(DeliveryError):
        await delivery.respond(body["response_url"], blocks.message(_PRESSED))
