# Generated from ../aio by scripts/generate_sync.py.
"""Jobs."""

from __future__ import annotations

from sandlot.client.sync.transport import Transport


class Jobs:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
