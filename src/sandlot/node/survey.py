"""Compares a sandbox's writable layer with its template. Init tells of the one, and the host reads the other."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sandlot.model.changes import MAX_CONTENT_BYTES, Difference, Version, lies_in
from sandlot.node import wire
from sandlot.node.link import Link
from sandlot.node.wire import CHUNK_BYTES, Garbled, Op, Reply

MAX_ENTRIES = 100_000
_FOLDERS_AT_ONCE, _READS_AT_ONCE = 100, 256
_MAX_PATH = 4000
_COMPARED_BYTES = 128 << 20
_AS_ROOT = wire.request(Op.ACT_AS, "0:0")


def _version(mode: int, size: int, mtime_ns: int, target: bytes = b"") -> Version | None:
    """Of a mode only that counts which git keeps, since without root the host cannot hold the rest."""
    if stat.S_ISLNK(mode):
        return Version(stat.S_IFLNK, len(target), 0, target)
    if stat.S_ISREG(mode):
        return Version(stat.S_IFREG | (0o755 if mode & 0o100 else 0o644), size, mtime_ns)
    return None


@dataclasses.dataclass
class _Layer:
    """`hiding` are the folders through which nothing of the template shows."""

    entries: dict[str, Version | None] = dataclasses.field(default_factory=dict)  # all but folders
    folders: set[str] = dataclasses.field(default_factory=set)
    hiding: set[str] = dataclasses.field(default_factory=set)
    truncated: bool = False

    def add(self, folder: str, reply: Reply) -> Iterator[str]:
        """Yields the folders among the entries."""
        while not reply.exhausted:
            name, mode, size, mtime_ns = (
                reply.text(),
                reply.number(0xFFFF),
                reply.number(1 << 63),
                reply.number(),
            )
            _uid, _gid, target = reply.number(), reply.number(), reply.text()
            if "/" in name or name in ("", ".", ".."):
                raise Garbled("a file name that is a path")
            path = f"{folder}/{name}"
            if len(path) > _MAX_PATH or len(self.entries) + len(self.folders) >= MAX_ENTRIES:
                self.truncated = True
            elif not stat.S_ISDIR(mode):
                self.entries[path] = _version(mode, size, mtime_ns, os.fsencode(target))
            elif path not in self.folders:
                self.folders.add(path)
                yield path


class LayerDisk:
    """`furnished` are the files that the node put there at the boot, which count as the template's."""

    def __init__(self, link: Link, root: Path, furnished: Mapping[str, bytes]) -> None:
        self._link, self._root, self._furnished = link, str(root), furnished

    async def _list(self, below: str) -> _Layer:
        layer, pending, pages = _Layer(), [("", 0)], 0
        while pending and (pages := pages + 1) < MAX_ENTRIES // 10:
            batch, pending = pending[:_FOLDERS_AT_ONCE], pending[_FOLDERS_AT_ONCE:]
            requests = [wire.request(Op.LIST_LAYER, f".{folder}", skip) for folder, skip in batch]
            for (folder, _), reply in zip(batch, await self._link.exchange(requests), strict=True):
                if reply.error and not folder:
                    raise Garbled(f"{os.strerror(reply.error)}, when asked for its files")
                if reply.error:  # it has gone since it was listed
                    continue
                hides, skip = reply.number(), reply.number()
                layer.hiding |= {folder} if hides else set()
                pending += [
                    (f, 0)
                    for f in layer.add(folder, reply)
                    if lies_in(f, below) or lies_in(below, f)
                ]
                pending += [(folder, skip)] if skip and not layer.truncated else []
        layer.truncated |= bool(pending)
        return layer

    def _compare(self, layer: _Layer, below: str) -> list[Difference]:
        """It goes down through the template's real folders alone, and so follows no link."""
        old: dict[str, Version] = {}
        pending = [("", False)]  # each with whether all that is in it is hidden
        children: dict[str, list[str]] = {}
        for path in (*layer.entries, *layer.folders):
            children.setdefault(path.rpartition("/")[0], []).append(path)
        while pending:
            folder, hidden = pending.pop()
            hidden |= folder in layer.hiding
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
                        lies_in(path, below) or lies_in(below, path)
                    ):
                        pending.append((path, hidden or path in layer.entries))
                    elif version := _version(
                        status.st_mode, status.st_size, status.st_mtime_ns, target
                    ):
                        old[path] = version
        for path in self._furnished.keys() & layer.entries.keys():
            old[path] = Version(
                stat.S_IFREG | 0o644, len(self._furnished[path]), 0, self._furnished[path]
            )
        paths = sorted(path for path in old.keys() | layer.entries.keys() if lies_in(path, below))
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

    async def _read(self, pieces: Sequence[tuple[str, int, int]]) -> list[bytes | None]:
        """Each is a path, an offset and a size of at most a chunk."""
        found: list[bytes | None] = []
        while pieces:
            count, total = 0, 0
            while count < min(len(pieces), _READS_AT_ONCE) and total < 2 * CHUNK_BYTES:
                count, total = count + 1, total + pieces[count][2]
            batch, pieces = pieces[:count], pieces[count:]
            _, *replies = await self._link.exchange(
                [_AS_ROOT, *(wire.request(Op.READ_FILE, *p) for p in batch)]
            )
            for (*_, size), reply in zip(batch, replies, strict=True):
                if not reply.error:
                    _inode, _size = reply.number(), reply.number()
                found.append(None if reply.error else reply.data(size))
        return found

    async def _unchanged(self, differences: Sequence[Difference]) -> set[str]:
        """By content, since a time is easily forged. Past the budget, a file counts as changed."""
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
            batch: Sequence[tuple[Difference, int, int]], new: Sequence[bytes | None]
        ) -> set[str]:
            return {
                p[0].path
                for p, data in zip(batch, new, strict=True)
                if data is None or data != self._old_bytes(*p)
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

    async def fill(self, differences: Sequence[Difference]) -> list[Difference]:
        def lacks(version: Version | None) -> bool:
            return bool(version and version.content is None and version.size <= MAX_CONTENT_BYTES)

        def filled(version: Version | None, content: bytes | None) -> Version | None:
            whole = version and content is not None and len(content) == version.size
            return dataclasses.replace(version, content=content) if version and whole else version

        def with_old() -> list[Difference]:
            return [
                Difference(
                    d.path,
                    filled(
                        d.old, self._old_bytes(d, 0, MAX_CONTENT_BYTES) if lacks(d.old) else None
                    ),
                    filled(d.new, new.get(d.path)),
                )
                for d in differences
            ]

        wanted = [(d.path, 0, d.new.size) for d in differences if d.new and lacks(d.new)]
        new = {
            path: data for (path, *_), data in zip(wanted, await self._read(wanted), strict=True)
        }
        return await asyncio.to_thread(with_old) if differences else []

    async def read(self, paths: Sequence[str], most_bytes: int) -> dict[str, bytes]:
        contents = await self._read([(path, 0, most_bytes) for path in paths])
        return {path: content for path, content in zip(paths, contents, strict=True) if content}
