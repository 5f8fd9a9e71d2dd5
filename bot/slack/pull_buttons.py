"""Shows the pull request buttons, and passes clicks on them to `actions`."""

from dataclasses import dataclass
from typing import Any

from bot.actions.buttons import ButtonSigner
from bot.actions.clicks import ClickHandler
from bot.actions.pulls.service import PullService
from bot.slack import clicks, pull_messages
from bot.slack.blocks import Block
from bot.slack.delivery import Delivery
from diagnosis import Report


@dataclass(frozen=True)
class PullButtons:
    delivery: Delivery
    signer: ButtonSigner
    handler: ClickHandler
    pulls: PullService

    def beside_remedies(self, report: Report) -> dict[int, list[Block]]:
        """Return what goes under each remedy, by its index."""
        offers, reason = self.pulls.offers.for_remedies(report)
        buttons = {n: pull_messages.button(each, self.signer, n) for n, each in offers.items()}
        return buttons or {0: pull_messages.no_button(reason)}

    async def on_click(self, body: dict[str, Any]) -> None:
        click = clicks.click_of(body, self.delivery)
        if failure := await self.handler.handle(self.pulls.action, clicks.value_of(body), click):
            await clicks.tell(self.delivery, click, failure, body)
