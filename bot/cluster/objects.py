"""Whole Kubernetes objects as plain JSON, for what the slim model leaves out."""

import asyncio
import hashlib
from typing import Any

import msgspec

from bot.cluster.client import ApiClient, Json
from bot.cluster.errors import NotFound
from diagnosis import KINDS, Ref

# Records and buttons hold digests of this length, so it cannot change.
_DIGEST_LENGTH = 32


def dig(value: Any, *keys: str) -> Any:
    """Return a nested field, or None where any level is absent or null."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:_DIGEST_LENGTH]


def path_of(ref: Ref) -> str:
    return f"{KINDS[ref.kind].path(ref.namespace)}/{ref.name}"


async def read(api: ApiClient, path: str) -> Json | None:
    try:
        return await asyncio.to_thread(api.get, path)
    except NotFound:
        return None
