"""A sandbox's browser."""

from __future__ import annotations

from sandlot.client.aio.calls import AsyncCalls


class AsyncBrowserCalls(AsyncCalls):
    pass
