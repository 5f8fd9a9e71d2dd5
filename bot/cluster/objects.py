"""Whole Kubernetes objects as plain JSON, for what the slim model leaves out."""

import asyncio

from bot.cluster.client import ApiClient
from bot.cluster.errors import NotFound
from bot.cluster.plain import Json
from diagnosis import KINDS, Ref


def path_of(ref: Ref) -> str:
    return f"{KINDS[ref.kind].path(ref.namespace)}/{ref.name}"


async def read(api: ApiClient, path: str) -> Json | None:
    try:
        return await asyncio.to_thread(api.get, path)
    except NotFound:
        return None
