"""One sandbox as the keeper holds it. Only this knows whether it runs, is frozen or is being saved."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from sandlot.model.errors import HostNotReady, SandboxEnded, SandlotError, SaveFailed, Unavailable
from sandlot.model.network.addresses import BOOT_TOKEN
from sandlot.model.protocols.node import RunState, Termination
from sandlot.model.protocols.runtime import BootPlan, Instance, Runtime
from sandlot.model.sandboxes.sandbox import MIB, EndReason
from sandlot.model.tasks import Tasks
from sandlot.node.checkpoints import layer
from sandlot.node.keeper import autosave
from sandlot.node.keeper.cpu_meter import CpuMeter
from sandlot.node.keeper.disk_saver import Attempt, DiskSaver
from sandlot.node.keeper.host_share import HostShare
from sandlot.node.keeper.limits import INIT_TIMEOUT, Limits
from sandlot.node.keeper.memory_limit import MemoryLimit
from sandlot.node.keeper.protocol import Claim, SlotInfo
from sandlot.node.link import wire
from sandlot.node.link.connection import Link
from sandlot.node.link.status import GuestStatus, wait_until_empty
from sandlot.node.link.wire import Op
from sandlot.node.timers import Timers

log = logging.getLogger(__name__)

_TIMER_SLACK = 0.01
_EXTRA_CPU_SECONDS = 1.0
_END_PROCESSES_TIMEOUT, _KEEP_DISK_SECONDS = 1.0, 60.0


class KeptSandbox:
    instance: Instance
    cpu: CpuMeter

    def __init__(
        self,
        host: HostShare,
        plan: BootPlan,
        checkpoints: Path,
        on_due: Callable[[KeptSandbox], None],
        on_saved: Callable[[KeptSandbox, float | None, str | None], None],
    ) -> None:
        self.id, self.host, self.plan = host.folder.name, host, plan
        self.link = Link(self._new_socket, BOOT_TOKEN)
        self.claim: Claim | None = None
        self.ending: Termination | None = None
        self.keeps_disk = False  # for a while after its ending
        self.run_state = RunState.RUNNING
        self.lock = asyncio.Lock()  # held to change the run state, or to save
        self.frozen = False
        self.frozen_status: GuestStatus | None = None  # cannot change until it is thawed
        self._stopped_by_init = False
        self._checkpoints, self._on_due, self._on_saved = checkpoints, on_due, on_saved
        restoring = bool(plan.checkpoint) or plan.standby
        self._memory = MemoryLimit(
            plan.resources.memory_mib * MIB,
            host.disk_in_memory_bytes(plan),
            host.cgroup,
            saving=restoring,
        )
        self.limits = Limits(self, self._memory)
        self._disk: DiskSaver | None = None
        self._disk_in_use = False  # so a freeze must wait
        self._thawed = asyncio.Event()  # since its disk was last saved
        self._autosaving, self._freezing = Tasks(), Tasks()
        self._timers = Timers()

    def info(self) -> SlotInfo:
        assert self.claim
        return SlotInfo(self.id, self.plan, self.claim, self.ending, self.run_state)

    async def boot(self, runtime: Runtime) -> None:
        try:
            allocation = await self.host.allocate(self.plan, self._memory.cgroup_bytes)
            self.instance = await runtime.boot(self.plan, allocation)
            await self._apply_limits()
        except Exception as error:
            await self.host.release()
            if isinstance(error, SandlotError):
                raise
            raise HostNotReady(
                f"a sandbox could not be set up: {error}", "sandlot doctor"
            ) from error

    async def restore(self, plan: BootPlan) -> bool:
        self.set_frozen(False)
        if fits := await self.instance.restore(plan):
            self.plan = plan
            await self._apply_limits()
        return fits

    async def _apply_limits(self) -> None:
        """Only after a boot or a restore, since those are not the user's work."""
        self.cpu = CpuMeter(self.instance, self.link)
        if not self.plan.standby:
            self.host.cgroup.set_cpus(self.plan.resources.cpus)
            self.host.cgroup.rank_for_oom()
        if self.plan.checkpoint:
            await self._memory.end_saving(self.instance.overhead_bytes())

    async def _new_socket(self) -> socket.socket:
        return self.host.network.new_socket()

    async def wait_and_clean_up(self) -> None:
        error_output = await self.instance.wait()
        if not self.ending:
            starved = self.host.cgroup.ran_out_of_memory()
            self.end(EndReason.OUT_OF_MEMORY if starved else EndReason.CRASHED)
            log.warning("%s died: %r", self.claim.ref if self.claim else self.id, error_output)
        for tasks in self.limits.tasks, self.cpu.tasks, self._autosaving, self._freezing:
            await tasks.stop()
        async with self.lock:  # a save must not write after the news of its end
            await self.host.release()

    def _cancel_timers(self) -> None:
        self._timers.cancel_all()
        self.limits.deadlines.cancel_all()

    def end(self, reason: EndReason) -> None:
        if self.ending and not self.keeps_disk:
            return
        self.ending, self.keeps_disk = self.ending or Termination(reason, time.time()), False
        self.instance.kill()
        self.link.close(lambda: SandboxEnded("the sandbox has ended"))
        self._cancel_timers()

    async def end_keeping_disk(self, reason: EndReason) -> bool:
        """Ends its processes, and keeps its disk for a while. If that fails, all of it ends."""
        if not self.ending and self.run_state == RunState.RUNNING:
            self.set_frozen(False)
            self._cancel_timers()
            self._timers.set("discard", _KEEP_DISK_SECONDS, lambda: self.end(reason))
            self.ending, self.keeps_disk = Termination(reason, time.time()), True
            await self._autosaving.stop()
            with contextlib.suppress(SandlotError, TimeoutError):
                async with asyncio.timeout(_END_PROCESSES_TIMEOUT):
                    if not (await self.link.call(Op.RETIRE)).error:
                        return self.keeps_disk
        elif self.keeps_disk:
            return False
        self.end(reason)
        return False

    def set_frozen(self, frozen: bool) -> None:
        self._freezing.cancel()
        self.frozen, self.frozen_status = frozen, None
        if frozen:
            self.cpu.tasks.cancel()
            self.link.close_idle()
            if not self._disk_in_use:
                self.instance.freeze()
        else:
            self.instance.thaw()
            self._thawed.set()

    def freeze_when_empty(self) -> None:
        """An idle kernel may still use CPU. Any `set_frozen` cancels this."""

        async def freeze() -> None:
            with contextlib.suppress(SandlotError):
                status = await wait_until_empty(self.link)
                await self.cpu.report()
                self.set_frozen(True)
                self.frozen_status = status

        self._freezing.cancel()
        if not self.frozen and self.run_state == RunState.RUNNING:
            self._freezing.start(freeze())

    def assign(self, claim: Claim) -> None:
        self.claim = claim
        self.link.token = claim.token
        self.set_frozen(False)
        self.set_expiry(claim.expires_at)
        if self.plan.checkpoint:
            self.cpu.follow_limits()

    def set_expiry(self, at: float | None) -> None:
        assert self.claim
        self.claim = dataclasses.replace(self.claim, expires_at=at)
        self._timers.cancel("expiry")
        if at is not None and not self.ending:
            self._timers.set("expiry", at - time.time(), self._expire)

    @property
    def due(self) -> bool:
        """Whether it should be paused now."""
        at = self.claim.expires_at if self.claim and self.claim.pauses else None
        return at is not None and at <= time.time() + _TIMER_SLACK

    def _expire(self) -> None:
        assert self.claim
        if self.claim.pauses or self.run_state == RunState.RUNNING:  # else `unsuspend` looks again
            self._on_due(self)

    async def suspend(self, *, by_init: bool = False) -> None:
        """`by_init` stops the processes with a signal, so that init itself goes on answering."""
        by_init |= not self.instance.saves_memory
        if self.run_state == RunState.SUSPENDED and by_init != self._stopped_by_init:
            await self._continue_processes()
        self.set_frozen(False)
        if self.run_state == RunState.RUNNING:
            self.cpu.tasks.cancel()
            if self.claim:
                await self.cpu.report()  # a copy cannot learn what this one has had
            if not by_init and (self._disk or (self.claim and self.host.shares_kernel)):
                with contextlib.suppress(Unavailable):  # at worst the save fails, and says why
                    await self.link.call(Op.PREPARE_CHECKPOINT, timeout=INIT_TIMEOUT)
            await self.link.hold()
            self.run_state, self._stopped_by_init = RunState.SUSPENDED, by_init
            await self._set_stopped(True)

    async def _set_stopped(self, stopped: bool) -> None:
        try:
            if self._stopped_by_init:
                async with self.link.connection(reuse=False) as connection:
                    await connection.exchange([wire.request(Op.SET_STOPPED, stopped)], INIT_TIMEOUT)
            else:
                await self.instance.set_suspended(stopped)
        except Unavailable:
            self.end(EndReason.CRASHED)  # nobody knows whether it runs
            raise SandboxEnded("the sandbox has ended") from None

    async def _continue_processes(self) -> None:
        self.set_frozen(False)
        await self._set_stopped(False)
        self.run_state = RunState.RUNNING

    async def unsuspend(self) -> None:
        if self.run_state != RunState.RUNNING:
            await self._continue_processes()
            self.link.release()
            if self.claim:
                self.set_expiry(self.claim.expires_at)
                self.cpu.follow_limits()

    def mark_paused(self) -> None:
        self.run_state = RunState.PAUSED
        self.set_frozen(True)
        self.set_expiry(None)
        self.limits.tasks.cancel()
        self._cancel_timers()

    async def checkpoint(self, folder: Path) -> None:
        before = self.instance.overhead_bytes()
        self._memory.begin_saving()
        self.host.cgroup.set_cpus(None)
        try:
            await self.instance.checkpoint(folder)
        finally:
            self.host.cgroup.set_cpus(self.plan.resources.cpus)
            await self._memory.end_saving(self.instance.overhead_bytes() - before)

    @property
    def disk(self) -> DiskSaver:
        claim = self.claim
        assert claim
        if not self._disk:
            folder = self._checkpoints / claim.ref.autosave_id
            blank, size = claim.manifest(self.plan, memory=False), self.plan.resources.disk_mib
            self._disk = DiskSaver(folder, blank, size, claim.spare_disk_bytes)
        return self._disk

    async def save_disk(
        self, most_stall: float | None = None, *, essential: bool = False
    ) -> Attempt:
        """The caller holds the lock."""
        if self.run_state == RunState.SUSPENDED and not self._stopped_by_init:
            await self.unsuspend()  # so that init answers
        if self.frozen:
            self._thawed.clear()
        self._disk_in_use, before = True, self.disk.saved
        self.instance.thaw()
        try:
            attempt = await self.disk.save(self.link, most_stall, essential=essential)
        finally:
            self._disk_in_use = False
            if self.frozen:
                self.instance.freeze()
        if self.disk.saved is not before:
            self._on_saved(self, self.disk.saved.saved_at, None)
        if most_stall is None and not attempt.saved:
            raise SaveFailed("the disk kept changing, through a process that a debugger holds")
        return attempt

    @contextlib.contextmanager
    def _extra_cpu(self) -> Iterator[None]:
        """So that init's saving does not slow the user's programs. It is brief, since they can use it too."""
        cgroup, cpus = self.host.cgroup, self.plan.resources.cpus
        cgroup.set_cpus(cpus + 1)
        timer = asyncio.get_running_loop().call_later(_EXTRA_CPU_SECONDS, cgroup.set_cpus, cpus)
        try:
            yield
        finally:
            timer.cancel()
            cgroup.set_cpus(cpus)

    def start_autosave(self) -> None:
        async def save(most_stall: float) -> Attempt | None:
            async with self.lock:
                if self.run_state == RunState.PAUSED:
                    self._thawed.clear()
                    return Attempt(True, 0)
                if self.run_state != RunState.RUNNING:
                    return None
                with self._extra_cpu():
                    attempt = await self.save_disk(most_stall)
                    if attempt.saved and self.disk.outgrown:
                        return await self.save_disk(most_stall)
                    return attempt

        def report(error: SandlotError) -> None:
            log.warning("%s could not be saved: %s", self.claim and self.claim.ref, error)
            self._on_saved(self, None, error.message)

        assert self.claim
        self.claim = dataclasses.replace(self.claim, autosave=True)
        self._thawed.set()
        self._autosaving.cancel()
        self._autosaving.start(autosave.run(self._thawed, save, report))

    async def export_disk(self, path: Path) -> None:
        await layer.export(self.link, path, self.plan.resources.disk_mib)
