"""The server's list of the keeper's sandboxes. It also evicts paused ones from memory."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from sandlot.model import codec
from sandlot.model.errors import SandboxEnded, SandlotError, Unavailable
from sandlot.model.network.addresses import BOOT_TOKEN
from sandlot.model.protocols.node import SandboxRef, Termination
from sandlot.model.protocols.runtime import BootPlan
from sandlot.model.sandboxes.sandbox import DEFAULT_RUNTIME, EndReason
from sandlot.model.tasks import Tasks
from sandlot.node.admission import Admission, Capacity
from sandlot.node.guest.guest import Guest
from sandlot.node.keeper.client import KeeperClient
from sandlot.node.keeper.protocol import SlotInfo
from sandlot.runtimes import registry
from sandlot.system import subordinate_ids
from sandlot.system.cgroups import Delegation

log = logging.getLogger(__name__)

_KEEPER_TIMEOUT = 10
_MEMORY_CHECK_SECONDS = 1.0


def _why_not_reserve(keeper: KeeperClient, cgroups: Delegation) -> str | None:
    if not keeper.is_current:
        return "the keeper is of an earlier release, until `sandlot server stop` ends it"
    return None if "cpu" in cgroups.folders else "it has no cgroup for the CPU"


class Guests:
    rootless: bool
    writable_volumes: bool  # the sandbox's users each need an id of their own for their files
    cgroups: Delegation

    def __init__(
        self,
        folder: Path,
        capacity: Capacity,
        on_unclaimed_gone: Callable[[], None],
        on_evicted: Callable[[SandboxRef], object],
        *,
        use_cgroups: bool,
    ) -> None:
        self.admission = Admission(capacity, folder, self._evict_one)
        self.by_slot: dict[str, Guest] = {}
        self.by_ref: dict[SandboxRef, Guest] = {}
        self.retired: dict[SandboxRef, Guest] = {}
        self.changed, self.saves = asyncio.Event(), asyncio.Event()
        self._on_evicted = on_evicted
        self._keepers = {
            runtime: KeeperClient(
                folder,
                runtime,
                self._on_gone,
                self._on_retired,
                self._on_saved,
                functools.partial(self._on_keeper_lost, runtime),
                use_cgroups=use_cgroups,
            )
            for runtime in registry.NAMES
        }
        self._connected: set[str] = set()
        self._on_unclaimed_gone, self._most_paused = on_unclaimed_gone, capacity.paused_in_memory
        # A boot keeps a core busy, so more boots than cores only make each of them slower.
        # Each runtime has its own queue, since one may take minutes to prepare a template.
        cores = max(2, len(os.sched_getaffinity(0)))
        self._boots = {runtime: asyncio.Semaphore(cores) for runtime in registry.NAMES}
        self._restores = asyncio.Semaphore(2 * cores)  # which may wait for the disk
        self._tasks = Tasks()
        self._paused: dict[SandboxRef, Guest] = {}  # the oldest first
        self._reopening: dict[str, asyncio.Task[None]] = {}

    @property
    def keeper_is_current(self) -> bool:
        """An earlier release's keeper saves no disks, and builds no second wall."""
        return self._keepers[DEFAULT_RUNTIME].is_current

    async def open(self) -> None:
        for runtime, keeper in self._keepers.items():
            if runtime == DEFAULT_RUNTIME or keeper.has_sandboxes:
                await self.use_keeper(runtime)
        self._tasks.start(self._evict_when_tight())

    async def use_keeper(self, runtime: str) -> None:
        """Starts that runtime's keeper if need be. Calls must not overlap."""
        if runtime not in self._connected:
            await self._connect(runtime)
            self._connected.add(runtime)

    async def _connect(self, runtime: str) -> None:
        """Adopts the sandboxes that the keeper holds."""
        hello = await (keeper := self._keepers[runtime]).connect()
        if runtime == DEFAULT_RUNTIME:
            self.rootless = hello["rootless"]
            shares_ids = hello.get("has_all_ids", False) and subordinate_ids.are_entered()
            self.writable_volumes = not self.rootless or shares_ids
            self.cgroups = codec.load(Delegation, hello["cgroups"])
            self.admission.cannot_reserve = _why_not_reserve(keeper, self.cgroups)
        if not keeper.is_current:
            log.warning("nothing is autosaved until `sandlot server stop` has ended the old keeper")
        for slot in hello["slots"]:
            if not (described := await keeper.call("describe", slot=slot)):
                continue
            info = codec.load(SlotInfo, described)
            guest = Guest(keeper, slot, info.claim.token, info.plan, self.changed.set)
            self.by_ref[info.claim.ref] = guest
            await guest.adopt(info.claim, info.run_state)
            if info.ending:
                guest.mark_gone(info.ending)
            else:
                self.by_slot[slot] = guest
                self.admission.count(info.plan.resources)
                with contextlib.suppress(SandboxEnded):
                    await guest.make_proxy_listener()

    async def close(self) -> None:
        """Running sandboxes stay with the keeper. The pool goes, and so does the paused ones."""
        await self._tasks.stop()
        for keeper in self._keepers.values():
            keeper.close()
        running = (g for g in self.by_slot.values() if g.claim and not g.ending and not g.paused)
        for runtime in self._connected - {guest.plan.runtime_name for guest in running}:
            await self._keepers[runtime].wait_until_gone()

    async def cut_all_connections(self) -> None:
        for guest in list(self.by_slot.values()):
            await guest.cut_connections("the server stopped", and_shut=True)

    def get(self, ref: SandboxRef) -> Guest:
        if ref not in self.by_ref:
            raise SandboxEnded(f"sandbox {ref.sandbox_id} is no longer running")
        return self.by_ref[ref]

    async def boot(
        self, plan: BootPlan, set_up: Callable[[Guest], Awaitable[None]] | None = None
    ) -> Guest:
        keeper = self._keepers[plan.runtime_name]
        if reopening := self._reopening.get(plan.runtime_name):
            await asyncio.wait([reopening], timeout=_KEEPER_TIMEOUT)
        async with self._restores if plan.checkpoint else self._boots[plan.runtime_name]:
            slot = await keeper.call("boot", plan=plan)
        guest = self.by_slot[slot] = Guest(keeper, slot, BOOT_TOKEN, plan, self.changed.set)
        try:
            await guest.make_proxy_listener()
            if set_up:
                await set_up(guest)
        except BaseException:
            guest.end(EndReason.KILLED)
            raise
        return guest

    async def mark_paused(self, ref: SandboxRef, *, keep: bool) -> None:
        guest = self.get(ref)
        try:
            await guest.mark_paused()
        except (SandboxEnded, Unavailable):  # it has died since it was stored, which is no loss
            self.forget(ref)
            self._on_evicted(ref)
            return
        # Without its disk in its autosave, it must come back from the checkpoint, which `start` keeps.
        if not keep or not guest.disk_is_saved:
            await self._evict(guest)
            return
        self._paused[ref] = guest
        if len(self._paused) > self._most_paused:
            await self._evict_one()

    async def unsuspend(self, ref: SandboxRef) -> bool:
        if not (guest := self.by_ref.get(ref)):
            return False
        self._paused.pop(ref, None)
        try:
            await guest.unsuspend()
        except SandboxEnded:
            return False
        return True

    async def evict_all(self) -> None:
        while await self._evict_one():
            pass

    async def _evict_one(self) -> bool:
        if not self._paused:
            return False
        await self._evict(self._paused.pop(next(iter(self._paused))))
        return True

    @staticmethod
    async def _evict(guest: Guest) -> None:
        guest.end(EndReason.KILLED)
        await guest.gone.wait()

    async def _evict_when_tight(self) -> None:
        while True:
            if not (self._paused and self.admission.memory_is_tight() and await self._evict_one()):
                await asyncio.sleep(_MEMORY_CHECK_SECONDS)

    def _on_saved(self, slot: str, at: float | None, error: str | None) -> None:
        if guest := self.by_slot.get(slot):
            guest.saved_at, guest.save_error = at or guest.saved_at, error
            self.saves.set()

    def _on_retired(self, slot: str, ending: Termination) -> None:
        if (guest := self.by_slot.get(slot)) and guest.claim:
            guest.mark_retired(ending)
            self.retired[guest.claim.ref] = guest
            self.admission.leave(guest.plan.resources)
            if ending.reason != EndReason.KILLED:
                self.changed.set()

    def _on_gone(self, slot: str, ending: Termination | None) -> None:
        if not (guest := self.by_slot.pop(slot, None)):
            return
        guest.mark_gone(ending)
        if not guest.claim:
            self._on_unclaimed_gone()
            return
        if self.retired.pop(guest.claim.ref, None):
            if guest.claim.ref not in self.by_ref:  # the keeper had nothing to forget until now
                guest.tell_keeper("forget")
            return
        self.admission.leave(guest.plan.resources)
        if guest.paused:
            self._paused.pop(guest.claim.ref, None)
            self.forget(guest.claim.ref)
            self._on_evicted(guest.claim.ref)
        elif not ending or ending.reason != EndReason.KILLED:
            self.changed.set()

    def forget(self, ref: SandboxRef) -> None:
        self._paused.pop(ref, None)
        if guest := self.by_ref.pop(ref, None):
            guest.tell_keeper("forget")

    def _on_keeper_lost(self, runtime: str) -> None:
        log.error("the keeper died, and its sandboxes with it")
        for slot, guest in list(self.by_slot.items()):
            if guest.plan.runtime_name == runtime:
                self._on_gone(slot, None)
        self._reopening[runtime] = self._tasks.start(self._reopen(runtime))

    async def _reopen(self, runtime: str) -> None:
        while True:
            try:
                return await self._connect(runtime)
            except (SandlotError, OSError) as error:
                log.error("no new keeper: %s", error)
                await asyncio.sleep(5)
