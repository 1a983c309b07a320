# Generated from ../aio by scripts/generate_sync.py.
"""What the parts of a sandbox's handle share."""

from __future__ import annotations

from sandlot.client.sync.transport import Transport


class Calls:
    id: str
    _transport: Transport
    _path: str
