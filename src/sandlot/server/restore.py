"""Makes a home from a backup."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

import zstandard

from sandlot import cache
from sandlot.home import Home
from sandlot.model.errors import Conflict, HostNotReady, InvalidRequest
from sandlot.server.backup import END, FORMAT, LABEL


def _set_attributes(path: Path, info: tarfile.TarInfo) -> None:
    with contextlib.suppress(OSError):  # without root, they are the server's
        os.chown(path, info.uid, info.gid, follow_symlinks=False)
    if not info.issym():
        path.chmod(info.mode)
    os.utime(path, (info.mtime, info.mtime), follow_symlinks=False)


def _unpack(archive: tarfile.TarFile, root: Path) -> None:
    folders: dict[PurePosixPath, tarfile.TarInfo | None] = {PurePosixPath(): None}

    def place(name: str) -> Path:
        """Only in a folder that the archive has made, so that no link leads out."""
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"{name!r} points outside the home")
        for parent in reversed(path.parents):
            if parent not in folders:
                (root / parent).mkdir()
                folders[parent] = None
        return root / path

    while (info := archive.next()) and info.name != END:
        archive.members.clear()  # type: ignore[attr-defined]
        path = place(info.name)
        if info.isdir():
            if PurePosixPath(info.name) not in folders:
                path.mkdir()
            folders[PurePosixPath(info.name)] = info
            continue
        if info.issym():
            path.symlink_to(info.linkname)
        elif info.islnk():
            os.link(place(info.linkname), path, follow_symlinks=False)
            continue
        elif content := archive.extractfile(info):
            with path.open("xb") as file:
                shutil.copyfileobj(content, file, 1 << 20)
        _set_attributes(path, info)
    if not info:
        raise ValueError("it ends too early")
    for folder, attributes in reversed(folders.items()):
        if attributes:
            _set_attributes(root / folder, attributes)


def _read(source: Path, root: Path) -> None:
    with (
        source.open("rb") as file,
        zstandard.ZstdDecompressor().stream_reader(file) as stream,
        tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 20) as archive,
    ):
        first = archive.next()
        if not first or first.name != LABEL or not (label := archive.extractfile(first)):
            raise ValueError(f"it does not begin with {LABEL}")
        if json.loads(label.read(1 << 16))["format"] > FORMAT:
            raise HostNotReady("this backup is from a newer version of Sandlot", "upgrade Sandlot")
        _unpack(archive, root)
        while stream.read(1 << 20):  # up to the checksum
            pass


def restore(source: Path, home: Home) -> None:
    """All of it, or nothing."""
    if home.folder.exists() and any(home.folder.iterdir()):
        raise Conflict(f"{home.folder} is not empty", "set SANDLOT_HOME to a new folder")
    home.folder.mkdir(parents=True, exist_ok=True)
    home.folder.chmod(0o700)
    scratch = Path(tempfile.mkdtemp(prefix="restore-", dir=home.folder))
    try:
        _read(source, scratch)
        os.sync()
        for entry in scratch.iterdir():
            entry.rename(home.folder / entry.name)
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        tarfile.TarError,
        zstandard.ZstdError,
    ) as error:
        raise InvalidRequest(f"{source} cannot be restored: {error}") from None
    finally:
        cache.remove_tree(scratch)
