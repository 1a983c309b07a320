"""A sandbox's evidence."""

from __future__ import annotations

from sandlot.client.aio.calls import AsyncCalls


class AsyncEvidenceCalls(AsyncCalls):
    pass
