"""Why a rollback does not happen. Each message is plain text, fit to show to a person."""

from bot.cluster.errors import ClusterError


class Refused(Exception):
    """It must not be done, and nothing has been changed. `command` is what to run instead."""

    def __init__(self, reason: str, command: str = "") -> None:
        super().__init__(reason)
        self.command = command


class Outdated(Refused):
    """The button no longer describes what would happen."""


class ArgoError(Exception):
    """Argo CD could not do what was asked. The status is 0 if it never answered."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


SERVICE_ERRORS = (ClusterError, ArgoError)
