"""The `Node` for this machine, inside the server's process."""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import os
import time
from collections.abc import AsyncGenerator
from pathlib import Path

from sandlot.model import codec
from sandlot.model.command import Pty
from sandlot.model.errors import SandboxEnded, SandlotError, Unavailable
from sandlot.model.node import Batch, Ending, Holding, Launch, Placement, Ref
from sandlot.model.runtime import BootPlan
from sandlot.model.sandbox import EndReason, Metrics, Resources
from sandlot.model.tasks import Tasks
from sandlot.model.template import Template
from sandlot.node import processes, tools
from sandlot.node.admission import Admission, Capacity
from sandlot.node.cgroups import Delegation
from sandlot.node.guest import Guest
from sandlot.node.keeper.client import KeeperClient
from sandlot.node.keeper.protocol import Claim, SlotInfo
from sandlot.node.pool import Pool
from sandlot.node.trees import GuestFiles
from sandlot.node.wire import Op

log = logging.getLogger(__name__)

_KEEPER_PATIENCE = 10


class LocalNode:
    runsc: Path  # set before the first start
    rootless: bool
    cgroups: Delegation

    def __init__(
        self, folder: Path, templates: Path, capacity: Capacity, *, use_cgroups: bool
    ) -> None:
        self.pool: Pool | None = None
        self._folder, self._templates = folder, templates
        self._keeper = KeeperClient(
            folder, self._on_gone, self._on_keeper_lost, use_cgroups=use_cgroups
        )
        self._admission = Admission(capacity, folder)
        self._boots = asyncio.Semaphore(2 * len(os.sched_getaffinity(0)))
        self._tasks = Tasks()
        self._by_slot: dict[str, Guest] = {}
        self._by_ref: dict[Ref, Guest] = {}
        self._something_ended = asyncio.Event()
        self._reopening: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Connects to the keeper, and adopts the sandboxes that it holds."""
        hello = await self._keeper.connect()
        self._tools = tools.install(self._folder / "tools")
        self.rootless, self.cgroups = hello["rootless"], codec.load(Delegation, hello["cgroups"])
        for slot in hello["slots"]:
            info = codec.load(SlotInfo, await self._keeper.call("describe", slot=slot))
            guest = self._by_ref[info.claim.ref] = Guest(
                self._keeper, slot, info.claim.token, info.resources
            )
            guest.adopt(info.claim)
            if info.ending:
                guest.mark_gone(info.ending)
            else:
                self._by_slot[slot] = guest
                self._admission.count(info.resources)

    async def close(self) -> None:
        """Running sandboxes stay with the keeper. The pool goes."""
        await self._tasks.stop()
        self._keeper.close()
        if not any(guest.claim for guest in self._by_slot.values()):
            await self._keeper.wait_until_gone()

    def keep_warm(self, template: Template, resources: Resources, size: int) -> None:
        self.pool = Pool(template, resources, size, self._boot, self._admission.host_shortage)
        self._tasks.start(self.pool.keep_full())

    async def try_runtime(self, runsc: Path, template: Template) -> None:
        """Raises HostNotReady unless `runsc` can boot a sandbox and checkpoint it."""
        guest = await self._boot(template, Resources(), runsc)
        try:
            await guest.ask_keeper("try_checkpoint")
        finally:
            guest.end(EndReason.KILLED)
            await guest.gone.wait()

    def _on_gone(self, slot: str, ending: Ending | None) -> None:
        if not (guest := self._by_slot.pop(slot, None)):
            return
        guest.mark_gone(ending)
        if guest.claim:
            self._admission.leave(guest.resources)
            if not ending or ending.reason != EndReason.KILLED:
                self._something_ended.set()
        elif self.pool:
            self.pool.note_change()

    def _on_keeper_lost(self) -> None:
        log.error("the keeper died, and its sandboxes with it")
        for slot in list(self._by_slot):
            self._on_gone(slot, None)
        self._reopening = self._tasks.start(self._reopen())

    async def _reopen(self) -> None:
        while True:
            try:
                return await self.open()
            except (SandlotError, OSError) as error:
                log.error("no new keeper: %s", error)
                await asyncio.sleep(5)

    async def _boot(
        self, template: Template, resources: Resources, runsc: Path | None = None
    ) -> Guest:
        root = self._templates / template.version / "root"
        plan = BootPlan(str(runsc or self.runsc), str(self._tools), str(root), resources)
        if self._reopening:
            await asyncio.wait([self._reopening], timeout=_KEEPER_PATIENCE)
        async with self._boots:
            booted = await self._keeper.call("boot", plan=plan)
            guest = self._by_slot[booted["slot"]] = Guest(
                self._keeper, booted["slot"], booted["token"], resources
            )
            try:
                await guest.prepare(template)
            except BaseException:
                guest.end(EndReason.KILLED)
                raise
        return guest

    async def start(self, ref: Ref, placement: Placement) -> Holding:
        template, resources = placement.template, placement.resources
        await self._admission.enter(resources, placement.wait)
        try:
            guest = (self.pool and self.pool.take(template, resources)) or await self._boot(
                template, resources
            )
            if guest.ending:
                raise Unavailable("the sandbox died as it started")
        except BaseException:
            self._admission.leave(resources)
            raise
        expires_at = None if placement.ttl is None else time.time() + placement.ttl
        self._by_ref[ref] = guest
        try:
            await guest.take(Claim(ref, os.urandom(16).hex(), expires_at, placement.idle_timeout))
        except BaseException:
            if not guest.ending or guest.ending.reason != EndReason.EXPIRED:
                await self.end(ref, EndReason.KILLED)
                await self.forget(ref)
                raise
        return Holding(ref, expires_at, None)

    async def end(self, ref: Ref, reason: EndReason) -> Ending:
        guest = self._by_ref.get(ref)
        if guest:
            guest.end(reason)
            await guest.gone.wait()
        return (guest and guest.ending) or Ending(reason, time.time())

    async def forget(self, ref: Ref) -> None:
        if guest := self._by_ref.pop(ref, None):
            guest.tell_keeper("forget")

    async def holdings(self) -> list[Holding]:
        return [
            Holding(ref, g.claim.expires_at, g.ending) for ref, g in self._by_ref.items() if g.claim
        ]

    async def wait_for_ending(self) -> None:
        await self._something_ended.wait()
        self._something_ended.clear()

    def _guest(self, ref: Ref) -> Guest:
        if ref not in self._by_ref:
            raise SandboxEnded(f"sandbox {ref.sandbox_id} has ended")
        return self._by_ref[ref]

    async def set_expiry(self, ref: Ref, expires_at: float | None) -> None:
        guest = self._guest(ref)
        await guest.ask_keeper("set_expiry", at=expires_at)
        assert guest.claim
        guest.claim = dataclasses.replace(guest.claim, expires_at=expires_at)

    async def metrics(self, ref: Ref) -> Metrics:
        guest = self._guest(ref)
        with guest.visit(only_looking=True):
            status, memory = await guest.status(), await guest.ask_keeper("memory")
        now = codec.moment(time.time())
        return Metrics(now, status.cpu_seconds, memory, status.disk_used_bytes, status.processes)

    async def port_is_open(self, ref: Ref, port: int) -> bool:
        guest = self._guest(ref)
        with guest.visit():
            reply = await guest.link.call(Op.PROBE_PORT, port)
        return not reply.error and bool(reply.number())

    def files(self, ref: Ref, user: str) -> GuestFiles:
        return GuestFiles(self._guest(ref), user)

    async def spawn(self, ref: Ref, launch: Launch) -> None:
        with (guest := self._guest(ref)).visit():
            await processes.spawn(guest, launch)

    async def set_deadline(self, ref: Ref, command_id: str, at: float) -> None:
        self._guest(ref).tell_keeper("set_deadline", command_id=command_id, at=at)

    def follow(self, ref: Ref, command_id: str, start: int, limit: int) -> AsyncGenerator[Batch]:
        return processes.follow(self._guest(ref), command_id, start, limit)

    async def release(self, ref: Ref, command_id: str) -> None:
        with (guest := self._guest(ref)).visit():
            await processes.release(guest, command_id)

    async def write_stdin(
        self, ref: Ref, command_id: str, data: bytes, *, offset: int | None, close: bool
    ) -> None:
        with (guest := self._guest(ref)).visit():
            await processes.write_stdin(guest, command_id, data, offset, close)

    async def resize(self, ref: Ref, command_id: str, size: Pty) -> None:
        with (guest := self._guest(ref)).visit():
            await processes.resize(guest, command_id, size)

    async def signal(self, ref: Ref, command_id: str, signal: int) -> None:
        with (guest := self._guest(ref)).visit():
            await processes.signal(guest, command_id, signal)
