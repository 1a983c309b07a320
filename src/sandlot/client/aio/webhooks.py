"""Webhooks."""

from __future__ import annotations

from sandlot.client.aio.transport import AsyncTransport


class AsyncWebhooks:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
