"""Whole folders in and out of a sandbox, as tar. Small files travel many to a round trip."""

from __future__ import annotations

import contextlib
import errno
import posixpath
from collections.abc import AsyncGenerator, AsyncIterable, Iterator

from sandlot.archive import tar
from sandlot.archive.tar import Member
from sandlot.model.errors import Conflict, InvalidRequest, TooLarge
from sandlot.model.files import FileEvent, FileInfo, FileType
from sandlot.node import watch, wire
from sandlot.node.files import MAX_LISTED, Upload, UserFiles, checked
from sandlot.node.wire import CHUNK_BYTES, Op

_BATCH_REQUESTS = 128


class GuestFiles(UserFiles):
    def watch(self, path: str, *, recursive: bool) -> AsyncGenerator[list[FileEvent]]:
        return watch.follow(self, path, recursive=recursive)

    async def open_watch(self, path: str, *, recursive: bool) -> int:
        return await watch.open_polled(self, path, recursive=recursive)

    async def poll_watch(self, watch_id: int) -> tuple[str, list[FileEvent]]:
        return await watch.poll(self.guest, watch_id)

    async def close_watch(self, watch_id: int) -> None:
        watch.close_polled(self.guest, watch_id)

    async def pack(self, path: str) -> AsyncGenerator[bytes]:
        with self.guest.visit():
            folders = [(path, "")]
            while folders:
                folder, prefix = folders.pop()
                entries = await self.entries(folder)
                folders += [
                    (e.path, f"{prefix}{e.name}/") for e in entries if e.type == FileType.DIRECTORY
                ]
                if len(folders) > MAX_LISTED:
                    raise TooLarge(f"{path!r} has too many folders")
                for group in _groups(entries):
                    if group[0].type == FileType.FILE and group[0].size > CHUNK_BYTES:
                        async with contextlib.aclosing(
                            self._pack_large(group[0], prefix)
                        ) as pieces:
                            async for piece in pieces:
                                yield piece
                    else:
                        yield await self._pack_small(group, prefix)
            yield tar.END

    async def _pack_small(self, entries: list[FileInfo], prefix: str) -> bytes:
        files = [entry for entry in entries if entry.type == FileType.FILE]
        reads = [wire.request(Op.READ_FILE, file.path, 0, file.size) for file in files]
        pieces = [
            header_of(e, prefix, 0)
            for e in entries
            if e.type in (FileType.DIRECTORY, FileType.SYMLINK)
        ]
        for file, reply in zip(files, await self.exchange(reads) if reads else [], strict=True):
            if reply.error != errno.ENOENT:  # removed since it was listed
                _inode, _size = checked(reply, file.path).number(), reply.number()
                data = reply.data(file.size)
                pieces += header_of(file, prefix, len(data)), data, tar.padding(len(data))
        return b"".join(pieces)

    async def _pack_large(self, file: FileInfo, prefix: str) -> AsyncGenerator[bytes]:
        unsent, left = header_of(file, prefix, file.size), file.size
        async with contextlib.aclosing(self.read(file.path)) as content:
            async for data in content:
                yield unsent + data[:left]
                unsent, left = b"", max(0, left - len(data))
        if left:
            raise Conflict(f"{file.path!r} shrank while it was being read")
        yield tar.padding(file.size)

    async def unpack(self, path: str, archive: AsyncIterable[bytes]) -> int:
        unpacker, parser = _Unpacker(self, path), tar.Parser()
        with self.guest.visit():
            await self.mkdir(path, exist_ok=True)
            try:
                async for data in archive:
                    for item in parser.feed(data):
                        await unpacker.take(item)
                parser.close()
                await unpacker.finish()
            except BaseException:
                await unpacker.discard()
                raise
        return unpacker.count


def header_of(entry: FileInfo, prefix: str, size: int) -> bytes:
    mtime = entry.modified_at.timestamp()
    return tar.header(
        Member(prefix + entry.name, entry.type, entry.mode, mtime, size, entry.target)
    )


def _groups(entries: list[FileInfo]) -> Iterator[list[FileInfo]]:
    """Runs of entries that fit one round trip. A large file is alone in its run."""
    group: list[FileInfo] = []
    size = 0
    for entry in entries:
        entry_size = entry.size if entry.type == FileType.FILE else 0
        if group and (size + entry_size > CHUNK_BYTES or len(group) == _BATCH_REQUESTS):
            yield group
            group, size = [], 0
        group.append(entry)
        size += entry_size
    if group:
        yield group


class _Unpacker:
    def __init__(self, files: UserFiles, root: str) -> None:
        self.count = 0
        self._files, self._root = files, root
        self._batch: list[tuple[str, bytes]] = []
        self._batch_bytes = 0
        self._open: tuple[Upload, Member] | None = None
        self._folders: list[Member] = []

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name)

    async def take(self, item: Member | bytes) -> None:
        if isinstance(item, bytes):
            if self._open:
                await self._open[0].add(item)
            return
        await self._close_file()
        if not item.name:
            return
        path = self._path(item.name)
        self.count += 1
        if item.type == FileType.DIRECTORY:
            if len(self._folders) == MAX_LISTED:
                raise TooLarge(f"the archive has more than {MAX_LISTED} folders")
            self._folders.append(item)
            await self._queue(path, wire.request(Op.MKDIR, path, True))
        elif item.type == FileType.OTHER:
            raise InvalidRequest(f"the archive's entry {item.name!r} is not a file, folder or link")
        elif item.target is None:
            self._open = Upload(self._files, path), item
        else:
            hard = item.type == FileType.FILE
            target = self._path(item.target) if hard else item.target
            await self._queue(path, wire.request(Op.LINK, path, target, hard))

    async def _close_file(self) -> None:
        if self._open:
            upload, member = self._open
            last = await upload.last_request(
                replace=True, mode=member.mode, mtime_ns=_mtime_ns(member)
            )
            await self._queue(self._path(member.name), last)
            if upload.in_parts:
                await self._flush()
            self._open = None

    async def _queue(self, path: str, request: bytes) -> None:
        self._batch.append((path, request))
        self._batch_bytes += len(request)
        if len(self._batch) == _BATCH_REQUESTS or self._batch_bytes >= CHUNK_BYTES:
            await self._flush()

    async def _flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        replies = await self._files.exchange([request for _, request in batch])
        for (path, _), reply in zip(batch, replies, strict=True):
            checked(reply, path)

    async def finish(self) -> None:
        await self._close_file()
        # Last, and from the inside out, since a mode may forbid writing.
        for folder in reversed(self._folders):
            path = self._path(folder.name)
            attributes = folder.mode, _mtime_ns(folder), None, None
            await self._queue(path, wire.request(Op.SET_ATTRIBUTES, path, *attributes))
        await self._flush()

    async def discard(self) -> None:
        if self._open:
            await self._open[0].discard()


def _mtime_ns(member: Member) -> int:
    return int(member.mtime) * 10**9
