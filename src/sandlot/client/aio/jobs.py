"""Jobs."""

from __future__ import annotations

from sandlot.client.aio.transport import AsyncTransport


class AsyncJobs:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
