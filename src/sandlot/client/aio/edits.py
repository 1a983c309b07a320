"""A sandbox's edits and batches."""

from __future__ import annotations

from sandlot.client.aio.calls import AsyncCalls


class AsyncEditCalls(AsyncCalls):
    pass
