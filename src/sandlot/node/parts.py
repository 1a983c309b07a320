"""The home's own copies of what sandboxes and checkpoints run on: runsc, init and templates.

Only the identical three restore a checkpoint, so neither an upgrade nor a cleared cache may touch
them. A part's name stands for its content.
"""

from __future__ import annotations

import asyncio
import errno
import os
import platform
import shutil
from collections.abc import Callable, Collection
from importlib import resources
from pathlib import Path
from urllib.parse import quote, unquote

import xxhash

from sandlot import cache
from sandlot.model.errors import HostNotReady
from sandlot.model.template import Template

_SIDECARS = "gvisor-bin"
_PIECE_BYTES = 1 << 20


def checksum(path: Path) -> str:
    """Against damage, not forgery, and several times as fast as SHA-256."""
    digest, piece = xxhash.xxh3_128(), memoryview(bytearray(_PIECE_BYTES))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(piece):
            digest.update(piece[:size])
    return digest.hexdigest()


def runsc_version(part: str) -> str:
    return unquote(part.removeprefix("runsc-").rpartition("-")[0])


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EPERM, errno.EMLINK):
            raise
        shutil.copy2(source, target)


class Parts:
    def __init__(self, folder: Path, cached_templates: Path) -> None:
        self.folder, self._cached_templates = folder, cached_templates

    async def _ensure(self, name: str, fill: Callable[[Path], object]) -> Path:
        async def make(scratch: Path) -> None:
            await asyncio.to_thread(fill, scratch / "result")
            (scratch / "result").chmod(0o755)  # runsc runs its programs again as other users

        return await cache.ensure(self.folder / name, make, lambda _: None)

    async def hold_init(self) -> Path:
        packaged = resources.files("sandlot.node") / "bin" / f"init-{platform.machine()}"
        if not packaged.is_file():
            raise HostNotReady(
                f"this installation has no init for {platform.machine()}", "reinstall Sandlot"
            )
        program = packaged.read_bytes()

        def fill(folder: Path) -> None:
            (folder / "init").write_bytes(program)
            (folder / "init").chmod(0o755)

        return await self._ensure(f"init-{xxhash.xxh3_128_hexdigest(program)}", fill)

    async def hold_runsc(self, program: Path, version: str) -> Path:
        """A copy, not a link, since an operator may overwrite the original."""

        def fill(folder: Path) -> None:
            shutil.copyfile(program, folder / "runsc")
            (folder / "runsc").chmod(0o755)
            if (program.parent / _SIDECARS).is_dir():
                shutil.copytree(program.parent / _SIDECARS, folder / _SIDECARS)

        name = f"runsc-{quote(version, safe='')}-{await asyncio.to_thread(checksum, program)}"
        return await self._ensure(name, fill) / "runsc"

    def template_root(self, template: Template) -> Path:
        cached = self._cached_templates / template.folder / "root"
        return cached if cached.exists() else self.folder / template.version / "root"

    async def hold_template(self, version: str, root: Path) -> None:
        """As hard links, where the home and the cache are on one file system."""
        await self._ensure(
            version,
            lambda folder: shutil.copytree(
                root, folder / "root", symlinks=True, copy_function=_link_or_copy
            ),
        )

    def remove_all_but(self, wanted: Collection[str]) -> None:
        """Call it while no part is being made."""
        for entry in list(self.folder.iterdir()):
            if entry.name in wanted:
                continue
            if entry.is_dir():
                # Renamed first, so that a crash leaves no half that looks whole.
                cache.remove_tree(entry.rename(self.folder / f"removed-{os.urandom(4).hex()}"))
            else:
                entry.unlink()
