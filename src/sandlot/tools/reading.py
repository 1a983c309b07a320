"""A sandbox's file, or a command's output, for a tool that needs all of it at once."""

from __future__ import annotations

import contextlib

from sandlot.control.lot import Lot
from sandlot.model.command import Chunk, Stream
from sandlot.model.errors import TooLarge
from sandlot.model.node import Files
from sandlot.model.team import Caller


async def whole_file(files: Files, path: str, most_bytes: int, refusal: TooLarge) -> bytes:
    content = bytearray()
    async with contextlib.aclosing(files.read(path)) as pieces:
        async for data in pieces:
            content += data
            if len(content) > most_bytes:
                raise refusal
    return bytes(content)


async def stdout_and_stderr(
    lot: Lot, caller: Caller, sandbox_id: str, command_id: str, after: int = 0
) -> tuple[bytes, bytes]:
    """Of a command that has ended, so that the caller knows how much it asks for."""
    streams = {stream: bytearray() for stream in Stream}
    output = lot.commands.output(caller, sandbox_id, command_id, after=after)
    async with contextlib.aclosing(output):
        async for item in output:
            if isinstance(item, Chunk):
                streams[item.stream] += item.data
    return bytes(streams[Stream.STDOUT]), bytes(streams[Stream.STDERR])
