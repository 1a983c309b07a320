"""Reads and writes a sandbox's files through its init. No path here is ever used on the host."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import os
import posixpath
from collections.abc import AsyncGenerator, AsyncIterable, Mapping, Sequence

from sandlot.model.errors import (
    Conflict,
    SandlotError,
    TooLarge,
    file_error,
    no_user,
)
from sandlot.model.sandboxes.files import Account, FileInfo, Inspection, printable
from sandlot.node.file_tree import FILE_TYPES as FILE_TYPES
from sandlot.node.file_tree import MAX_LISTED, file_info
from sandlot.node.guest.guest import Guest
from sandlot.node.guest.listing import Entry, Listing
from sandlot.node.link import wire
from sandlot.node.link.wire import CHUNK_BYTES, Op, Reply

# Several parts of a large file are in flight, to keep the client, the server and init all busy.
_PART_BYTES, _PARTS_IN_FLIGHT = 2 * CHUNK_BYTES, 2
_MAX_LISTING_BYTES = 64 << 20
_INSPECTED_AT_ONCE = 128
_MAX_INSPECTED_BYTES = 64 << 20


def _info(entry: Entry, path: str) -> FileInfo:
    mtime, target = entry.mtime_ns / 1e9, entry.target or None
    return file_info(path, entry.mode, entry.size, entry.uid, entry.gid, mtime, target)


def checked(reply: Reply, path: str) -> Reply:
    if reply.error:
        raise file_error(reply.error, path)
    return reply


class Upload:
    """Uploads one file. The caller sends the last request, so that it can batch those of many files."""

    def __init__(self, files: UserFiles, path: str) -> None:
        self._files, self._path = files, path
        self._parts = posixpath.join(posixpath.dirname(path), f".sandlot-{os.urandom(6).hex()}")
        self._buffered: list[memoryview] = []
        self._sent = self.size = 0
        self._has_parts = False
        self._writing: collections.deque[asyncio.Task[Reply]] = collections.deque()

    @property
    def in_parts(self) -> bool:
        return self._has_parts

    async def add(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            if self.size - self._sent == (_PART_BYTES if self.in_parts else CHUNK_BYTES):
                await self._send_part()
            room = (_PART_BYTES if self.in_parts else CHUNK_BYTES) - (self.size - self._sent)
            self._buffered.append(piece := rest[:room])
            self.size, rest = self.size + len(piece), rest[room:]

    async def skip(self, size: int) -> None:
        """Leaves a hole. Its last byte is written, so that a final hole counts in the file's size."""
        if self._buffered or not self.in_parts:
            await self.add(b"\0")
            await self._send_part()
            size -= 1
        if size:
            self._sent = self.size = self.size + size - 1
            await self.add(b"\0")

    async def _send_part(self) -> None:
        request = wire.request_with_data(
            Op.WRITE_PART, self._parts, self._sent, data=self._buffered
        )
        is_first, self._sent, self._buffered = not self.in_parts, self.size, []
        self._has_parts = True
        self._writing.append(asyncio.create_task(self._files.ask(self._path, request)))
        # The first part creates the file, so no other may overtake it.
        await self._wait_for_writes(leaving=0 if is_first else _PARTS_IN_FLIGHT - 1)

    async def _wait_for_writes(self, leaving: int) -> None:
        while len(self._writing) > leaving:
            await asyncio.shield(self._writing[0])  # or the write might land after `discard`
            self._writing.popleft()

    async def last_request(
        self, *, replace: bool, mode: int | None, mtime_ns: int | None, exclusive: bool = False
    ) -> bytes:
        fields = self._path, replace, mode, mtime_ns
        if not self.in_parts and not exclusive:
            return wire.request_with_data(Op.PUT_FILE, *fields, data=self._buffered)
        await self._send_part()
        await self._wait_for_writes(leaving=0)
        return wire.request(Op.COMMIT_FILE, self._parts, *fields, exclusive)

    async def discard(self) -> None:
        if self.in_parts:
            await asyncio.gather(*self._writing, return_exceptions=True)
            with contextlib.suppress(SandlotError):
                await self._files.remove(self._parts, recursive=False)


class UserFiles:
    """Operates on single files and folders as one user. `GuestFiles` adds whole trees and watches."""

    def __init__(self, guest: Guest, user: str, *, override_modes: bool = False) -> None:
        self.guest, self.user = guest, user
        self._act_as_user = [
            wire.request(Op.ACT_AS, user),
            *[wire.request(Op.OVERRIDE_MODES)] * override_modes,
        ]

    async def exchange(self, requests: Sequence[bytes], *, repeat: bool = True) -> list[Reply]:
        with self.guest.use():
            replies = await self.guest.link.exchange([*self._act_as_user, *requests], repeat=repeat)
        if replies[0].error:
            raise no_user(self.user)
        return replies[len(self._act_as_user) :]

    async def ask(self, path: str, request: bytes, *, repeat: bool = True) -> Reply:
        return checked((await self.exchange([request], repeat=repeat))[0], path)

    async def stat(self, path: str, *, follow: bool = False) -> FileInfo:
        return _info(Entry.read(await self.ask(path, wire.request(Op.STAT, path, follow))), path)

    async def entries(self, path: str) -> list[FileInfo]:
        listing = Listing(Op.LIST, path)
        found: list[Entry] = []
        for _ in range(_MAX_LISTING_BYTES // CHUNK_BYTES):
            found += listing.take(await self.ask(path, listing.request()))
            if len(found) > MAX_LISTED:
                break
            if listing.done:
                return [_info(entry, posixpath.join(path, entry.name)) for entry in sorted(found)]
        raise TooLarge(f"{path!r} has too many entries to list; the limit is {MAX_LISTED}")

    async def _pieces(self, path: str, offsets: range, end: int) -> list[tuple[int, int, bytes]]:
        """Reads a chunk at each offset, and returns it with the file's inode and size."""
        reads = [wire.request(Op.READ_FILE, path, at, min(CHUNK_BYTES, end - at)) for at in offsets]
        return [
            (checked(reply, path).number(), reply.number(), reply.data(CHUNK_BYTES))
            for reply in await self.exchange(reads)
        ]

    async def read(self, path: str) -> AsyncGenerator[bytes]:
        with self.guest.use():
            inode, size, data = await self.first_piece(path)
            yield data
            if len(data) == CHUNK_BYTES:
                # Stopping at the first size gives an end to a file that keeps growing.
                rest = self.read_range(path, inode, CHUNK_BYTES, size)
                async with contextlib.aclosing(rest):
                    async for data in rest:
                        yield data

    async def first_piece(self, path: str) -> tuple[int, int, bytes]:
        """The file's inode, its size, and up to a chunk of it."""
        return (await self._pieces(path, range(1), CHUNK_BYTES))[0]

    async def read_range(
        self, path: str, inode: int, start: int, end: int
    ) -> AsyncGenerator[bytes]:
        """Yields exactly this range. Raises Conflict if the file is replaced or shrinks meanwhile."""
        offsets, at_once = range(start, end, CHUNK_BYTES), _PART_BYTES // CHUNK_BYTES
        ahead: collections.deque[asyncio.Task[list[tuple[int, int, bytes]]]] = collections.deque()
        try:
            while offsets or ahead:
                while offsets and len(ahead) < _PARTS_IN_FLIGHT:
                    ahead.append(asyncio.create_task(self._pieces(path, offsets[:at_once], end)))
                    offsets = offsets[at_once:]
                for now, _, data in await ahead.popleft():
                    if now != inode:
                        raise Conflict(f"{path!r} was replaced while it was being read")
                    if len(data) < min(CHUNK_BYTES, end - start):
                        raise Conflict(f"{path!r} shrank while it was being read")
                    start += len(data)
                    yield data
        finally:
            for task in ahead:
                task.cancel()
            await asyncio.gather(*ahead, return_exceptions=True)

    async def write(
        self, path: str, content: AsyncIterable[bytes], mode: int | None, *, exclusive: bool = False
    ) -> int:
        upload = Upload(self, path)
        with self.guest.use():
            try:
                async for data in content:
                    await upload.add(data)
                last = await upload.last_request(
                    replace=False, mode=mode, mtime_ns=None, exclusive=exclusive
                )
                await self.ask(path, last)
            except BaseException:
                await upload.discard()
                raise
        return upload.size

    async def mkdir(self, path: str, *, exist_ok: bool) -> None:
        await self.ask(path, wire.request(Op.MKDIR, path, exist_ok), repeat=exist_ok)

    async def move(self, source: str, target: str) -> None:
        (reply,) = await self.exchange([wire.request(Op.MOVE, source, target)], repeat=False)
        checked(reply, target if reply.step == "target" else source)

    async def remove(self, path: str, *, recursive: bool) -> None:
        await self.ask(path, wire.request(Op.REMOVE, path, recursive), repeat=False)

    async def set_owner_and_mode(
        self, path: str, owner: tuple[int, int] | None, mode: int | None
    ) -> None:
        await self.ask(
            path, wire.request(Op.SET_ATTRIBUTES, path, mode, None, *(owner or (None, None)))
        )

    async def inspect(self, paths: Sequence[str], prefix: str) -> list[Inspection | None]:
        found: list[Inspection | None] = []
        size = 0
        for first in range(0, len(paths), _INSPECTED_AT_ONCE):
            some = paths[first : first + _INSPECTED_AT_ONCE]
            for reply in await self.exchange([wire.request(Op.INSPECT, p, prefix) for p in some]):
                found.append(
                    seen := None if reply.error else Inspection(printable(reply.text()), {})
                )
                while seen and not reply.exhausted:
                    name, value = reply.text(), reply.data()
                    seen.attributes[printable(name)] = value.decode("utf-8", "replace")
                    if (size := size + len(name) + len(value) + 64) > _MAX_INSPECTED_BYTES:
                        raise TooLarge("the files have too many extended attributes")
        return found

    async def take_ownership(self, path: str, prefix: str, attributes: Mapping[str, str]) -> None:
        pairs = [text for pair in attributes.items() for text in pair]
        await self.ask(path, wire.request(Op.ADOPT, path, prefix, pairs))

    async def account(self, user: str) -> Account:
        with self.guest.use():
            reply = await self.guest.link.call(Op.LOOK_UP, user)
        if reply.error:
            raise no_user(user)
        name, home, group = (printable(reply.text()) for _ in range(3))
        return Account(name, home, group or None)
