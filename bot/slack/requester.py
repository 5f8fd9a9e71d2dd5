"""Who asked, where, and the two ways to answer them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.slack import blocks
from bot.slack.blocks import Message
from bot.slack.delivery import Delivery, DeliveryError

# How long a failing Web API is retried before the answer goes through response_url instead.
PATIENCE = 10.0
_RESPONSE_URL_USES = 5


@dataclass(frozen=True)
class Requester:
    delivery: Delivery
    user: str
    channel: str
    channel_name: str
    response_url: str
    asked_at: float = field(default_factory=time.monotonic)

    async def reply_privately(self, message: Message, *, replace: bool = False) -> None:
        await self.delivery.respond(self.response_url, message, replace=replace)

    async def post(self, head: Message, replies: Sequence[Message]) -> None:
        """Answer with a thread that is not followed."""
        try:
            posted = await self.delivery.post(self.channel, head, patience=PATIENCE)
        except DeliveryError:
            await self.respond(head, replies)
            return
        for reply in replies:
            await self.delivery.post(posted.channel, reply, posted.ts)

    async def respond(self, head: Message, replies: Sequence[Message]) -> None:
        """Give the whole answer through response_url, which works where the bot cannot post."""
        everything = [block for message in (head, *replies) for block in message.blocks]
        first, *rest = blocks.paginate("The answer", everything)
        # One use may have gone to the choice that led here.
        if len(rest) > (most := _RESPONSE_URL_USES - 2):
            more = "The rest does not fit here. Ask in a channel that I am in, for a thread."
            rest[most - 1 :] = [blocks.message(more)]
        for page in (Message(head.text, first.blocks), *rest):
            await self.delivery.respond(self.response_url, page, in_channel=True)
