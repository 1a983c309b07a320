"""Retries work while the database or the blob store is unreachable."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sandlot.model.errors import Unavailable

T = TypeVar("T")

_RETRY_SECONDS = 0.5


class Outage(Unavailable):
    """The database or the blob store is unreachable. The code that raises this logs the cause."""

    def headers(self) -> dict[str, str]:
        return {"Retry-After": "1"}  # by which the SDKs tell it from a node that does not answer


async def retry_during_outage(work: Callable[[], Awaitable[T]], seconds: float = math.inf) -> T:
    """`work` must be safe to repeat."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            return await work()
        except Outage:
            if time.monotonic() >= give_up:
                raise
        await asyncio.sleep(_RETRY_SECONDS)


async def retry_for_a_minute(work: Callable[[], Awaitable[T]]) -> T:
    """For requests that wait anyway, or whose outcome an error would leave unknown to the client."""
    return await retry_during_outage(work, 60)
