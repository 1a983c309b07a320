"""Copies whole folders in and out of a sandbox as tar, with many small files per round trip."""

from __future__ import annotations

import contextlib
import errno
import math
import posixpath
from collections.abc import AsyncGenerator, AsyncIterable, Iterator

from sandlot.archive import sparse, tar
from sandlot.archive.tar import Member
from sandlot.model.errors import (
    Conflict,
    FileNotFound,
    InvalidRequest,
    IsADirectory,
    NotADirectory,
    TooLarge,
)
from sandlot.model.sandboxes.files import FileEvent, FileInfo, FileType
from sandlot.node.file_tree import MAX_LISTED, tar_member, walk
from sandlot.node.guest import watch
from sandlot.node.guest.files import Upload, UserFiles, checked
from sandlot.node.link import wire
from sandlot.node.link.wire import CHUNK_BYTES, BadReply, Op

_BATCH_REQUESTS = 128
_GONE = errno.ENOENT, errno.ENOTDIR, errno.EISDIR  # removed or replaced since it was listed
_NO_ID = 2**32 - 1
_MIN_SPARSE_BYTES = 16 * CHUNK_BYTES
_MAX_READ_HOLES = 128 << 30  # about half a minute of reading zeros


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
        with self.guest.use():
            async for prefix, entries in walk(self, path):
                for group in _groups(entries):
                    packed, large = await self._pack_small(group, prefix)
                    if packed:
                        yield packed
                    for file in large:
                        async with contextlib.aclosing(self._pack_large(file, prefix)) as pieces:
                            async for piece in pieces:
                                yield piece
            yield tar.END

    async def _pack_small(
        self, entries: list[FileInfo], prefix: str
    ) -> tuple[bytes, list[FileInfo]]:
        """Also returns the files that are too large for this, or have grown since they were listed."""
        files = [e for e in entries if e.type == FileType.FILE and e.size < CHUNK_BYTES]
        large = [e for e in entries if e.type == FileType.FILE and e.size >= CHUNK_BYTES]
        reads = [wire.request(Op.READ_FILE, file.path, 0, file.size + 1) for file in files]
        pieces = [
            tar.header(tar_member(e, prefix, 0))
            for e in entries
            if e.type in (FileType.DIRECTORY, FileType.SYMLINK)
        ]
        for file, reply in zip(files, await self.exchange(reads) if reads else [], strict=True):
            if reply.error in _GONE:
                continue
            _inode, _size = checked(reply, file.path).number(), reply.number()
            if len(data := reply.data(file.size + 1)) > file.size:
                large.append(file)
            else:
                head = tar.header(tar_member(file, prefix, len(data)))
                pieces += head, data, tar.padding(len(data))
        return b"".join(pieces), large

    async def _pack_large(self, file: FileInfo, prefix: str) -> AsyncGenerator[bytes]:
        try:
            inode, size, first = await self.first_piece(file.path)
        except (FileNotFound, NotADirectory, IsADirectory):
            return
        size = max(size, len(first)) if len(first) == CHUNK_BYTES else len(first)
        rest = await self._extents(file.path, inode, len(first), size)
        head, tail = sparse.frame(tar_member(file, prefix, size), [(0, len(first)), *rest])
        yield head + first
        for start, end in rest:
            async with contextlib.aclosing(self.read_range(file.path, inode, start, end)) as pieces:
                async for data in pieces:
                    yield data
        yield tail

    async def _extents(self, path: str, inode: int, start: int, size: int) -> list[sparse.Extent]:
        if size < _MIN_SPARSE_BYTES:
            return [(start, size)]
        found: list[sparse.Extent] = []
        at, stored = start, 0
        while at < size:
            (reply,) = await self.exchange([wire.request(Op.FIND_DATA, path, at)])
            if reply.error == errno.ENOSYS:  # an init from an earlier release's snapshot
                return [(start, size)]
            if checked(reply, path).number() != inode:
                raise Conflict(f"{path!r} was replaced while it was being read")
            can_seek, reached = reply.number(), reply.number()
            if reached <= at:
                raise Conflict(f"{path!r} shrank while it was being read")
            while not reply.exhausted and (offset := reply.number()) < size:
                if offset < at:
                    raise BadReply("a file's data out of order")
                at, stored = min(offset + CHUNK_BYTES, size), stored + CHUNK_BYTES
                found.append((offset, at))
            found, at = sparse.joined(found), max(at, reached)
            if not can_seek and size * (1 - stored / (at - start)) > _MAX_READ_HOLES:
                raise TooLarge(
                    f"{path!r} is a sparse file of {size >> 30} GiB, and the sandbox's kernel"
                    f" finds holes only by reading them; the limit is {_MAX_READ_HOLES >> 30} GiB",
                    "move it out of the folder, or keep it on a volume and download that",
                )
        return found

    async def unpack(
        self, path: str, archive: AsyncIterable[bytes], *, keep_owners: bool = False
    ) -> int:
        unpacker, parser = _Unpacker(self, path, keep_owners), sparse.Parser()
        with self.guest.use():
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


def _groups(entries: list[FileInfo]) -> Iterator[list[FileInfo]]:
    """Splits the entries into groups that fit one round trip. A large file is alone in its group."""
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
    def __init__(self, files: UserFiles, root: str, keep_owners: bool) -> None:
        self.count = 0
        self._files, self._root, self._keep_owners = files, root, keep_owners
        self._batch: list[tuple[str, bytes]] = []
        self._batch_bytes = 0
        self._open: tuple[Upload, Member] | None = None
        self._folders: list[Member] = []

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name)

    async def take(self, item: Member | bytes | sparse.Hole) -> None:
        if not isinstance(item, Member):
            if self._open:
                upload = self._open[0]
                await (upload.add(item) if isinstance(item, bytes) else upload.skip(item.size))
            return
        await self._close_file()
        if not item.name:
            return
        if self._keep_owners and not (0 <= item.uid < _NO_ID and 0 <= item.gid < _NO_ID):
            raise InvalidRequest(
                f"the archive's entry {item.name!r} has an owner that no system has"
            )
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
            if self._keep_owners and not hard:
                await self._set_attributes(item, None, None)

    async def _set_attributes(self, member: Member, mode: int | None, mtime_ns: int | None) -> None:
        path = self._path(member.name)
        owner = (member.uid, member.gid) if self._keep_owners else (None, None)
        await self._queue(path, wire.request(Op.SET_ATTRIBUTES, path, mode, mtime_ns, *owner))

    async def _close_file(self) -> None:
        if self._open:
            upload, member = self._open
            last = await upload.last_request(
                replace=True, mode=member.mode, mtime_ns=_mtime_ns(member)
            )
            await self._queue(self._path(member.name), last)
            if self._keep_owners:  # with the mode again, since a new owner clears the setuid bit
                await self._set_attributes(member, member.mode, None)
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
        # Folders' modes are set last and deepest first, since a mode may forbid writing.
        for folder in reversed(self._folders):
            await self._set_attributes(folder, folder.mode, _mtime_ns(folder))
        await self._flush()

    async def discard(self) -> None:
        if self._open:
            await self._open[0].discard()


def _mtime_ns(member: Member) -> int:
    return math.floor(member.mtime) * 10**9 % (1 << 64)  # init reads it as signed
