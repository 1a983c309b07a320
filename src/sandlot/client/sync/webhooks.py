# Generated from ../aio by scripts/generate_sync.py.
"""Webhooks."""

from __future__ import annotations

from sandlot.client.sync.transport import Transport


class Webhooks:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
