"""Binds a private Unix socket, and wraps an accepted socket as a stream."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import socket
import struct
import termios
import time
from pathlib import Path

_READ_BYTES = 256 * 1024
_READ_WAIT_SECONDS = 5
_RESET = struct.pack("ii", 1, 0)


def bind_private(path: Path) -> socket.socket:
    """Replaces what is at `path`. On Linux that may be longer than a socket's address can be."""
    path.unlink(missing_ok=True)
    listener, folder = socket.socket(socket.AF_UNIX), os.open(path.parent, os.O_RDONLY)
    try:
        short = Path(f"/proc/self/fd/{folder}")
        listener.bind(str(short / path.name if short.exists() else path))
    finally:
        os.close(folder)
    path.chmod(0o600)  # nobody can connect before it listens
    return listener


class SocketStream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def read(self) -> bytes:
        return await self._reader.read(_READ_BYTES)

    async def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError("the client has left")
        self._writer.write(data)
        await self._writer.drain()

    async def write_eof(self) -> None:
        if not self._writer.is_closing():
            self._writer.write_eof()

    async def until_read(self) -> None:
        """A Unix socket counts its bytes as unsent until the other end has read them."""
        give_up = time.monotonic() + _READ_WAIT_SECONDS
        with contextlib.suppress(OSError):  # only Linux tells
            while not self._writer.is_closing() and time.monotonic() < give_up:
                descriptor = self._writer.get_extra_info("socket").fileno()
                if not any(fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4))):
                    return
                await asyncio.sleep(0.001)

    def reset(self) -> None:
        """Ends the connection so that the client cannot take it for a complete stream."""
        if not self._writer.is_closing():
            with contextlib.suppress(OSError):
                connection = self._writer.get_extra_info("socket")
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
            self._writer.transport.abort()

    def close(self) -> None:
        self._writer.close()
