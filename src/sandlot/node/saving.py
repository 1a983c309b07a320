"""Saves a sandbox as a checkpoint, and restores a sandbox from one."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import os
import shutil
import time
from pathlib import Path

from sandlot.model.errors import SaveFailed, SnapshotDamaged
from sandlot.model.protocols.node import Placement, RecoveredState, SandboxRef
from sandlot.model.protocols.runtime import BootPlan
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.model.templates.template import Template
from sandlot.node.checkpoints import disk_log, layer
from sandlot.node.checkpoints.joined import JoinedCheckpoints
from sandlot.node.checkpoints.pinned_files import PinnedFiles
from sandlot.node.checkpoints.store import (
    LAYER,
    Checkpoints,
    OpenCheckpoint,
    check_room,
    failing_as_save,
)
from sandlot.node.guest import identity
from sandlot.node.guest.guest import Guest
from sandlot.node.guest.guests import Guests
from sandlot.node.pools import Pools

_GRACE_SECONDS = 5.0
_BASES = 16  # the newest may be those of forks, or have been deleted
_RECORDS_PER_MIB = 2000  # of memory, where the kernel keeps its files; several times what fits


class Saving:
    def __init__(
        self,
        guests: Guests,
        pools: Pools,
        checkpoints: Checkpoints,
        pinned_files: PinnedFiles,
        min_free_disk_mib: int,
    ) -> None:
        self._guests, self._checkpoints, self._pinned_files = guests, checkpoints, pinned_files
        self._pools = pools
        self.spare_bytes = min_free_disk_mib * MIB
        self._promised_bytes = 0
        self._joined = JoinedCheckpoints(checkpoints.folder.with_name("joined"), self.spare_bytes)

    async def save(self, guest: Guest, checkpoint_id: str, *, memory: bool, pausing: bool) -> None:
        assert guest.claim
        with failing_as_save(), self._pools.holding_off():
            manifest = guest.claim.manifest(guest.plan, memory=memory)
            folder = self._checkpoints.begin(checkpoint_id, manifest, guest.plan)
            if pausing:
                await guest.hold_requests(_GRACE_SECONDS)
            if memory:
                # Where memory may fail to come back, the disk is kept apart from it too.
                if pausing or guest.claim.autosave or guest.plan.binds:
                    guest.disk_is_saved = False
                    with contextlib.suppress(SaveFailed):
                        guest.disk_is_saved = await self._save_disk(
                            guest, checkpoint_id, folder, essential=False
                        )
                await self._save_whole(guest, folder, memory=True)
                if not pausing:  # a sandbox has one pause, whose resume should be quick
                    self._checkpoints.share_with(checkpoint_id, guest.checkpoint_ids)
                    guest.checkpoint_ids = [*guest.checkpoint_ids[-_BASES:], checkpoint_id]
                return
            if pausing:
                await guest.suspend(by_init=True)
            if not await self._save_disk(guest, checkpoint_id, folder, essential=True):
                await self._save_whole(guest, folder, memory=False)

    async def _save_disk(
        self, guest: Guest, checkpoint_id: str, folder: Path, *, essential: bool
    ) -> bool:
        """False with a keeper or an init that an earlier release left running."""
        if not guest.keeper.is_current:
            return False
        if saved := bool(
            await guest.ask_keeper("save_disk", folder=str(folder), essential=essential)
        ):
            self._checkpoints.add_disk(checkpoint_id)
        return saved

    async def _save_whole(self, guest: Guest, folder: Path, *, memory: bool) -> None:
        size = await guest.ask_keeper("disk") + (await guest.ask_keeper("memory") if memory else 0)
        if memory:
            self._pools.expect_restores(guest.plan)
        check_room(folder, size, self.spare_bytes + self._promised_bytes)
        self._promised_bytes += size
        try:
            await guest.suspend(by_init=not memory)
            if memory:
                await guest.ask_keeper("checkpoint", folder=str(folder))
            else:
                await layer.export(guest.link, folder / LAYER, guest.plan.resources.disk_mib)
        except SaveFailed:
            # A runtime may report a failed write as an error in its own code.
            if shutil.disk_usage(folder).free < MIB:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
            raise
        finally:
            self._promised_bytes -= size
            await guest.cut_connections("the sandbox was saved")  # a save drops the sandbox's end

    async def restore(self, opened: OpenCheckpoint, fresh: BootPlan, template: Template) -> Guest:
        """`fresh` is how a new sandbox of these sizes would boot."""
        if not Path(fresh.root).exists():
            raise SnapshotDamaged(f"the saved state's template, {template.version}, is gone")
        manifest = opened.manifest
        if manifest.program and manifest.init:
            await self._checkpoints.verify(opened, manifest.checksums.keys() - {*manifest.log})
            async with self._joined.open(opened) as folder:
                plan = dataclasses.replace(
                    fresh,
                    runtime=str(self._pinned_files.program(manifest.program)),
                    tools=str(self._pinned_files.folder / manifest.init),
                    checkpoint=str(folder),
                )
                guest = await self._pools.restore(plan, manifest.token)
            guest.checkpoint_ids = [opened.id]
            return guest

        await self._checkpoints.verify(opened, manifest.checksums)
        sizes = fresh.resources
        most = _RECORDS_PER_MIB * (sizes.memory_mib + 1024) + 32 * sizes.disk_mib
        batches = (
            disk_log.batches([opened.folder / name for name in manifest.log], most)
            if manifest.log
            else layer.stored_batches(opened.folder / LAYER)
        )

        async def restore_disk(guest: Guest) -> None:
            # On an empty disk, so that one that was full fits again.
            await identity.prepare(guest.link, template, None)
            await layer.restore(guest.link, batches)
            await identity.mount_volumes(guest.link, fresh.binds)

        return await self._guests.boot(fresh, restore_disk)

    async def begin_autosave(self, guest: Guest, placement: Placement) -> None:
        """Begins the autosave as links to the checkpoint that the sandbox started from, which may then go."""
        assert guest.claim
        target, service = guest.claim.ref.autosave_id, placement.template.service
        folder, manifest = Path(), guest.claim.manifest(guest.plan, memory=False).as_template()
        with contextlib.ExitStack() as held:
            source = placement.checkpoint_id
            if source and source != (service and service.saved and service.saved.id):
                opened = held.enter_context(self._checkpoints.open(source))
                folder, manifest = opened.folder, opened.manifest.disk_alone()
                if not manifest.checksums and not manifest.is_template:
                    return  # a fork's memory, which is not durable
            elif not placement.autosave:
                return
            manifest = dataclasses.replace(manifest, saved_at=time.time())
            await self._checkpoints.link(folder, manifest, target)
        guest.saved_at = manifest.saved_at

    async def recover(
        self, ref: SandboxRef, checkpoint_id: str, *, persistent: bool
    ) -> RecoveredState | None:
        for source in (ref.shutdown_id, ref.autosave_id) if persistent else (ref.shutdown_id,):
            if self._checkpoints.has(source):
                with self._checkpoints.open(source) as opened:
                    at = opened.manifest.saved_at or 0.0
                    made = await self._checkpoints.link(
                        opened.folder, opened.manifest, checkpoint_id
                    )
                return RecoveredState(made, at, from_shutdown=source == ref.shutdown_id)
        return None
