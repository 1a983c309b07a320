"""Reads a container's binds, volumes and tmpfs, from the three forms in which clients give them."""

from __future__ import annotations

import math
import posixpath
from collections.abc import Iterator, Sequence

from sandlot.doors.docker import volumes
from sandlot.doors.docker.bodies import Host, Mount
from sandlot.doors.docker.containers.host_config import size_mib
from sandlot.doors.docker.errors import ignored, refuse
from sandlot.doors.docker.records import Mounted
from sandlot.model.errors import InvalidRequest
from sandlot.model.sandboxes import volume
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.model.sandboxes.volume import HostBind, Tmpfs

# SELinux's labels and macOS's hints change nothing here, and private mounts are the default.
_USUAL_OPTIONS = {"", "rw", "z", "Z", "cached", "delegated", "consistent", "private", "rprivate"}
_USUAL_TMPFS_OPTIONS = {"", "rw", "exec"}


def _path(text: str) -> str:
    if not text.startswith("/"):
        raise InvalidRequest(f"invalid mount path: {text!r}: mount path must be absolute")
    return "/" + posixpath.normpath(text).lstrip("/")


def _from_bind(text: str, warnings: list[str]) -> Iterator[Mounted]:
    source, *rest = text.split(":")
    if len(rest) > 2:
        raise InvalidRequest(f"invalid volume specification: {text!r}")
    if rest:
        options = set(",".join(rest[1:]).split(","))
        for option in sorted(options - _USUAL_OPTIONS - {"ro", "nocopy"}):
            warnings.append(ignored(f"the mount option {option}", "it has none such"))
        yield Mounted(
            type="bind" if source.startswith("/") else "volume",
            source=source,
            path=_path(rest[0]),
            read_only="ro" in options,
            prepare="nocopy" not in options,
        )


def _from_mount(mount: Mount, warnings: list[str]) -> Iterator[Mounted]:
    bind, named, tmpfs = mount.BindOptions, mount.VolumeOptions, mount.TmpfsOptions
    if named.Subpath or "DriverConfig" in named.unknown():
        raise refuse("a volume's Subpath or DriverConfig", "it mounts whole local volumes")
    others = [*mount.unknown(), *bind.unknown(), *named.unknown(), *tmpfs.unknown()]
    for option in sorted({*others, bind.Propagation} - _USUAL_OPTIONS):
        warnings.append(ignored(f"the mount option {option}", "it has none such"))
    found = Mounted(
        type="volume", source=mount.Source, path=_path(mount.Target), read_only=mount.ReadOnly
    )
    if mount.Type == "bind":
        found.type, found.source, found.prepare = "bind", _path(mount.Source), bind.CreateMountpoint
    elif mount.Type == "volume":
        found.prepare = not named.NoCopy
    elif mount.Type == "tmpfs":
        found.type, found.mode = "tmpfs", tmpfs.Mode or found.mode
        found.size_mib = math.ceil(tmpfs.SizeBytes / MIB) or None
    else:
        raise refuse(f"a mount of the type {mount.Type}", "it has bind, volume and tmpfs")
    if found.read_only and (found.type == "tmpfs" or not found.source):
        raise refuse(f"the read-only mount at {found.path}", "that takes a bind or a named volume")
    if found.source or found.type == "tmpfs":
        yield found


def _from_tmpfs(path: str, options: str, warnings: list[str]) -> Mounted:
    found = Mounted(type="tmpfs", source="", path=_path(path))
    for option in options.split(","):
        name, _, value = option.partition("=")
        if name == "size":
            found.size_mib = size_mib(value) or None
        elif name == "mode" and value and not value.strip("01234567"):
            found.mode = int(value, 8)
        elif option not in _USUAL_TMPFS_OPTIONS:
            warnings.append(ignored(f"the tmpfs option {option}", "it has only size and mode"))
    return found


def parse(host: Host, warnings: list[str]) -> list[Mounted]:
    found = [
        *(each for text in host.Binds for each in _from_bind(text, warnings)),
        *(each for mount in host.Mounts for each in _from_mount(mount, warnings)),
        *(_from_tmpfs(path, options, warnings) for path, options in host.Tmpfs.items()),
    ]
    if any(m.type == "bind" and m.source.endswith("/docker.sock") for m in found):
        raise refuse(
            "the bind of docker.sock", "an engine's socket would open the container's wall"
        )
    paths = [mount.path for mount in found]
    if twice := next((path for path in paths if paths.count(path) > 1), None):
        raise InvalidRequest(f"Duplicate mount point: {twice}")
    volume.mounts(volumes_of(found))  # these three check the paths now, and not only at the start
    binds_of(found)
    tmpfs_of(found)
    return found


def volumes_of(mounts: Sequence[Mounted]) -> dict[str, str]:
    return {
        m.path: volumes.own_name(m.source) + ":ro" * m.read_only
        for m in mounts
        if m.type == "volume"
    }


def binds_of(mounts: Sequence[Mounted]) -> list[HostBind]:
    return [
        HostBind(m.path, m.source, m.read_only, create=m.prepare)
        for m in mounts
        if m.type == "bind"
    ]


def tmpfs_of(mounts: Sequence[Mounted]) -> list[Tmpfs]:
    return [Tmpfs(m.path, m.size_mib, m.mode) for m in mounts if m.type == "tmpfs"]


def anonymous(host: Host) -> list[str]:
    """The paths of anonymous volumes, which are folders of the container's own disk."""
    unnamed = (mount.Target for mount in host.Mounts if mount.Type == "volume" and not mount.Source)
    return [*unnamed, *(text for text in host.Binds if ":" not in text)]
