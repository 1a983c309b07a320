"""Creates, measures and deletes volumes. Each is a folder with `volume.json` and its content in `files`."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import json
import os
import stat
import subprocess
import time
from pathlib import Path

from sandlot.cache import sync_path
from sandlot.model.errors import HostNotReady, NotFound
from sandlot.model.protocols.runtime import Bind
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.model.sandboxes.volume import Mount
from sandlot.node.volumes import host_paths
from sandlot.system import linux, subordinate_ids

FORMAT = 1
_MIN_ENTRY_BYTES = 4096  # so that empty files count too
_UNMEASURABLE = 1 << 60
_USAGE_CACHE_SECONDS = 1.0


def usage(files: str) -> int:
    """Counts the bytes that a folder takes on disk, while sandboxes may be changing it."""
    total, folders, root = 0, ["."], os.open(files, os.O_PATH)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, root)
        while folders:
            try:
                folder = linux.open_beneath(root, path := folders.pop(), os.O_DIRECTORY)
            except OSError as error:
                if error.errno == errno.ENAMETOOLONG:
                    return _UNMEASURABLE
                continue
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        is_folder = stat.S_ISDIR(status.st_mode)
                        total += max(
                            _MIN_ENTRY_BYTES,
                            status.st_blocks * 512 // (1 if is_folder else status.st_nlink or 1),
                        )
                        folders += [f"{path}/{entry.name}"] if is_folder else []
            os.close(folder)
    return total


def _remove(tree: Path) -> None:
    argv = "rm", "-rf", "--", tree
    subordinate_ids.with_rights(lambda: subprocess.run(argv, capture_output=True, check=False))


class Volumes:
    def __init__(self, folder: Path) -> None:
        self._folder, self._trash = folder / "volumes", folder / "bin"
        self._usage: dict[str, tuple[float, int]] = {}

    def files_of(self, key: str) -> Path:
        return self._folder / key / "files"

    def limit_bytes(self, key: str) -> int:
        try:
            about = json.loads((self._folder / key / "volume.json").read_bytes())
        except (OSError, ValueError):
            raise NotFound(
                f"there is no volume {key.partition('/')[2]!r} on this machine"
            ) from None
        if about["format"] > FORMAT:
            raise HostNotReady("this volume was made by a newer version of Sandlot")
        return int(about["size_mib"]) * MIB

    def bind(self, mount: Mount, *, may_write: bool) -> Bind:
        if not may_write and not mount.read_only:
            raise HostNotReady(
                "this server cannot offer volumes for writing: it has one user id, "
                "and the sandbox's users each need their own for their files",
                f"mount it as NAME:ro and write through the API, or {subordinate_ids.REMEDY}",
            )
        if mount.from_host:
            is_file = host_paths.is_file(mount.volume)
            return Bind(mount.path, mount.volume, mount.read_only, 0, True, is_file)
        return Bind(
            mount.path,
            str(self.files_of(mount.volume)),
            mount.read_only,
            self.limit_bytes(mount.volume),
        )

    async def make(self, key: str, size_mib: int) -> None:
        def work() -> None:
            (files := self.files_of(key)).mkdir(parents=True)
            files.chmod(0o777)  # writable for whichever user the template has
            (about := files.with_name("volume.json")).write_text(
                json.dumps({"format": FORMAT, "size_mib": size_mib})
            )
            for path in about, *about.parents[:4]:
                sync_path(path)

        await self.delete(key)  # a crash may have left part of an earlier volume
        await asyncio.to_thread(work)

    async def delete(self, key: str) -> None:
        self._usage.pop(key, None)
        with contextlib.suppress(FileNotFoundError):
            await asyncio.to_thread(self.remove_tree, str(self._folder / key))

    def remove_tree(self, name: str, folder: int | None = None) -> None:
        """Moves the tree out of the sandboxes' reach, and then removes it with `rm`, which copes
        with any depth.
        """
        self._trash.mkdir(exist_ok=True)
        os.rename(name, moved := self._trash / os.urandom(8).hex(), src_dir_fd=folder)
        _remove(moved)

    def empty_trash(self) -> None:
        if self._trash.exists():
            _remove(self._trash)

    def used(self, key: str, *, fresh: bool = False, more: int = 0) -> int:
        """Returns the cached usage in bytes, after adding `more` bytes that are about to be written."""
        at, used = self._usage.get(key, (0.0, 0))
        if fresh or time.monotonic() > at + _USAGE_CACHE_SECONDS:
            used, at = usage(str(self.files_of(key))), time.monotonic()
        self._usage[key] = at, used + more
        return used + more
