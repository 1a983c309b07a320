"""A sandbox's cells and contexts."""

from __future__ import annotations

from sandlot.client.aio.calls import AsyncCalls


class AsyncCodeCalls(AsyncCalls):
    pass
