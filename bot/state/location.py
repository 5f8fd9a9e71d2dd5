"""Where the records and the Lease are kept. This need not be a cluster that the bot watches."""

from dataclasses import dataclass

from bot.cluster.client import ApiClient


@dataclass(frozen=True)
class StateLocation:
    api: ApiClient
    namespace: str

    @classmethod
    def of(cls, api: ApiClient, namespace: str | None) -> "StateLocation":
        """Without a namespace, use the pod's own or the context's."""
        return cls(api, namespace or api.namespace or "default")
