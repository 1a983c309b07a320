"""Tells init that its machine stops or goes on, with the time and fresh entropy.

The other end is guest/runtimes/microvm/host_port.c.
"""

from __future__ import annotations

import asyncio
import enum
import os
import struct
import time

from sandlot.model.errors import Unavailable

_NOTICE = struct.Struct("<IIqq32s")


class Event(enum.IntEnum):
    STOPPING = 0
    CONTINUED = 1
    RESTORED = 2


class GuestPort:
    """The guest's root can silence init, so callers set a timeout."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._number = reader, writer, 0

    async def acknowledged(self) -> None:
        """Waits for the reply to the last notice or, after a boot, for init's greeting."""
        try:
            await self._reader.readuntil(bytes([self._number]))
        except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            raise Unavailable("its init did not answer") from None

    async def tell(self, event: Event) -> None:
        self._number = self._number % 255 + 1
        now = divmod(time.time_ns(), 10**9)
        self._writer.write(_NOTICE.pack(event, self._number, *now, os.urandom(32)))
        await self.acknowledged()

    def close(self) -> None:
        self._writer.transport.abort()
