"""Reads a container's log as lines, across its runs."""

from __future__ import annotations

import collections
import contextlib
import math
import re
from collections.abc import AsyncGenerator, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sandlot.control.control import Control
from sandlot.doors.docker.records import Container, Run
from sandlot.doors.docker.streams import text_of
from sandlot.model.access.team import Caller
from sandlot.model.commands.command import Chunk, CommandInfo, Status, Stream

_LINE_BYTES = 16 * 1024  # a longer line comes in pieces, as in Docker
_LINE = re.compile(rb"[^\n]{0,%d}\n|[^\n]{%d}" % (_LINE_BYTES - 1, _LINE_BYTES))
_MAX_TAIL_BYTES = 64 << 20


class Line(NamedTuple):
    at: float
    stream: Stream
    data: bytes


@dataclass(frozen=True)
class Selection:
    streams: Collection[Stream]
    follow: bool = False
    tail: int | None = None
    since: float = 0
    until: float = math.inf

    def has(self, line: Line) -> bool:
        return line.stream in self.streams and self.since <= line.at <= self.until


class _RunReader:
    """Reads on where it stopped, and holds a line back until it is complete."""

    def __init__(self, control: Control, caller: Caller, sandbox_id: str, run: Run) -> None:
        self._logs, self._key = control.logs, (caller, sandbox_id, run.command_id)
        self._after, self._at = 0, run.started_at
        self._partial = dict.fromkeys(Stream, b"")

    def _split(self, chunk: Chunk) -> Iterator[Line]:
        self._after, self._at = chunk.seq, chunk.stored_at or self._at
        data, end = self._partial[chunk.stream] + text_of(chunk), 0
        while found := _LINE.match(data, end):
            yield Line(self._at, chunk.stream, found[0])
            end = found.end()
        self._partial[chunk.stream] = data[end:]

    def _rest(self) -> list[Line]:
        rest, self._partial = self._partial, dict.fromkeys(Stream, b"")
        return [Line(self._at, stream, data) for stream, data in rest.items() if data]

    async def read(self, *, follow: bool, is_last: bool) -> AsyncGenerator[list[Line]]:
        items = self._logs.read(*self._key, after=self._after, follow=follow)
        async with contextlib.aclosing(items):
            async for item in items:
                if isinstance(item, Chunk):
                    yield list(self._split(item))
                elif isinstance(item, CommandInfo) and (is_last or item.status != Status.RUNNING):
                    yield self._rest()


async def read(
    control: Control, caller: Caller, container: Container, wanted: Selection
) -> AsyncGenerator[list[Line]]:
    if not container.sandbox_id:
        return
    runs = [run for run in container.runs if (run.ended_at or math.inf) >= wanted.since]
    readers = [_RunReader(control, caller, container.sandbox_id, run) for run in runs]
    follows = wanted.follow and bool(container.run)
    tail: collections.deque[Line] = collections.deque()
    tail_bytes = 0
    for reader in readers:
        async with contextlib.aclosing(reader.read(follow=False, is_last=not follows)) as batches:
            async for batch in batches:
                lines = list(filter(wanted.has, batch))
                if wanted.tail is None:
                    yield lines
                    continue
                tail += lines
                tail_bytes += sum(len(line.data) for line in lines)
                while len(tail) > wanted.tail or tail_bytes > _MAX_TAIL_BYTES:
                    tail_bytes -= len(tail.popleft().data)
    yield list(tail)
    if follows:
        async with contextlib.aclosing(readers[-1].read(follow=True, is_last=True)) as batches:
            async for batch in batches:
                yield list(filter(wanted.has, batch))
                if batch and batch[-1].at > wanted.until:
                    return
