"""A sandbox's git."""

from __future__ import annotations

from sandlot.client.aio.calls import AsyncCalls


class AsyncGitCalls(AsyncCalls):
    pass
