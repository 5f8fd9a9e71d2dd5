"""Where the records and the Lease are kept. This need not be a cluster that the bot watches."""

import asyncio
from dataclasses import dataclass, field, replace

from bot.cluster.client import ApiClient
from bot.cluster.identity import ClusterId
from bot.cluster.plain import Json


@dataclass(frozen=True)
class StateLocation:
    api: ApiClient
    namespace: str
    # Whose records are meant.
    cluster: ClusterId = field(default_factory=ClusterId)
    # By kind, when the latest list of all clusters' records began, and that list.
    polls: dict[str, tuple[float, asyncio.Future[list[Json]]]] = field(default_factory=dict)

    @classmethod
    def of(cls, api: ApiClient, namespace: str | None) -> "StateLocation":
        """Without a namespace, use the pod's own or the context's."""
        return cls(api, namespace or api.namespace or "default")

    def about(self, cluster: ClusterId) -> "StateLocation":
        return replace(self, cluster=cluster)
