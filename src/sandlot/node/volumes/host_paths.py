"""Decides which of the host's own folders and files a sandbox may have mounted.

A sandbox that has had a folder may have left links in it. So a path is resolved once, through only
the links that no sandbox can have made, and is from then on opened without following any.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from sandlot.model.errors import Forbidden, InvalidRequest, Unsupported
from sandlot.model.sandboxes.volume import HostBind
from sandlot.runtimes import wall
from sandlot.system import linux

_KERNELS = Path("/proc"), Path("/sys"), Path("/dev")
# None of these is ever mounted for writing, so the links right in them are the system's own.
_SYSTEMS = {Path(name) for name in ("/", "/etc", "/run", "/usr", "/var")}
_MAX_LINKS = 40  # as in Linux


@contextlib.contextmanager
def _explained(source: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        why = (
            "its path has a link now"
            if error.errno == errno.ELOOP
            else os.strerror(error.errno or 0)
        )
        raise InvalidRequest(f"{source} cannot be mounted: {why}") from None


def _make_folders(path: Path) -> None:
    for folder in reversed([path, *path.parents][:-1]):
        parent = linux.open_without_links(folder.parent)
        try:
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder.name, 0o755, dir_fd=parent)
        finally:
            os.close(parent)


def is_file(source: Path | str) -> bool:
    """Refuses what is neither a file nor a folder, and a path with a link."""
    with _explained(source):
        place = linux.open_without_links(source)
    mode = os.fstat(place).st_mode
    os.close(place)
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise Forbidden(f"{source} is a socket, a pipe or a device, which a sandbox is never given")
    return stat.S_ISREG(mode)


class HostPaths:
    def __init__(self, own_folders: Sequence[Path]) -> None:
        """`own_folders` are Sandlot's home and cache."""
        self._own = [folder.resolve() for folder in own_folders]
        self._trusted = _SYSTEMS.union(*(folder.parents for folder in self._own))

    @functools.cached_property
    def _kernels_have_own_ids(self) -> bool:
        return wall.allows_own_ids(self._own)

    def resolve(self, bind: HostBind) -> str:
        with _explained(bind.source):
            path = self._without_links(bind.source)
            self._check(path, bind.read_only)
            if bind.create and not os.path.lexists(path):
                _make_folders(path)
        is_file(path)
        if self._kernels_have_own_ids and not wall.allows_own_ids([path]):
            raise Unsupported(
                f"{path} is on a file system without idmapped mounts, or has one mounted below it, "
                "so the sandbox's kernel would have to run as the host's root",
                "use a folder on ext4, XFS or Btrfs",
            )
        return str(path)

    def _without_links(self, source: str) -> Path:
        place, pending, links = Path("/"), source.split("/"), 0
        while pending:
            if (name := pending.pop(0)) == "..":
                place = place.parent
            elif not (place / name).is_symlink():
                place /= name
            elif place in self._trusted and (links := links + 1) <= _MAX_LINKS:
                target = os.readlink(place / name)
                pending[:0] = target.split("/")
                place = Path("/") if target.startswith("/") else place
            else:
                raise Forbidden(
                    f"{place / name} is a link, which a sandbox may have planted",
                    "give the path that you mean, without links",
                )
        return place

    def _check(self, path: Path, read_only: bool) -> None:
        for folder in *self._own, *_KERNELS:
            if path.is_relative_to(folder) or folder.is_relative_to(path):
                whose = "the host kernel's files" if folder in _KERNELS else "Sandlot's own files"
                raise Forbidden(f"mounting {path} would give a sandbox {whose}, in {folder}")
        if not read_only and path in _SYSTEMS:
            raise Forbidden(f"{path} can be mounted only read-only")
