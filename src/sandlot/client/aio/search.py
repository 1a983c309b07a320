"""A sandbox's searches."""

from __future__ import annotations

from sandlot.client.aio.calls import AsyncCalls


class AsyncSearchCalls(AsyncCalls):
    pass
