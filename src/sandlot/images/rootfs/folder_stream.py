"""Streams a folder to another machine, with its owners, times and hard links.

The stream is the line `sandlot folder 1`, then entries, each folder before its contents. An entry
is a header, its path, and `size` bytes: a file's content, or a link's target.
"""

from __future__ import annotations

import contextlib
import enum
import filecmp
import os
import stat
import struct
from collections.abc import AsyncGenerator, AsyncIterable, Collection, Generator, Iterator
from pathlib import Path

from sandlot import cache
from sandlot.archive import sparse
from sandlot.images.rootfs import file_copy
from sandlot.model.errors import HostNotReady, NoCapacity, SandlotError, SnapshotDamaged
from sandlot.model.tasks import finish_in_thread

_MAGIC = b"sandlot folder 1\n"
_HEADER = struct.Struct(">BHIIqHQ")  # kind, mode, uid, gid, mtime, the path's length, size
_PIECE_BYTES = 1 << 20
_MAX_TARGET_BYTES = 1 << 16


class _Kind(enum.IntEnum):
    END = 0
    FOLDER = 1
    FILE = 2
    SYMLINK = 3
    FIFO = 4
    HARD_LINK = 5
    UNCHANGED = 6  # taken from the folder `like`, which both sides have


def _parent(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]


def _is_equal(one: bytes, other: bytes) -> bool:
    def facts(path: bytes) -> tuple[int, ...]:
        status = os.lstat(path)
        return status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns

    with contextlib.suppress(OSError):
        return os.path.samestat(os.lstat(one), os.lstat(other)) or (
            facts(one) == facts(other) and filecmp.cmp(one, other, shallow=False)
        )
    return False


def _entries(root: bytes, like: bytes | None, without: Collection[bytes]) -> Iterator[bytes]:
    def entry(kind: _Kind, size: int = 0) -> bytes:
        # Files of the packing user will belong to the unpacking user.
        uid = 0 if status.st_uid == os.geteuid() else status.st_uid
        gid = 0 if status.st_gid == os.getegid() else status.st_gid
        mode = stat.S_IMODE(status.st_mode)
        return _HEADER.pack(kind, mode, uid, gid, status.st_mtime_ns, len(path), size) + path

    yield _MAGIC
    waiting = [b""]
    first_names: dict[int, bytes] = {}
    common = {b""}  # folders that `like` has too, with no symlink on the way
    while waiting:
        if (path := waiting.pop())[1:] in without:
            continue
        status = os.lstat(root + path)
        if stat.S_ISDIR(status.st_mode):
            yield entry(_Kind.FOLDER)
            if like and _parent(path) in common and not os.path.islink(like + path):
                common.add(path)
            waiting += [path + b"/" + name for name in os.listdir(root + path)]
        elif stat.S_ISLNK(status.st_mode):
            yield entry(_Kind.SYMLINK, len(target := os.readlink(root + path))) + target
        elif stat.S_ISFIFO(status.st_mode):
            yield entry(_Kind.FIFO)
        elif (first := first_names.setdefault(status.st_ino, path)) != path:
            yield entry(_Kind.HARD_LINK, len(first)) + first
        elif like and _parent(path) in common and _is_equal(root + path, like + path):
            yield entry(_Kind.UNCHANGED)
        elif stat.S_ISREG(status.st_mode):
            yield entry(_Kind.FILE, status.st_size)
            with open(root + path, "rb", buffering=0) as file:
                yield from iter(lambda: file.read(_PIECE_BYTES), b"")
    yield bytes(_HEADER.size)


async def pack(
    root: Path, like: Path | None = None, without: Collection[str] = ()
) -> AsyncGenerator[bytes]:
    """The folder must not change meanwhile. Files that `like` has too are only named."""
    entries = _entries(
        os.fsencode(root), os.fsencode(like) if like else None, {*map(os.fsencode, without)}
    )

    def next_piece() -> bytes:
        piece = bytearray()
        while len(piece) < _PIECE_BYTES and (more := next(entries, None)):
            piece += more
        return bytes(piece)

    while piece := await finish_in_thread(next_piece):
        yield piece


def _damaged() -> SnapshotDamaged:
    return SnapshotDamaged("stored files are damaged, or from a newer version of Sandlot")


def _set_attributes(path: bytes, mode: int | None, uid: int, gid: int, mtime_ns: int) -> None:
    if uid or gid:
        try:
            os.lchown(path, uid or -1, gid or -1)
        except OSError:
            raise HostNotReady(
                "this machine cannot give a template's files their owners",
                "if the servers run as root, so must the nodes",
            ) from None
    if mode is not None:
        os.chmod(path, mode)
    os.utime(path, ns=(mtime_ns, mtime_ns), follow_symlinks=False)


def _write(path: bytes, size: int) -> Generator[int, bytes, None]:
    with open(path, "xb") as file:
        for start in range(0, size, _PIECE_BYTES):
            sparse.write(file, (yield min(_PIECE_BYTES, size - start)))
        file.truncate(size)


def _unpacker(root: bytes, like: bytes | None) -> Generator[int, bytes, None]:
    """Yields how many bytes it needs next. Creates files only in folders that it created."""
    folders: dict[bytes, tuple[int, int, int, int]] = {}

    def inside(path: bytes) -> bytes:
        folder, _, name = path.rpartition(b"/")
        if folder not in folders or name in (b"", b".", b"..") or path[:1] != b"/":
            raise _damaged()
        return root + path

    if (yield len(_MAGIC)) != _MAGIC:
        raise _damaged()
    while (header := _HEADER.unpack((yield _HEADER.size)))[0] != _Kind.END:
        kind, mode, uid, gid, mtime_ns, length, size = header
        path = yield length
        place = inside(path) if path or kind != _Kind.FOLDER else root
        if kind == _Kind.FOLDER:
            os.mkdir(place, 0o700)
            folders[path] = mode, uid, gid, mtime_ns
        elif kind == _Kind.FILE:
            yield from _write(place, size)
            _set_attributes(place, mode, uid, gid, mtime_ns)
        elif kind == _Kind.FIFO:
            os.mkfifo(place)
            _set_attributes(place, mode, uid, gid, mtime_ns)
        elif kind == _Kind.SYMLINK and size < _MAX_TARGET_BYTES:
            os.symlink((yield size), place)
            _set_attributes(place, None, uid, gid, mtime_ns)
        elif kind == _Kind.HARD_LINK and size < _MAX_TARGET_BYTES:
            cache.link_or_copy(os.fsdecode(inside((yield size))), os.fsdecode(place))
        elif kind == _Kind.UNCHANGED and like:
            file_copy.inherit(*map(os.fsdecode, (like + path, place, path)))
        else:
            raise _damaged()
    for path, attributes in reversed(folders.items()):
        _set_attributes(root + path, *attributes)


async def unpack(content: AsyncIterable[bytes], root: Path, like: Path | None = None) -> None:
    """Creates `root`. After a failure, the caller must remove it."""
    unpacker = _unpacker(os.fsencode(root), os.fsencode(like) if like else None)
    pending = bytearray()
    wanted: int | None = next(unpacker)

    def feed() -> None:
        nonlocal wanted
        try:
            while wanted is not None and len(pending) >= wanted:
                taken = bytes(pending[:wanted])
                del pending[:wanted]
                wanted = unpacker.send(taken)
        except StopIteration:
            wanted = None
        except SandlotError:
            raise
        except OSError as error:
            raise NoCapacity(f"this machine could not store files: {error.strerror}") from error

    with contextlib.closing(unpacker):
        async for data in content:
            pending += data
            await finish_in_thread(feed)
    if wanted is not None or pending:
        raise _damaged()
