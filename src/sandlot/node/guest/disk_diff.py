"""Compares a sandbox's writable layer, read through init, with its template, read on the host."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import errno
import functools
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sandlot.model.records.changes import MAX_CONTENT_BYTES, Difference, FileVersion, is_within
from sandlot.model.sandboxes.files import PARTIAL_NAME
from sandlot.node.guest.listing import Entry, Listing
from sandlot.node.link import wire
from sandlot.node.link.connection import Link
from sandlot.node.link.wire import CHUNK_BYTES, BadReply, Op

MAX_ENTRIES = 100_000
_FOLDERS_AT_ONCE, _READS_AT_ONCE = 100, 256
_LARGE_PAGES_AT_ONCE = 3
_GONE = errno.ENOENT, errno.ENOTDIR, errno.ELOOP  # since it was listed
_MAX_PATH = 4000
_COMPARED_BYTES = 128 << 20
_FIRST_BYTES = 16 << 10
_AS_ROOT = wire.request(Op.ACT_AS, "0:0")


def _version(mode: int, size: int, mtime_ns: int, target: bytes = b"") -> FileVersion | None:
    """Keeps only the mode bits that git does, since a host without root cannot store the others."""
    if stat.S_ISLNK(mode):
        return FileVersion(stat.S_IFLNK, len(target), 0, target)
    if stat.S_ISREG(mode):
        return FileVersion(stat.S_IFREG | (0o755 if mode & 0o100 else 0o644), size, mtime_ns)
    return None


@functools.lru_cache(32)
def _folders_above(paths: tuple[str, ...]) -> frozenset[str]:
    return frozenset(str(folder) for path in paths for folder in Path(path).parents[:-1])


@dataclasses.dataclass
class _Layer:
    """A listing of the writable layer. `entries` has all but folders; `opaque` ones hide the template's."""

    entries: dict[str, FileVersion | None] = dataclasses.field(default_factory=dict)
    folders: set[str] = dataclasses.field(default_factory=set)
    opaque: set[str] = dataclasses.field(default_factory=set)
    truncated: bool = False

    def add(self, folder: str, entries: Sequence[Entry]) -> Iterator[str]:
        """Yields the folders among the entries."""
        for name, mode, size, mtime_ns, _, _, target in entries:
            path = f"{folder}/{name}"
            if len(path) > _MAX_PATH or len(self.entries) + len(self.folders) >= MAX_ENTRIES:
                self.truncated = True
            elif not stat.S_ISDIR(mode):
                if not PARTIAL_NAME.fullmatch(name):
                    self.entries[path] = _version(mode, size, mtime_ns, os.fsencode(target))
            elif path not in self.folders:
                self.folders.add(path)
                yield path


class _Piece(NamedTuple):
    """Part of a file's current content. `size` is the whole file's."""

    inode: int
    size: int
    data: bytes


class DiskDiff:
    """`boot_files` are the files that the node wrote at boot. They count as part of the template.

    `touched` are other paths that a boot leaves in the layer.
    """

    def __init__(
        self, link: Link, root: Path, boot_files: Mapping[str, bytes], touched: Sequence[str] = ()
    ) -> None:
        self._link, self._root, self._boot_files = link, str(root), boot_files
        self._touched = touched

    async def _list(self, below: str) -> _Layer:
        layer, pages = _Layer(), 0
        # Asked for at once, which spares most sandboxes a round trip for each level.
        likely = _folders_above((*self._boot_files, *self._touched[:_FOLDERS_AT_ONCE]))
        guessed = {f for f in likely if is_within(f, below) or is_within(below, f)}
        unread = [Listing(Op.LIST_LAYER, f".{folder}") for folder in ("", *sorted(guessed))]
        begun: list[Listing] = []  # listings with more pages, which are large
        while (unread or begun) and (pages := pages + 1) < MAX_ENTRIES // 10:
            batch = unread[:_FOLDERS_AT_ONCE] + begun[:_LARGE_PAGES_AT_ONCE]
            unread, begun = unread[_FOLDERS_AT_ONCE:], begun[_LARGE_PAGES_AT_ONCE:]
            replies = await self._link.exchange([listing.request() for listing in batch])
            for listing, reply in zip(batch, replies, strict=True):
                folder = listing.path[1:]
                guessed.discard(folder)
                if folder and (folder not in layer.folders or reply.error in _GONE):
                    continue
                if reply.error:
                    raise BadReply(f"{os.strerror(reply.error)}, when asked for its files")
                layer.opaque |= {folder} if reply.number() else set()
                unread += [
                    Listing(Op.LIST_LAYER, f".{f}")
                    for f in layer.add(folder, listing.take(reply))
                    if f not in guessed and (is_within(f, below) or is_within(below, f))
                ]
                begun += [] if listing.done or layer.truncated else [listing]
        layer.truncated |= bool(unread or begun)
        return layer

    def _compare(self, layer: _Layer, below: str) -> list[Difference]:
        """Descends only into the template's real folders, and so follows no link."""
        old: dict[str, FileVersion] = {}
        pending = [("", False)]  # each folder, and whether the layer hides its contents
        children: dict[str, list[str]] = {}
        for path in (*layer.entries, *layer.folders):
            children.setdefault(path.rpartition("/")[0], []).append(path)
        while pending:
            folder, hidden = pending.pop()
            hidden |= folder in layer.opaque
            with contextlib.suppress(OSError):
                names = os.listdir(self._root + folder) if hidden else []
                children[folder] = list(
                    {*children.get(folder, ()), *(f"{folder}/{name}" for name in names)}
                )
            for path in children.get(folder, ()):
                if len(old) >= MAX_ENTRIES:
                    layer.truncated = True
                    break
                with contextlib.suppress(OSError):
                    status = os.lstat(self._root + path)
                    target = (
                        os.fsencode(os.readlink(self._root + path))
                        if stat.S_ISLNK(status.st_mode)
                        else b""
                    )
                    if stat.S_ISDIR(status.st_mode) and (
                        is_within(path, below) or is_within(below, path)
                    ):
                        pending.append((path, hidden or path in layer.entries))
                    elif version := _version(
                        status.st_mode, status.st_size, status.st_mtime_ns, target
                    ):
                        old[path] = version
        for path in self._boot_files.keys() & layer.entries.keys():
            old[path] = FileVersion(
                stat.S_IFREG | 0o644, len(self._boot_files[path]), 0, self._boot_files[path]
            )
        paths = sorted(path for path in old.keys() | layer.entries.keys() if is_within(path, below))
        return [
            Difference(p, old.get(p), layer.entries.get(p))
            for p in paths
            if old.get(p) or layer.entries.get(p)
        ]

    def _old_bytes(self, difference: Difference, offset: int, size: int) -> bytes | None:
        assert difference.old
        if difference.old.content is not None:
            return difference.old.content[offset : offset + size]
        with contextlib.suppress(OSError), open(self._root + difference.path, "rb") as file:
            file.seek(offset)
            return file.read(size)
        return None

    async def _read(self, pieces: Sequence[tuple[str, int, int]]) -> list[_Piece | int]:
        """Reads each piece: a path, an offset and a size of at most a chunk. A failure gives its errno."""
        found: list[_Piece | int] = []
        while pieces:
            count, total = 0, 0
            while count < min(len(pieces), _READS_AT_ONCE) and total < 2 * CHUNK_BYTES:
                count, total = count + 1, total + pieces[count][2]
            batch, pieces = pieces[:count], pieces[count:]
            _, *replies = await self._link.exchange(
                [_AS_ROOT, *(wire.request(Op.READ_FILE, *p) for p in batch)]
            )
            for (*_, size), reply in zip(batch, replies, strict=True):
                found.append(
                    reply.error or _Piece(reply.number(), reply.number(), reply.data(size))
                )
        return found

    async def _read_heads(self, sizes: Mapping[str, int]) -> dict[str, _Piece | int]:
        """Reads that many bytes of each file. A file that was replaced between two pieces gives ESTALE."""
        pieces = [
            (path, at, min(CHUNK_BYTES, size - at))
            for path, size in sizes.items()
            for at in range(0, size or 1, CHUNK_BYTES)
        ]
        found: dict[str, _Piece | int] = {}
        for (path, *_), piece in zip(pieces, await self._read(pieces), strict=True):
            earlier = found.setdefault(path, piece)
            if earlier is not piece and isinstance(earlier, _Piece):
                same = isinstance(piece, _Piece) and piece.inode == earlier.inode and piece
                found[path] = same._replace(data=earlier.data + same.data) if same else errno.ESTALE
        return found

    async def _contents(self, sizes: Mapping[str, int]) -> dict[str, bytes | int]:
        """Reads whole files, even if their size has changed. A growing file is read up to its size
        at the time.
        """
        first, room = await self._read_heads(sizes), MAX_CONTENT_BYTES
        changed = {p: f for p, f in first.items() if isinstance(f, _Piece) and f.size != sizes[p]}
        again = {
            path: now.size
            for path, now in changed.items()
            if now.size <= MAX_CONTENT_BYTES
            and (room := room - max(0, now.size - sizes[path])) >= 0
        }
        found: dict[str, bytes | int] = {}
        for path, now in (first | await self._read_heads(again)).items():
            if isinstance(now, int):
                found[path] = now
                continue
            has_grown = path in again and now.inode == changed[path].inode
            is_whole = len(now.data) == now.size or (has_grown and len(now.data) == again[path])
            found[path] = now.data if is_whole else errno.ESTALE
        return found

    async def _unchanged(self, differences: Sequence[Difference]) -> set[str]:
        """Compares by content, since times are easily forged. Past the budget, a file counts as changed."""
        same, pieces, budget = set(), [], _COMPARED_BYTES
        for d in differences:
            if d.old and d.new and (d.old.mode, d.old.size) == (d.new.mode, d.new.size):
                if d.new.content is not None:
                    same |= {d.path} if d.old.content == d.new.content else set()
                elif (budget := budget - d.new.size) >= 0:
                    same.add(d.path)
                    pieces += [
                        (d, at, min(CHUNK_BYTES, d.new.size - at))
                        for at in range(0, d.new.size, CHUNK_BYTES)
                    ]

        def differing(
            batch: Sequence[tuple[Difference, int, int]], new: Sequence[_Piece | int]
        ) -> set[str]:
            return {
                p[0].path
                for p, now in zip(batch, new, strict=True)
                if isinstance(now, int) or now.data != self._old_bytes(*p)
            }

        for first in range(0, len(pieces), 16):
            batch = pieces[first : first + 16]
            new = await self._read([(d.path, at, size) for d, at, size in batch])
            same -= await asyncio.to_thread(differing, batch, new)
        return same

    async def differences(self, below: str) -> tuple[list[Difference], bool]:
        layer = await self._list(below)
        found = await asyncio.to_thread(self._compare, layer, below)
        same = await self._unchanged(found)
        return [difference for difference in found if difference.path not in same], layer.truncated

    async def with_contents(self, differences: Sequence[Difference]) -> list[Difference]:
        def lacks(version: FileVersion | None) -> bool:
            return bool(version and version.content is None and version.size <= MAX_CONTENT_BYTES)

        def old_of(d: Difference) -> FileVersion | None:
            if not d.old or not lacks(d.old):
                return d.old
            content = self._old_bytes(d, 0, d.old.size)
            return dataclasses.replace(d.old, content=content)

        def new_of(d: Difference) -> FileVersion | None:
            content = new.get(d.path)
            if d.new and isinstance(content, bytes):
                return dataclasses.replace(d.new, size=len(content), content=content)
            return None if content == errno.ENOENT else d.new

        def filled() -> list[Difference]:
            return [Difference(d.path, old_of(d), new_of(d)) for d in differences]

        new = await self._contents(
            {d.path: d.new.size for d in differences if d.new and lacks(d.new)}
        )
        return await asyncio.to_thread(filled) if differences else []

    async def read(self, paths: Sequence[str], max_bytes: int) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        larger: dict[str, int] = {}
        for path, first in (await self._read_heads(dict.fromkeys(paths, _FIRST_BYTES))).items():
            if isinstance(first, _Piece) and 0 < first.size <= max_bytes:
                max_bytes -= first.size
                found[path] = first.data
                larger |= {path: first.size} if first.size > len(first.data) else {}
        whole = found | await self._contents(larger)
        return {path: content for path, content in whole.items() if isinstance(content, bytes)}
