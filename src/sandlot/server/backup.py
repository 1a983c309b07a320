"""A home in one file, made while its server runs or not: a tar under zstd, which begins with `backup.json`."""

from __future__ import annotations

import contextlib
import fnmatch
import io
import json
import os
import sqlite3
import stat
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import zstandard

import sandlot
from sandlot import cache
from sandlot.home import Home
from sandlot.model.errors import Conflict, HostNotReady, NotFound, SnapshotDamaged
from sandlot.node import checkpoints, linux
from sandlot.server import storage

FORMAT = 1
LABEL, END, DATABASE = "backup.json", "backup.end", storage.DATABASE
_FILES = ("config.toml", "*.key", "*.pem", "node/authority.pem")
# Their files never change, so a link to each holds it as it is.
_UNCHANGING = ("blobs", "node/checkpoints", "node/parts", "templates/versions")
_UNFINISHED = ("incoming", "*.partial*", "*.lock", "work-*", "removed-*")
_ATTEMPTS = 3


def _link_in(home: Home, staging: Path) -> None:
    """Whatever goes meanwhile is passed over."""

    def link(source: str, target: str) -> None:
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            cache.link_or_copy(source, target)

    for part in _UNCHANGING:
        for entry in (home.folder / part).glob("*"):
            if any(fnmatch.fnmatch(entry.name, pattern) for pattern in _UNFINISHED):
                continue
            if part != "blobs" and (staging / part / entry.name).exists():
                continue
            for folder, folders, files in os.walk(entry):
                target = staging / Path(folder).relative_to(home.folder)
                target.mkdir(parents=True, exist_ok=True)
                for name in files + [
                    name for name in folders if os.path.islink(f"{folder}/{name}")
                ]:
                    link(f"{folder}/{name}", f"{target}/{name}")


def _is_whole(staging: Path) -> bool:
    """False if something that the database names came and went between the two passes."""
    with contextlib.closing(sqlite3.connect(staging / DATABASE)) as database:

        def column(query: str) -> list[str]:
            return [value for (value,) in database.execute(query) if value]

        blobs = column("SELECT blob_key FROM output UNION SELECT blob_key FROM artifacts")
        saved = column(
            "SELECT json_extract(pause, '$.checkpoint.id') FROM sandboxes UNION SELECT id FROM snapshots WHERE ready"
        )
    try:
        for folder in (staging / "node/checkpoints" / name for name in saved):
            if not all(
                (folder / name).exists() for name in checkpoints.read_manifest(folder).checksums
            ):
                return False
    except SnapshotDamaged:
        return False
    return all((staging / "blobs" / key).exists() for key in blobs)


def _stage(home: Home, staging: Path, warn: Callable[[str], None]) -> None:
    for _ in range(_ATTEMPTS):
        _link_in(home, staging)
        with (
            contextlib.closing(sqlite3.connect(home.folder / DATABASE, timeout=60)) as source,
            contextlib.closing(sqlite3.connect(staging / DATABASE)) as target,
        ):
            source.backup(target)
            target.execute("PRAGMA journal_mode = DELETE")
            running = target.execute(
                "SELECT count(*) FROM sandboxes WHERE state = 'running'"
            ).fetchone()[0]
        _link_in(home, staging)
        if _is_whole(staging):
            break
    else:
        warn(
            "some stored output, artifact or saved state is missing from the home, and so from the backup"
        )
    if running:
        warn(
            f"{running} sandboxes are running: a backup has their records, and only paused ones' state"
        )
    for path in (path for pattern in _FILES for path in home.folder.glob(pattern)):
        (copy := staging / path.relative_to(home.folder)).parent.mkdir(exist_ok=True)
        cache.link_or_copy(str(path), str(copy))


class _Exactly(io.RawIOBase):
    """A file in a volume may shrink while it is read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size).ljust(size, b"\0")


def _walk(root: Path, top: str, warn: Callable[[str], None]) -> Iterator[tuple[str, int, str]]:
    """Each entry's path, its open folder and its name. Sandboxes may be moving links about meanwhile."""
    base, pending = os.open(root, os.O_PATH), [top]
    try:
        while pending:
            try:
                folder = linux.open_beneath(
                    base, path := pending.pop(), os.O_DIRECTORY, links=False
                )
            except OSError as error:
                if not isinstance(error, FileNotFoundError):
                    warn(f"{path[:200]!r} is left out: {error.strerror}")
                continue
            try:
                for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                    yield (below := f"{path}/{entry.name}".removeprefix("./")), folder, entry.name
                    pending += [below] if entry.is_dir(follow_symlinks=False) else []
            finally:
                os.close(folder)
    finally:
        os.close(base)


def _add(
    archive: tarfile.TarFile, home: Home, root: Path, top: str, warn: Callable[[str], None]
) -> None:
    first_names: dict[tuple[int, int], str] = {}
    for path, folder, name in _walk(root, top, warn):
        with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as opened:
            status, info, content = os.lstat(name, dir_fd=folder), tarfile.TarInfo(path), None
            if stat.S_ISDIR(status.st_mode):
                info.type = tarfile.DIRTYPE
                # The staged one is new, and has neither its owner nor its mode.
                with contextlib.suppress(OSError):
                    status = status if root == home.folder else os.lstat(home.folder / path)
            elif stat.S_ISLNK(status.st_mode):
                info.type, info.linkname = tarfile.SYMTYPE, os.readlink(name, dir_fd=folder)
            elif not stat.S_ISREG(status.st_mode):
                continue
            elif (first := first_names.get((status.st_dev, status.st_ino))) and status.st_nlink > 1:
                info.type, info.linkname = tarfile.LNKTYPE, first
            else:
                descriptor = os.open(
                    name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder
                )
                content, info.size = (
                    _Exactly(opened.enter_context(open(descriptor, "rb"))),
                    status.st_size,
                )
                first_names[status.st_dev, status.st_ino] = path
            info.mode, info.uid, info.gid = (
                stat.S_IMODE(status.st_mode),
                status.st_uid,
                status.st_gid,
            )
            info.mtime = max(0, int(status.st_mtime))
            archive.addfile(info, content)
            archive.members.clear()  # type: ignore[attr-defined]  # which would grow with every file


def write(home: Home, target: Path, warn: Callable[[str], None]) -> None:
    """The file appears whole, and only its owner can read it: it holds the master key."""
    if storage.Places.of_home(home) != storage.Places():
        raise Conflict(
            "this home keeps its state in PostgreSQL or S3, which a backup of it would lack",
            "copy the database (pg_dump), then the bucket, and the home with its master.key: see docs/storage.md",
        )
    if not (home.folder / DATABASE).exists():
        raise NotFound(f"{home.folder} is not the home of a server")
    if target.exists():
        raise Conflict(f"{target} is there already")
    label = json.dumps(
        {"format": FORMAT, "sandlot": sandlot.__version__, "at": time.time()}
    ).encode()
    staging = Path(tempfile.mkdtemp(prefix="backup-", dir=home.folder))
    try:
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".backup-") as file:
            _stage(home, staging, warn)
            packer = zstandard.ZstdCompressor(1, write_checksum=True, threads=2)
            with (
                packer.stream_writer(file, closefd=False) as packed,
                tarfile.open(fileobj=packed, mode="w|", bufsize=1 << 20) as archive,
            ):
                (info := tarfile.TarInfo(LABEL)).size = len(label)
                archive.addfile(info, io.BytesIO(label))
                _add(archive, home, staging, ".", warn)
                _add(archive, home, home.folder, "node/volumes", warn)
                archive.addfile(tarfile.TarInfo(END))
            file.flush()
            os.fsync(file.fileno())
            cache.link_or_copy(file.name, str(target))
    except (OSError, sqlite3.Error) as error:
        raise HostNotReady(f"the backup failed: {error}") from None
    finally:
        cache.remove_tree(staging)
