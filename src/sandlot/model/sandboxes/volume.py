"""Describes volumes: named folders that outlive sandboxes, and that several can mount at once.

Also the other things that a sandbox can have mounted.
"""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sandlot.model.checks import MAX_PATH_BYTES, Strict, check_int, check_name, check_text
from sandlot.model.errors import InvalidRequest, TooLarge

MAX_MOUNTS = 8
MOUNT_POINTS = "dev/.sandlot/volumes"  # where init finds a sandbox's volumes, by number
_MAX_TMPFS = 32
_READ_ONLY = ":ro"


@dataclass(frozen=True)
class VolumeSpec(Strict):
    name: str
    size_mib: int = 10240

    def __post_init__(self) -> None:
        check_name("volume", self.name)
        check_int("size_mib", self.size_mib, 1, 1 << 30)


@dataclass(frozen=True)
class VolumeInfo:
    """A volume. Listings leave out `used_bytes`, since it takes a walk through all the files."""

    name: str
    size_mib: int
    created_at: datetime
    used_bytes: int | None = None


@dataclass(frozen=True)
class Mount:
    path: str
    volume: str  # a node knows it as PROJECT/NAME
    read_only: bool
    from_host: bool = False  # then `volume` is a path of the host's


def mount_point(kind: str, given: str) -> str:
    """Validates a path in the sandbox, and returns its plain form."""
    check_text(f"a {kind}'s path", given, 1024)
    path = "/" + posixpath.normpath(given).lstrip("/")
    if given[0] != "/" or path.split("/")[1] in ("", "dev", "proc", "sys") or path == "/etc":
        raise InvalidRequest(
            f"a {kind} cannot be at {given!r}",
            "give an absolute path other than / and /etc, outside /dev, /proc and /sys",
        )
    if path in ("/etc/hosts", "/etc/hostname"):
        raise InvalidRequest(f"a {kind} cannot be at {given!r}, which Sandlot writes")
    return path


@dataclass(frozen=True)
class HostBind:
    """A folder or file of the host's, at `path` in the sandbox. `create` makes a missing folder."""

    path: str
    source: str
    read_only: bool = False
    create: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", mount_point("bind", self.path))
        check_text("a bind's source", self.source, MAX_PATH_BYTES)
        if not self.source.startswith("/"):
            raise InvalidRequest(f"the source {self.source!r} of a bind must be an absolute path")


@dataclass(frozen=True)
class Tmpfs:
    """A folder in the sandbox's memory, by default of at most half of it. It lasts as processes do."""

    path: str
    size_mib: int | None = None
    mode: int = 0o1777

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", mount_point("tmpfs", self.path))
        if self.size_mib is not None:
            check_int("size_mib", self.size_mib, 1, 1 << 24)
        check_int("mode", self.mode, 0, 0o7777)


def check_together(mounted: Sequence[Mount], tmpfs: Sequence[Tmpfs]) -> None:
    if len(mounted) > MAX_MOUNTS or len(tmpfs) > _MAX_TMPFS:
        raise TooLarge(f"the limit is {MAX_MOUNTS} volumes and binds, and {_MAX_TMPFS} of tmpfs")
    paths = [mount.path for mount in mounted] + [each.path for each in tmpfs]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise InvalidRequest(f"two mounts are at {twice[0]!r}")
    for mount in mounted:
        if any(mount.path.startswith(f"{each.path}/") for each in tmpfs):
            raise InvalidRequest(
                f"the mount at {mount.path!r} lies in a tmpfs, which would hide it"
            )


def from_flags(values: Sequence[str]) -> dict[str, str]:
    """Parses flags of the form `NAME:PATH[:ro]` into the mapping that `mounts` takes."""
    found = {}
    for value in values:
        name, _, path = value.removesuffix(_READ_ONLY).partition(":")
        if not path or path in found:
            raise InvalidRequest(f"{value!r} is not NAME:PATH, with a path of its own")
        found[path] = name + _READ_ONLY * value.endswith(_READ_ONLY)
    return found


def mounts(volumes: Mapping[str, str], prefix: str = "") -> list[Mount]:
    """Validates and sorts `{"/path": "name"}`, where a name may end in `:ro`."""
    if len(volumes) > MAX_MOUNTS:
        raise TooLarge(f"there are {len(volumes)} volumes; the limit is {MAX_MOUNTS}")
    found: list[Mount] = []
    for given, value in volumes.items():
        path = mount_point("volume", given)
        check_text("a volume's name", value, 256)
        check_name("volume", name := value.removesuffix(_READ_ONLY))
        if any(posixpath.commonpath([path, other.path]) in (path, other.path) for other in found):
            raise InvalidRequest(f"the volume at {given!r} lies in or over another")
        found.append(Mount(path, prefix + name, name != value))
    return sorted(found, key=lambda mount: mount.path)
