"""From a sandbox to a checkpoint, and from a checkpoint to a sandbox."""

from __future__ import annotations

import dataclasses
import errno
import os
import shutil
from pathlib import Path

from sandlot.model.errors import SaveFailed, SnapshotDamaged
from sandlot.model.runtime import BootPlan
from sandlot.model.sandbox import MIB
from sandlot.model.template import Template
from sandlot.node import identity, layer
from sandlot.node.checkpoints import LAYER, Checkpoints, Manifest, Opened, failing_as_save
from sandlot.node.guest import Guest
from sandlot.node.guests import Guests
from sandlot.node.parts import Parts
from sandlot.node.pools import Pools


class Saving:
    def __init__(
        self,
        guests: Guests,
        pools: Pools,
        checkpoints: Checkpoints,
        parts: Parts,
        min_free_disk_mib: int,
    ) -> None:
        self._guests, self._checkpoints, self._parts = guests, checkpoints, parts
        self._pools = pools
        self._spare_bytes = min_free_disk_mib * MIB
        self._promised_bytes = 0

    async def save(self, guest: Guest, checkpoint_id: str, *, memory: bool, grace: float) -> None:
        assert guest.claim
        plan = guest.plan
        manifest = Manifest(
            guest.claim.template_version,
            Path(plan.runtime).parent.name if memory else None,
            Path(plan.tools).name if memory else None,
            guest.claim.token,
            guest.name,
        )
        size = await guest.ask_keeper("disk") + (await guest.ask_keeper("memory") if memory else 0)
        if memory:
            self._pools.expect_restores(plan)
        with failing_as_save(), self._pools.resting():
            folder = self._checkpoints.begin(checkpoint_id, manifest, plan)
            self._check_room(folder, size)
            self._promised_bytes += size
            try:
                await guest.suspend(by_init=not memory, grace=grace)
                if memory:
                    await guest.ask_keeper("checkpoint", folder=str(folder))
                else:
                    await layer.export(guest.link, folder / LAYER, plan.resources.disk_mib)
            except SaveFailed:
                # gVisor reports a write that failed as an error of its own code.
                if shutil.disk_usage(folder).free < MIB:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
                raise
            finally:
                self._promised_bytes -= size
                await guest.cut_connections("the sandbox was saved")  # gVisor has dropped its end

    def _check_room(self, folder: Path, size: int) -> None:
        """Filling the disk, even for a moment, would hurt the database and other sandboxes."""
        free = shutil.disk_usage(folder).free - self._promised_bytes
        if size > free - self._spare_bytes:
            raise SaveFailed(
                f"the server's disk is too full: saving takes about {size // MIB + 1} MiB, "
                f"{max(0, free) // MIB} are free, and {self._spare_bytes // MIB} must stay so",
                "delete snapshots or paused sandboxes, or lower min_free_disk_mib",
            )

    async def restore(self, opened: Opened, fresh: BootPlan, template: Template) -> Guest:
        """`fresh` is how a new sandbox of these sizes would boot."""
        if not Path(fresh.root).exists():
            raise SnapshotDamaged(f"the saved state's template, {template.version}, is gone")
        await self._checkpoints.verify(opened)
        manifest = opened.manifest
        if manifest.runsc and manifest.init:
            plan = dataclasses.replace(
                fresh,
                runtime=str(self._parts.folder / manifest.runsc / "runsc"),
                tools=str(self._parts.folder / manifest.init),
                checkpoint=str(opened.folder),
            )
            return await self._pools.restore(plan, manifest.token)

        async def lay_disk(guest: Guest) -> None:
            # On an empty disk, so that one that was full fits again.
            await identity.prepare(guest.link, template, None)
            await layer.lay(guest.link, opened.folder / LAYER)
            await identity.mount_volumes(guest.link, fresh.binds)

        return await self._guests.boot(fresh, lay_disk)
