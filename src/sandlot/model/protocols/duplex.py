"""The interface of a byte stream that runs in both directions, and how two are joined."""

from __future__ import annotations

from typing import Protocol

from sandlot.model.tasks import together


class Duplex(Protocol):
    """Its methods raise OSError once the stream is broken."""

    async def read(self) -> bytes:
        """Returns a chunk of bounded size, or no bytes at the end of the stream."""

    async def write(self, data: bytes) -> None: ...

    async def write_eof(self) -> None: ...


async def pump(source: Duplex, target: Duplex) -> None:
    while data := await source.read():
        await target.write(data)
    await target.write_eof()


async def relay(one: Duplex, other: Duplex) -> None:
    await together(pump(one, other), pump(other, one))
