"""Between a folder on this machine and a tar stream."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sandlot.archive import tar
from sandlot.archive.ignore import Ignore
from sandlot.archive.tar import Member
from sandlot.model.errors import Conflict, InvalidRequest
from sandlot.model.files import FileType

PIECE_BYTES = 1 << 20


def pack(folder: Path, ignore: Ignore | None = None) -> Iterator[bytes]:
    """The folder's contents. Links stay links; sockets, pipes and devices are left out."""
    gathered = bytearray()
    for piece in _pack_below(folder, "", ignore):
        gathered += piece
        if len(gathered) >= PIECE_BYTES:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered) + tar.END


def _pack_below(folder: Path, prefix: str, ignore: Ignore | None) -> Iterator[bytes]:
    for path in sorted(folder.iterdir()):
        status = path.lstat()
        name, mode, mtime = prefix + path.name, stat.S_IMODE(status.st_mode), status.st_mtime
        if ignore and ignore.ignores(name):
            if stat.S_ISDIR(status.st_mode) and ignore.may_keep_below(name):
                yield from _pack_below(path, name + "/", ignore)
        elif stat.S_ISLNK(status.st_mode):
            yield tar.header(Member(name, FileType.SYMLINK, mode, mtime, target=os.readlink(path)))
        elif stat.S_ISDIR(status.st_mode):
            yield tar.header(Member(name, FileType.DIRECTORY, mode, mtime))
            yield from _pack_below(path, name + "/", ignore)
        elif stat.S_ISREG(status.st_mode):
            with path.open("rb") as file:
                yield tar.header(Member(name, FileType.FILE, mode, mtime, status.st_size))
                yield from _content(file, status.st_size)
                yield tar.padding(status.st_size)


def _content(file: BinaryIO, size: int) -> Iterator[bytes]:
    while size:
        piece = file.read(min(size, PIECE_BYTES))
        if not piece:
            raise Conflict(f"{file.name} shrank while it was being read")
        size -= len(piece)
        yield piece


def make_way(root: Path, name: str) -> Path:
    """Makes the folders above `name` below `root`, and refuses a way that leads through a link."""
    parts = name.split("/")
    if any(part in ("", ".", "..") or _means_more_here(part) for part in parts):
        raise InvalidRequest(f"{name!r} is not a safe name for a file below {root}")
    folder = root
    for part in parts[:-1]:
        folder /= part
        _make_real_folder(folder)
    return folder / parts[-1]


def _means_more_here(part: str) -> bool:
    return os.name == "nt" and (any(c in part for c in "\\:") or part != part.rstrip(". "))


def _make_real_folder(path: Path) -> None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        path.mkdir()
        return
    # A junction on Windows is a link that looks like a folder.
    if not stat.S_ISDIR(status.st_mode) or getattr(status, "st_reparse_tag", False):
        raise Conflict(f"{path} is a link or a file, where a folder is needed")


class Replacement:
    """A file that appears whole or not at all, and replaces a link rather than following it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._partial = path.with_name(f".sandlot-{os.urandom(6).hex()}")
        self._file = self._partial.open("xb")

    def write(self, data: bytes) -> None:
        self._file.write(data)

    def commit(self, mode: int | None = None, mtime: float | None = None) -> None:
        self._file.close()
        if mode is not None:
            self._partial.chmod(mode)
        if mtime is not None:
            os.utime(self._partial, (mtime, mtime))
        self._partial.replace(self._path)

    def discard(self) -> None:
        self._file.close()
        self._partial.unlink(missing_ok=True)


class Extractor:
    """Unpacks an untrusted archive, and writes nothing outside `root`.

    Links are made as they are, and never followed. Only the bits of `mode_mask` are kept.
    """

    def __init__(self, root: Path, mode_mask: int = 0o777) -> None:
        self._root = root
        self._mode_mask = mode_mask
        self._parser = tar.Parser()
        self._open: tuple[Replacement, Member] | None = None
        self._folders: list[tuple[Path, Member]] = []
        root.mkdir(parents=True, exist_ok=True)

    def feed(self, data: bytes) -> list[Member]:
        """Returns the members that began in `data`."""
        begun = []
        for item in self._parser.feed(data):
            if isinstance(item, Member):
                self._commit_file()
                if item.name:
                    self._begin(item)
                    begun.append(item)
            elif self._open:
                self._open[0].write(item)
        return begun

    def finish(self) -> None:
        self._parser.close()
        self._commit_file()
        # Last, and from the inside out, since a mode may forbid writing.
        for path, member in reversed(self._folders):
            os.utime(path, (member.mtime, member.mtime))
            path.chmod(member.mode & self._mode_mask)

    def discard(self) -> None:
        """Removes the file in progress, if there is one."""
        if self._open:
            self._open[0].discard()

    def _begin(self, member: Member) -> None:
        path = make_way(self._root, member.name)
        if member.type == FileType.DIRECTORY:
            _make_real_folder(path)
            self._folders.append((path, member))
        elif member.type == FileType.FILE and member.target is None:
            self._open = Replacement(path), member
        elif member.target is not None:
            path.unlink(missing_ok=True)
            if member.type == FileType.SYMLINK:
                path.symlink_to(member.target)
                return
            original = make_way(self._root, member.target)
            if not stat.S_ISREG(original.lstat().st_mode):
                raise InvalidRequest(f"{member.name!r} is a hard link to something not a file")
            path.hardlink_to(original)

    def _commit_file(self) -> None:
        if self._open:
            file, member = self._open
            file.commit(member.mode & self._mode_mask, member.mtime)
            self._open = None
