"""Turns a placement into a booted sandbox: from a pool, from a checkpoint, or afresh."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable
from pathlib import Path

from sandlot.model.errors import HostNotReady
from sandlot.model.protocols.node import (
    Placement,
)
from sandlot.model.protocols.runtime import (
    BootPlan,
    Capabilities,
    Installation,
    RuntimeNotInstalled,
)
from sandlot.model.sandboxes.sandbox import EndReason, Resources
from sandlot.model.templates.template import Template
from sandlot.node.checkpoints.pinned_files import PinnedFiles
from sandlot.node.checkpoints.store import Checkpoints
from sandlot.node.egress import LocalEgress
from sandlot.node.gpus import Gpus
from sandlot.node.guest.guest import Guest
from sandlot.node.guest.guests import Guests
from sandlot.node.link.status import read_status
from sandlot.node.pools import Pools
from sandlot.node.saving import Saving
from sandlot.node.volumes.store import Volumes


class Launcher:
    tools: Path  # the folder of init, pinned

    def __init__(
        self,
        guests: Guests,
        pools: Pools,
        saving: Saving,
        checkpoints: Checkpoints,
        pinned_files: PinnedFiles,
        volumes: Volumes,
        egress: LocalEgress,
        gpus: Gpus,
        install: Callable[[str], Awaitable[Installation]],  # is given a runtime's name
    ) -> None:
        self._gpus, self._install = gpus, install
        self._guests, self._pools, self._saving = guests, pools, saving
        self._checkpoints, self._pinned_files = checkpoints, pinned_files
        self._volumes, self._egress = volumes, egress
        self.programs: dict[str, Path] = {}  # pinned, by runtime
        self._capabilities: dict[str, Capabilities] = {}
        self._installing = asyncio.Lock()

    async def use_runtime(self, runtime: str) -> Capabilities:
        """Installs it at its first use, and starts its keeper."""
        if runtime not in self.programs:
            async with self._installing:
                if runtime not in self.programs:
                    try:
                        installation = await self._install(runtime)
                        program = await self._pinned_files.pin_runtime(installation)
                        await self._guests.use_keeper(runtime)
                    except HostNotReady as error:
                        raise RuntimeNotInstalled(error.message, error.hint) from None
                    self.programs[runtime] = program
                    self._capabilities[runtime] = installation.capabilities
        return self._capabilities[runtime]

    def _plan(self, placement: Placement, program: Path | None = None) -> BootPlan:
        root = self._pinned_files.template_root(placement.template)
        writable = self._guests.writable_volumes
        return BootPlan(
            str(program or self.programs[placement.runtime]),
            str(self.tools),
            str(root),
            placement.resources,
            binds=[self._volumes.bind(mount, may_write=writable) for mount in placement.mounts],
            runtime_name=placement.runtime,
            root_is_draft=Template.is_draft(placement.template.version),
        )

    def _pooled_plan(self, placement: Placement) -> BootPlan:
        return dataclasses.replace(self._plan(placement), checkpoint=placement.checkpoint_id)

    async def launch(self, placement: Placement, *, for_pool: bool = False) -> Guest:
        """Takes nothing from a pool of sandboxes."""
        await self.use_runtime(placement.runtime)
        replaced = placement.replaces and self._guests.by_ref.get(placement.replaces)
        own = replaced.plan if replaced and not replaced.ending else None
        async with self._gpus.add_to(self._plan(placement), own) as plan:
            return await self._launch(placement, plan, for_pool=for_pool)

    async def _launch(self, placement: Placement, plan: BootPlan, *, for_pool: bool) -> Guest:
        template = placement.template
        if placement.checkpoint_id:
            with self._checkpoints.open(placement.checkpoint_id) as opened:
                if not opened.manifest.is_template:
                    guest = await self._saving.restore(opened, plan, template)
                    guest.former_name = opened.manifest.hostname
                    return guest
        files = self._egress.boot_files(template)
        return await self._pools.boot(plan, template, files, ahead=for_pool)

    def has_ready(self, placement: Placement) -> bool:
        plan = placement.runtime in self.programs and self._pooled_plan(placement)
        return any(pool.plan == plan and pool.ready for pool in self._pools.all)

    async def take_or_launch(self, placement: Placement) -> Guest:
        await self.use_runtime(placement.runtime)
        guest = self._pools.take(self._pooled_plan(placement)) or await self.launch(placement)
        if guest.link.held:
            await guest.unsuspend()
        return guest

    async def set_pool(self, pool: str, like: Placement | None, size: int) -> None:
        if not like or not size or like.resources.gpus:  # a pool would keep them from others
            self._pools.remove(pool)
            return

        async def make() -> Guest:
            guest = await self.launch(like, for_pool=True)
            if like.checkpoint_id:
                await guest.suspend()  # or its processes would run on while it is frozen
            return guest

        await self.use_runtime(like.runtime)
        self._pools.keep(pool, self._pooled_plan(like), size, make)

    async def try_program(
        self, runtime: str, program: Path, template: Template, trial: Path
    ) -> None:
        """Raises unless a runtime's program can boot a sandbox, save it in `trial` and restore it."""
        await self._guests.use_keeper(runtime)
        plan = self._plan(Placement(template, Resources(), None, runtime=runtime), program)
        guests = [await self._pools.boot(plan, template, {})]
        try:
            await guests[0].suspend()
            await guests[0].ask_keeper("checkpoint", folder=str(trial))
            guests.append(await self._guests.boot(dataclasses.replace(plan, checkpoint=str(trial))))
            await read_status(guests[1].link)
        finally:
            for guest in guests:
                guest.end(EndReason.KILLED)
                await guest.gone.wait()
