"""Where the records and the Lease are kept. This need not be a cluster that the bot watches."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bot.cluster.client import ApiClient
from bot.cluster.cluster import Cluster
from bot.cluster.identity import ClusterId
from bot.cluster.plain import Json

# Enough for an API server that has just come back.
_WHILE_DOWN = 0.2


@dataclass(frozen=True)
class StateLocation:
    api: ApiClient
    namespace: str
    # Whose records are meant.
    cluster: ClusterId = field(default_factory=ClusterId)
    # By kind, when the latest list of all clusters' records began, and that list.
    polls: dict[str, tuple[float, asyncio.Future[list[Json]]]] = field(default_factory=dict)
    # Whether it is known not to answer, while the cluster that is meant may be well.
    is_down: Callable[[], bool] = lambda: False

    @classmethod
    def of(cls, api: ApiClient, namespace: str | None) -> "StateLocation":
        """Without a namespace, use the pod's own or the context's."""
        return cls(api, namespace or api.namespace or "default")

    def about(self, cluster: ClusterId, home: Cluster | None = None) -> "StateLocation":
        """`home` is the member of the fleet in which the records are kept."""
        if home is None or cluster.is_own:
            return replace(self, cluster=cluster)
        return replace(self, cluster=cluster, is_down=lambda: home.cache.error is not None)

    def patience(self, seconds: float) -> float:
        """How long an answer may wait for its record. One cluster's outage must delay no other."""
        return min(seconds, _WHILE_DOWN) if self.is_down() else seconds
