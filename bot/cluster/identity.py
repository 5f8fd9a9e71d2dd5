"""What tells one cluster's messages, records, buttons and commands from another's."""

from dataclasses import dataclass
from shlex import quote

# These reach a cluster through a kubeconfig. `argocd` and `git` do not.
_TAKE_A_CONTEXT = ("kubectl", "flux")


def asking(text: str, tag: str) -> str:
    """Return a slash command's text, as it must be typed for one cluster of a fleet."""
    return f"{text} --cluster {tag}".strip() if tag else text


@dataclass(frozen=True)
class ClusterId:
    # None where the bot has only one cluster, and nobody has named it.
    name: str | None = None
    # The context that printed commands name. None outside a fleet.
    context: str | None = None
    # Whether the bot keeps its records here. A bot without a fleet watched this one.
    is_own: bool = True

    @property
    def tag(self) -> str:
        """What its records, buttons and metrics carry. Empty outside a fleet."""
        return self.name if self.name and self.context else ""

    def owns(self, tag: str) -> bool:
        """Whether a record or button is for this cluster. One from before a fleet has no tag."""
        return tag == self.name if tag else self.is_own

    def addressed(self, command: str) -> str:
        """Return a shell command, as it must be run for this cluster."""
        needs_it = self.context and command.partition(" ")[0] in _TAKE_A_CONTEXT
        return f"{command} --context {quote(self.context or '')}" if needs_it else command
