"""What the parts of a sandbox's handle share."""

from __future__ import annotations

from sandlot.client.aio.transport import AsyncTransport


class AsyncCalls:
    id: str
    _transport: AsyncTransport
    _path: str
