"""Carries a command's streams over a hijacked connection, in Docker's framing."""

from __future__ import annotations

import asyncio
import contextlib
import struct
from collections.abc import Collection
from dataclasses import dataclass

from sandlot.control.control import Control
from sandlot.model.access.team import Caller
from sandlot.model.commands.command import Chunk, Pty, Stream, gap_note
from sandlot.model.errors import InvalidRequest, SandboxPaused, SandlotError
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.tasks import together

_HEADER = struct.Struct(">BxxxI")
_NUMBERS = {Stream.STDOUT: 1, Stream.STDERR: 2}
_PAUSED_POLL_SECONDS = 0.5


def framed(stream: Stream, data: bytes, *, raw: bool) -> bytes:
    return data if raw else _HEADER.pack(_NUMBERS[stream], len(data)) + data


def text_of(chunk: Chunk) -> bytes:
    return gap_note(chunk.skipped) if chunk.skipped else chunk.data


def chosen(stdout: bool, stderr: bool) -> set[Stream]:
    return {stream for stream, wanted in zip(Stream, (stdout, stderr), strict=True) if wanted}


def terminal(size: tuple[int, int]) -> Pty:
    return Pty(*size) if all(size) else Pty()


def detach_keys(text: str) -> bytes:
    """Parses a list such as `ctrl-p,ctrl-q`, which is the default."""
    keys = bytearray()
    for key in (text or "ctrl-p,ctrl-q").split(","):
        if len(key) == 1 and key.isascii():
            keys.append(ord(key))
        elif len(key) == 6 and key.startswith("ctrl-") and "@" <= key[5].upper() <= "_":
            keys.append(ord(key[5].upper()) - ord("@"))
        else:
            raise InvalidRequest(f"invalid detach keys ({text}) provided")
    return bytes(keys)


@dataclass(frozen=True)
class Attachment:
    """How a client is attached to a command."""

    streams: Collection[Stream]
    raw: bool  # without frames
    stdin: bool
    closes_stdin: bool  # when the client's input ends, which otherwise detaches it
    detach_keys: bytes | None  # for a terminal


@dataclass(frozen=True)
class RunningCommand:
    control: Control
    caller: Caller
    sandbox_id: str
    command_id: str

    async def attach(self, client: Duplex, how: Attachment, after: int = 0) -> None:
        """Returns when the command has ended, or the client has detached."""
        work = [self.send_output(client, how, after)]
        if how.stdin:
            work.append(self._take_input(client, how))
        try:
            await together(*work, until_first=True)
        except ConnectionError:
            if how.stdin and how.closes_stdin:  # or the program would wait for ever
                await self._write(b"", close=True)

    async def send_output(
        self, client: Duplex, how: Attachment, after: int = 0, *, follow: bool = True
    ) -> None:
        items = self.control.logs.read(
            self.caller, self.sandbox_id, self.command_id, after=after, follow=follow
        )
        async with contextlib.aclosing(items):
            async for item in items:
                if isinstance(item, Chunk) and item.stream in how.streams:
                    await client.write(framed(item.stream, text_of(item), raw=how.raw))

    async def _take_input(self, client: Duplex, how: Attachment) -> None:
        typed = b""  # the start of the detach keys, which is held back
        while data := await client.read():
            if keys := how.detach_keys:
                # Only keys that are typed count, and not the same bytes in a paste.
                if keys.startswith(typed + data):
                    if (typed := typed + data) == keys:
                        return
                    continue
                data, typed = typed + data, b""
            await self._write(data, close=False)
        if how.closes_stdin:
            await self._write(typed, close=True)
            await asyncio.Future()

    async def _write(self, data: bytes, *, close: bool) -> None:
        while True:
            try:
                return await self.control.command_input.write_stdin(
                    self.caller, self.sandbox_id, self.command_id, data, offset=None, close=close
                )
            except SandboxPaused:
                await asyncio.sleep(_PAUSED_POLL_SECONDS)
            except SandlotError as error:
                if error.retryable:
                    raise
                return None  # a program need not read its input
