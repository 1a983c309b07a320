"""The home's own copies of what sandboxes and checkpoints run on: the runtime, init and templates.

Only the identical three restore a checkpoint, so neither an upgrade nor a cleared cache may touch
them. Each copy is a folder whose name stands for its content.
"""

from __future__ import annotations

import asyncio
import functools
import os
import platform
import shutil
from collections.abc import Callable, Collection
from importlib import resources
from pathlib import Path

import xxhash

from sandlot import cache
from sandlot.model.errors import HostNotReady
from sandlot.model.protocols.runtime import DERIVED_FILES, Installation
from sandlot.model.templates.template import Template
from sandlot.runtimes import pinned_names
from sandlot.system.checksums import checksum


def _packaged(name: str) -> bytes:
    program = resources.files("sandlot.node") / "bin" / f"{name}-{platform.machine()}"
    if not program.is_file():
        raise HostNotReady(
            f"this installation has no {name} for {platform.machine()}", "reinstall Sandlot"
        )
    return program.read_bytes()


class PinnedFiles:
    def __init__(self, folder: Path, cached_templates: Path, own_templates: Path) -> None:
        self._own_templates = own_templates
        self.folder, self._cached_templates = folder, cached_templates

    async def _ensure(self, name: str, fill: Callable[[Path], object]) -> Path:
        async def make(scratch: Path) -> None:
            await asyncio.to_thread(fill, scratch / "result")
            (scratch / "result").chmod(0o755)  # a runtime may run its programs as other users

        return await cache.ensure(self.folder / name, make, lambda _: None)

    async def pin_init(self) -> Path:
        """Returns the folder, which also has `scan` and QEMU's library."""
        programs = {name: _packaged(name) for name in ("init", "scan", "qemu-preload.so")}

        def fill(folder: Path) -> None:
            for name, program in programs.items():
                (folder / name).write_bytes(program)
                (folder / name).chmod(0o755)

        digest = xxhash.xxh3_128_hexdigest(b"".join(programs.values()))
        return await self._ensure(f"init-{digest}", fill)

    async def pin_runtime(self, installation: Installation) -> Path:
        """Returns the program's copy. It is no link, since an operator may overwrite the original."""
        program, name = installation.program, installation.name

        def fill(folder: Path) -> None:
            shutil.copyfile(program, folder / name)
            (folder / name).chmod(0o755)
            for beside in installation.folders:
                shutil.copytree(beside, folder / beside.name)

        digest = await asyncio.to_thread(checksum, program)
        pinned = await self._ensure(pinned_names.name_for(name, installation.version, digest), fill)
        return self.program(pinned.name)

    def program(self, pinned_runtime: str) -> Path:
        return self.folder / pinned_runtime / pinned_names.program_of(pinned_runtime)

    def template_root(self, template: Template) -> Path:
        roots = (
            place / template.folder / "root"
            for place in (self._cached_templates, self._own_templates)
        )
        return next(
            (root for root in roots if root.exists()), self.folder / template.version / "root"
        )

    async def pin_template(self, version: str, root: Path) -> None:
        """Only a template in the cache needs this. The home keeps its own while they are in use."""

        def fill(folder: Path) -> None:
            cache.require_template(root)
            cache.clone_tree(root, folder / "root")
            cache.require_template(root)  # or the copy may have missed what was being deleted

        def link_derived(source: Path, folder: Path) -> None:
            for file in source.iterdir():
                cache.link_or_copy(str(file), str(folder / file.name))

        if not root.is_relative_to(self._own_templates):
            await self._ensure(version, fill)
            # Saved memory needs the very same bytes, and a backup does not keep all that they depend on.
            for made in root.with_name(DERIVED_FILES).glob("*/"):
                if made.is_dir() and not Template.is_draft(made.name):
                    name = f"{version}/{DERIVED_FILES}/{made.name}"
                    await self._ensure(name, functools.partial(link_derived, made))

    def remove_all_but(self, wanted: Collection[str]) -> None:
        """Call it while nothing is being pinned."""
        for entry in list(self.folder.iterdir()):
            if entry.name in wanted:
                continue
            if entry.is_dir():
                # Renamed first, so that a crash leaves no half that looks whole.
                cache.remove_tree(entry.rename(self.folder / f"removed-{os.urandom(4).hex()}"))
            else:
                entry.unlink()
