"""The `Node` for this machine. It wires the node's parts together."""

from __future__ import annotations

import asyncio
import contextlib
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from sandlot.model.errors import SnapshotDamaged
from sandlot.model.protocols.node import (
    SandboxRef,
)
from sandlot.model.protocols.runtime import Capabilities, Installation
from sandlot.model.templates.template import Template
from sandlot.node.admission import Capacity
from sandlot.node.checkpoints.pinned_files import PinnedFiles
from sandlot.node.checkpoints.store import Checkpoints
from sandlot.node.egress import LocalEgress
from sandlot.node.gpus import Gpus
from sandlot.node.guest.guests import Guests
from sandlot.node.launcher import Launcher
from sandlot.node.lifecycle import LocalLifecycle
from sandlot.node.pools import Pools
from sandlot.node.running_sandbox import LocalSandbox
from sandlot.node.saving import Saving
from sandlot.node.storage import LocalStorage, LocalVolumes
from sandlot.node.volumes.host_paths import HostPaths
from sandlot.node.volumes.store import Volumes
from sandlot.system import nvidia


class LocalNode:
    def __init__(
        self,
        folder: Path,
        cached_templates: Path,
        own_templates: Path,
        capacity: Capacity,
        install: Callable[[str], Awaitable[Installation]],
        *,
        use_cgroups: bool,
        volumes: Path | None = None,
        driver: nvidia.Driver | None = None,
    ) -> None:
        self._folder = folder
        guests = self.guests = Guests(
            folder,
            capacity,
            self._on_unclaimed_gone,
            self._on_evicted,
            use_cgroups=use_cgroups,
        )
        pools = self.pools = Pools(guests)
        pinned = self.pinned_files = PinnedFiles(folder / "parts", cached_templates, own_templates)
        checkpoints = self.checkpoints = Checkpoints(folder / "checkpoints", pinned)
        self.volume_store = Volumes(volumes or folder)
        egress = self.egress = LocalEgress(folder, guests, pinned)
        saving = Saving(guests, pools, checkpoints, pinned, capacity.min_free_disk_mib)
        gpus = Gpus(
            driver or nvidia.Driver(),
            cached_templates.with_name("nvidia"),
            lambda: (guest.plan for guest in guests.by_slot.values() if not guest.ending),
        )
        self._launcher = Launcher(
            guests, pools, saving, checkpoints, pinned, self.volume_store, egress, gpus, install
        )
        self.lifecycle = LocalLifecycle(guests, self._launcher, saving, checkpoints, pinned, egress)
        self.storage = LocalStorage(checkpoints, pinned, egress)
        self.volumes = LocalVolumes(
            self.volume_store, HostPaths([folder.parent, cached_templates.parent])
        )

    def sandbox(self, ref: SandboxRef) -> LocalSandbox:
        return LocalSandbox(self.guests.get(ref), self.egress.env)

    async def open(self) -> None:
        await self.guests.open()
        for ref, guest in self.guests.by_ref.items():
            with (
                contextlib.suppress(SnapshotDamaged),
                self.checkpoints.open(ref.autosave_id) as saved,
            ):
                guest.saved_at = saved.manifest.saved_at
        self._launcher.tools = await self.pinned_files.pin_init()

    async def close(self) -> None:
        await self.pools.close()
        await self.guests.close()
        await self.lifecycle.tasks.finish()
        self.egress.close()

    async def try_runtime(self, runtime: str, program: Path, template: Template) -> None:
        with tempfile.TemporaryDirectory(dir=self._folder / "slots") as trial:
            await self._launcher.try_program(runtime, program, template, Path(trial))

    async def use_runtime(self, runtime: str) -> Capabilities:
        return await self._launcher.use_runtime(runtime)

    def _on_unclaimed_gone(self) -> None:
        for pool in self.pools.all:
            pool.note_change()

    def _on_evicted(self, ref: SandboxRef) -> None:
        self.lifecycle.tasks.start(self.lifecycle.forget(ref))

    async def remove_unused_pinned_files(self, current: Template | None) -> None:
        """Call this while nothing is being started or saved."""
        await asyncio.to_thread(self.volume_store.empty_trash)
        if (wanted := await asyncio.to_thread(self.checkpoints.needed_pinned_files)) is None:
            return
        wanted |= {current.version if current else "", *self.pinned_files_in_use()}
        await asyncio.to_thread(self.pinned_files.remove_all_but, wanted)

    def pinned_files_in_use(self) -> set[str]:
        used = {program.parent.name for program in self._launcher.programs.values()}
        used.add(self._launcher.tools.name)
        for plan in (guest.plan for guest in self.guests.by_slot.values()):
            used |= {Path(plan.runtime).parent.name, Path(plan.root).parent.name}
            used.add(Path(plan.tools).name)
        return used
