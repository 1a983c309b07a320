"""Reads a command's stored output. Past its limit, a log is its head and its tail."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator
from functools import partial

from sandlot.control.context import Context
from sandlot.model.commands.command import Chunk, split_records
from sandlot.model.errors import NotFound
from sandlot.model.outage import retry_for_a_minute
from sandlot.store import commands
from sandlot.store.commands import CommandRecord, Segment

_SEALED, _LABEL = b"\xff", "output"  # no record begins with that byte


def seal(context: Context, records: bytes) -> bytes:
    """Encrypts output, which may contain the value of a variable."""
    return records and _SEALED + context.vault.seal_bytes(records, _LABEL)


def _unseal(context: Context, stored: bytes) -> bytes:
    if not stored.startswith(_SEALED):
        return stored
    if (records := context.vault.unseal_bytes(stored[1:], _LABEL)) is None:
        raise NotFound("that output cannot be decrypted with the server's master.key")
    return records


async def records_of(context: Context, command: CommandRecord, segment: Segment) -> bytes:
    """Empty, if the segment has been trimmed since it was listed."""
    try:
        if segment.blob_key is None:
            return _unseal(context, segment.records or b"")
        pieces = [data async for data in context.blobs.get(segment.blob_key)]
        return _unseal(context, b"".join(pieces))
    except NotFound:
        fetch = partial(commands.segments_after, record=command, offset=segment.start_offset)
        if segment.start_offset < command.head_bytes or segment in await context.db.read(fetch):
            raise
        return b""


async def chunks_of(
    context: Context, command: CommandRecord, segment: Segment, start: int, stop: int
) -> list[Chunk]:
    """All from `start` to the segment's end or `stop`, with a gap for what is no longer stored."""
    chunks, stop = [], min(stop, segment.end_offset)
    for chunk in split_records(await records_of(context, command, segment), segment.start_offset):
        begin = chunk.seq - len(chunk.data)
        first, last = max(begin, start), min(chunk.seq, stop)
        if first < last:
            chunks += [Chunk.gap(start, first)] if start < first else []
            data = chunk.data[first - begin : last - begin]
            chunks.append(Chunk(last, chunk.stream, data, stored_at=segment.at))
            start = last
    return [*chunks, Chunk.gap(start, stop)] if start < stop else chunks


async def segments(
    context: Context, command: CommandRecord, start: int, stop: int
) -> AsyncGenerator[Segment]:
    while start < stop:
        fetch = partial(commands.segments_after, record=command, offset=start)
        if not (found := await retry_for_a_minute(partial(context.db.read, fetch))):
            raise NotFound(f"the output of command {command.id} is gone")
        for segment in found:
            if start < stop:
                yield segment
                start = segment.end_offset


async def read(context: Context, command: CommandRecord, after: int) -> AsyncGenerator[list[Chunk]]:
    """The log as of `command`: its head and tail, even if more is still stored for a reader."""
    end = command.output_bytes
    parts = [(0, end)]
    if end > command.output_limit:
        parts = [(0, command.head_bytes), (end - command.tail_bytes, end)]
    for start, stop in parts:
        if after < start:
            yield [Chunk.gap(after, start)]
            after = start
        async with contextlib.aclosing(segments(context, command, after, stop)) as found:
            async for segment in found:
                yield await chunks_of(context, command, segment, after, stop)
                after = min(segment.end_offset, stop)
