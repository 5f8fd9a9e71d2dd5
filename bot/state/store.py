"""Small versioned records, one to a ConfigMap. Every change is a compare-and-swap."""

import asyncio
import builtins
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_random

from bot import metrics
from bot.cluster.errors import ClusterError, Conflict, NotFound, Rejected
from bot.cluster.plain import Json
from bot.state.location import StateLocation

log = logging.getLogger(__name__)
R = TypeVar("R", bound=msgspec.Struct)

LABEL = "whypending/record"
KEY = "record.json"
# A webhook waits for a read and a write, and its sender gives up after about 10 s.
TIMEOUT = 5.0
# Kubernetes refuses a ConfigMap of more than 1 MiB.
MAX_BYTES = 900_000
# Existing records have names of this length, so it cannot change.
_DIGEST_LENGTH = 20
# Only a few replicas write, so a few tries after short random pauses settle any conflict.
_MOST_TRIES, _LONGEST_PAUSE = 10, 0.1


class Unreadable(ClusterError):
    """A record is damaged, or in a later release's format. It is left as it is."""


@dataclass(frozen=True)
class Stored(Generic[R]):
    name: str
    record: R
    resource_version: str


class RecordStore(Generic[R]):
    """The records of one `kind`. Methods raise `ClusterError`.

    Give the record a field such as `version: Literal[1]`: other versions are then `Unreadable`.
    """

    def __init__(self, location: StateLocation, kind: str, record_type: type[R]) -> None:
        self._api = location.api
        self._path = f"/api/v1/namespaces/{location.namespace}/configmaps"
        self._kind = kind
        self._decoder = msgspec.json.Decoder(record_type)
        self.unreadable: set[str] = set()
        """The names of the unreadable records that have been met."""

    def name(self, *key: str) -> str:
        """Return the name that every replica gives the record with this key."""
        digest = hashlib.sha256("\0".join(key).encode()).hexdigest()
        return f"whypending-{self._kind}-{digest[:_DIGEST_LENGTH]}"

    async def get(self, name: str) -> Stored[R] | None:
        try:
            found = await asyncio.to_thread(self._api.get, self._at(name), timeout=TIMEOUT)
        except NotFound:
            return None
        return self._read(found)

    async def list(self) -> builtins.list[Stored[R]]:
        """Return every readable record."""
        items = await asyncio.to_thread(
            self._api.list, self._path, labels=f"{LABEL}={self._kind}", timeout=TIMEOUT
        )
        readable = []
        for item in items:
            with suppress(Unreadable):
                readable.append(self._read(item))
        metrics.UNREADABLE_RECORDS.labels(self._kind).set(len(items) - len(readable))
        return readable

    async def create(self, name: str, record: R) -> Stored[R]:
        """Raise `Conflict` if the name is taken."""
        body = self._manifest(name, record)
        made = await asyncio.to_thread(self._api.create, self._path, body, timeout=TIMEOUT)
        return Stored(name, record, made["metadata"]["resourceVersion"])

    async def replace(self, stored: Stored[R], record: R) -> Stored[R]:
        """Raise `Conflict` if the record has changed, or gone, since it was read."""
        body = self._manifest(stored.name, record)
        body["metadata"]["resourceVersion"] = stored.resource_version
        try:
            made = await asyncio.to_thread(
                self._api.replace, self._at(stored.name), body, timeout=TIMEOUT
            )
        except NotFound as gone:
            raise Conflict(str(gone)) from None
        return Stored(stored.name, record, made["metadata"]["resourceVersion"])

    async def update(self, name: str, change: Callable[[R | None], R | None]) -> Stored[R] | None:
        """Apply `change` to the latest record, and again if someone else wrote first.

        It gets None if there is no record, and returns None to write nothing.
        """

        async def attempt() -> Stored[R] | None:
            stored = await self.get(name)
            changed = change(stored.record if stored else None)
            if changed is None or (stored and changed == stored.record):
                return stored
            return await (self.replace(stored, changed) if stored else self.create(name, changed))

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Conflict),
            wait=wait_random(0, _LONGEST_PAUSE),
            stop=stop_after_attempt(_MOST_TRIES),
            reraise=True,
        )
        return await retrying(attempt)

    async def upsert(self, name: str, change: Callable[[R | None], R | None]) -> Stored[R] | None:
        """Like `update`, but where the record is unreadable, use a spare name that `list` finds."""
        for spare in (name, f"{name}-2"):
            with suppress(Unreadable):
                return await self.update(spare, change)
        return await self.update(f"{name}-3", change)

    async def delete(self, stored: Stored[R]) -> None:
        """Raise `Conflict` if the record has changed since it was read."""
        with suppress(NotFound):
            await asyncio.to_thread(
                self._api.delete,
                self._at(stored.name),
                resource_version=stored.resource_version,
                timeout=TIMEOUT,
            )

    def _at(self, name: str) -> str:
        return f"{self._path}/{name}"

    def _manifest(self, name: str, record: R) -> Json:
        encoded = msgspec.json.encode(record)
        if len(encoded) > MAX_BYTES:
            raise Rejected(f"The record {name} would be larger than {MAX_BYTES} bytes.")
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "labels": {LABEL: self._kind}},
            "data": {KEY: encoded.decode()},
        }

    def _read(self, config_map: Json) -> Stored[R]:
        name = config_map["metadata"]["name"]
        try:
            record = self._decoder.decode(config_map.get("data", {}).get(KEY, ""))
        except msgspec.DecodeError as error:
            if name not in self.unreadable:
                self.unreadable.add(name)
                log.error("a record is unreadable", extra={"record": name, "error": str(error)})
            raise Unreadable(f"The ConfigMap {name} holds no record that I can read.") from None
        return Stored(name, record, config_map["metadata"]["resourceVersion"])
