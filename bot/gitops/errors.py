"""What can go wrong with a GitOps tool. Each message is plain text that a person can be shown."""

from bot.cluster.errors import ClusterError


class ArgoError(Exception):
    """Argo CD could not do what was asked. The status is 0 if it never answered."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


SERVICE_ERRORS = (ClusterError, ArgoError)
