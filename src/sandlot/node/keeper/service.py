"""Answers the server's requests. The keeper exits when it has neither a server nor a sandbox."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import inspect
import itertools
import json
import logging
import os
import shutil
import signal
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from sandlot.model import codec
from sandlot.model.errors import SandboxEnded, SandlotError, SaveFailed, Unavailable
from sandlot.model.ids import new_id
from sandlot.model.protocols.node import RunState
from sandlot.model.protocols.runtime import BootPlan, Runtime
from sandlot.model.sandboxes.sandbox import EndReason
from sandlot.model.tasks import Tasks
from sandlot.node.checkpoints.store import failing_as_save
from sandlot.node.keeper import protocol, shutdown, volume_quota
from sandlot.node.keeper.disk_saver import OldInit
from sandlot.node.keeper.host_share import HostShare
from sandlot.node.keeper.kept_sandbox import KeptSandbox
from sandlot.node.keeper.protocol import Channel, Claim, Message, SlotInfo
from sandlot.node.link.status import GuestStatus
from sandlot.runtimes import wall
from sandlot.system import cgroups

log = logging.getLogger(__name__)

_MEMORY_CHECK_SECONDS = 0.02
_OVERHEAD_EVERY = 10
_FIRST_SERVER_SECONDS = 60
_ENDINGS_FORMAT = 1
_SAVES_AT_ONCE = 4


class Keeper:
    def __init__(
        self,
        folder: Path,
        checkpoints: Path,
        delegation: cgroups.Delegation,
        runtime: Runtime,
        *,
        rootless: bool,
    ) -> None:
        self._folder, self._delegation, self._rootless = folder, delegation, rootless
        self._checkpoints, self._runtime = checkpoints, runtime
        self._tasks = Tasks()
        self._server: Channel | None = None
        self._booting: set[KeptSandbox] = set()
        self._slots: dict[str, KeptSandbox] = {}
        self._ended = {info.id: info for info in self._load_endings()}
        self._stopping = False
        self._done = asyncio.Event()
        self._awake = asyncio.Event()

    async def serve(self, listener: socket.socket) -> None:
        shutil.rmtree(self._folder / "slots", ignore_errors=True)  # of a keeper that was killed
        (self._folder / "slots").mkdir()
        cgroups.clear(self._delegation)
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop)
        loop.add_reader(listener, self._accept, listener)
        loop.call_later(_FIRST_SERVER_SECONDS, self._exit_if_unneeded)
        self._tasks.start(self._watch_memory())
        self._tasks.start(volume_quota.enforce(self._thawed, self._awake))
        await self._done.wait()
        loop.remove_reader(listener)
        (self._folder / "keeper.sock").unlink()
        cgroups.clear(self._delegation, and_folders=True)
        self._save_endings()

    def _load_endings(self) -> list[SlotInfo]:
        """Why sandboxes ended while no server was there to hear it."""
        try:
            saved = json.loads((self._folder / "endings.json").read_text())
        except (OSError, ValueError):
            return []
        (self._folder / "endings.json").unlink()
        return codec.load(list[SlotInfo], saved["slots"])

    def _save_endings(self) -> None:
        if self._ended:
            saved = {"format": _ENDINGS_FORMAT, "slots": codec.dump(list(self._ended.values()))}
            (self._folder / "endings.json").write_text(json.dumps(saved))

    def _stop(self) -> None:
        """Saves and ends every sandbox. The next server finds the checkpoints, and marks them paused."""
        if self._stopping:
            return
        self._stopping = True
        saves = asyncio.Semaphore(_SAVES_AT_ONCE)

        async def stop(sandbox: KeptSandbox) -> None:
            if sandbox.claim and sandbox.run_state != RunState.PAUSED and not sandbox.ending:
                async with saves, sandbox.lock:
                    await shutdown.save(sandbox, self._checkpoints)
                    sandbox.end(EndReason.CRASHED)  # before anybody can let it run on
            sandbox.end(EndReason.CRASHED)

        for sandbox in self._slots.values():
            self._tasks.start(stop(sandbox))
        self._exit_if_unneeded()

    def _exit_if_unneeded(self) -> None:
        if (self._stopping or not self._server) and not self._slots and not self._booting:
            self._done.set()

    def _accept(self, listener: socket.socket) -> None:
        if self._done.is_set():
            return
        endpoint, _ = listener.accept()
        endpoint.setblocking(False)
        channel: Channel = Channel(
            endpoint, lambda message, _: self._handle(channel, message), lambda: self._lost(channel)
        )
        previous, self._server = self._server, channel
        if previous:
            previous.close()

    def _lost(self, channel: Channel) -> None:
        if self._server is channel:
            self._server = None
        for sandbox in self._slots.values():
            # The pool is the server's, and goes with it. A paused sandbox is on disk too.
            if not sandbox.claim or sandbox.run_state == RunState.PAUSED or sandbox.keeps_disk:
                sandbox.end(EndReason.KILLED)
            else:
                self._tasks.start(self._manage_alone(sandbox))
        self._exit_if_unneeded()

    def _on_due(self, sandbox: KeptSandbox) -> None:
        assert sandbox.claim
        if not sandbox.claim.pauses:
            self._tasks.start(self._end_keeping_disk(sandbox, EndReason.EXPIRED))
        elif not self._server:
            self._tasks.start(self._manage_alone(sandbox))

    def _on_saved(self, sandbox: KeptSandbox, at: float | None, error: str | None) -> None:
        if self._server:
            self._server.send({"saved": sandbox.id, "at": at, "error": error})

    async def _end_keeping_disk(self, sandbox: KeptSandbox, reason: EndReason) -> None:
        """Without a server the disk goes too, since nobody would read it."""
        if not self._server:
            sandbox.end(reason)
        elif await sandbox.end_keeping_disk(reason) and self._server:
            self._server.send({"retired": sandbox.id, "ending": codec.dump(sandbox.ending)})

    async def _manage_alone(self, sandbox: KeptSandbox) -> None:
        """For a sandbox without a server: it runs on, or waits frozen if it is due to be paused."""
        with contextlib.suppress(SandboxEnded):
            async with self._locked(sandbox.id):
                if sandbox.due:
                    if (
                        sandbox.claim
                        and sandbox.claim.autosave
                        and sandbox.run_state == RunState.RUNNING
                    ):
                        with contextlib.suppress(SaveFailed, Unavailable):
                            await sandbox.save_disk()
                    await sandbox.suspend()
                    sandbox.set_frozen(True)
                else:
                    await sandbox.unsuspend()

    @contextlib.asynccontextmanager
    async def _locked(self, slot: str) -> AsyncIterator[KeptSandbox]:
        async with self._live(slot).lock:
            try:
                yield self._live(slot)
            finally:
                self._awake.set()

    def _handle(self, channel: Channel, message: Message) -> None:
        self._tasks.start(self._answer(channel, message))

    async def _answer(self, channel: Channel, message: Message) -> None:
        reply: Message = {"id": message.get("id")}
        attached = None
        try:
            result = getattr(self, f"op_{message['op']}")(**message["arguments"])
            if inspect.isawaitable(result):
                result = await result
            if isinstance(result, socket.socket):
                attached, result = result, None
            reply["result"] = codec.dump(result)
        except SandlotError as error:
            reply["error"] = error.to_json()
        except Exception as error:
            log.exception("%s failed", message["op"])
            reply["error"] = SandlotError(f"the keeper failed: {error!r}").to_json()
        if reply["id"] is not None:
            channel.send(reply, attached)

    def _thawed(self) -> list[KeptSandbox]:
        return [
            s
            for s in self._slots.values()
            if s.claim and not s.frozen and (s.keeps_disk or not s.ending)
        ]

    async def _watch_memory(self) -> None:
        for tick in itertools.count():
            awake = self._thawed()
            for sandbox in awake:
                sandbox.limits.check_memory(with_overhead=tick % _OVERHEAD_EVERY == 0)
            if not awake:
                self._awake.clear()
                await self._awake.wait()
            await asyncio.sleep(_MEMORY_CHECK_SECONDS)

    async def _wait_and_clean_up(self, sandbox: KeptSandbox) -> None:
        await sandbox.wait_and_clean_up()
        del self._slots[sandbox.id]
        if sandbox.claim and sandbox.run_state != RunState.PAUSED:
            self._ended[sandbox.id] = sandbox.info()
        if self._server:
            self._server.send({"gone": sandbox.id, "ending": codec.dump(sandbox.ending)})
        self._exit_if_unneeded()

    def _live(self, slot: str, *, or_disk_alone: bool = False) -> KeptSandbox:
        found = self._slots.get(slot)
        if not found or (found.ending and not (or_disk_alone and found.keeps_disk)):
            raise SandboxEnded("the sandbox has ended")
        return found

    def _choose_cpus(self, count: int) -> list[int]:
        """Under a CPU quota a sandbox may use any core. Without one, its affinity is the limit."""
        if "cpu" in self._delegation.folders:
            return sorted(os.sched_getaffinity(0))
        load = collections.Counter(
            c for s in (*self._slots.values(), *self._booting) for c in s.host.cpus
        )
        return sorted(os.sched_getaffinity(0), key=lambda cpu: load[cpu])[:count]

    def op_hello(self) -> Message:
        return {
            "version": protocol.VERSION,
            "rootless": self._rootless,
            "has_all_ids": wall.has_all_ids(),
            "cgroups": self._delegation,
            "slots": [*self._ended, *self._slots],
        }

    async def op_describe(self, slot: str) -> SlotInfo | None:
        """None for a sandbox that ended with the last server: a pooled or a paused one."""
        if held := self._slots.get(slot):
            async with held.lock:  # a save that the last server asked for may still be running
                if held.claim and held.run_state != RunState.PAUSED:
                    return held.info()
        return self._ended.get(slot)

    async def op_boot(self, plan: Any) -> str:
        boot_plan, name, asker = codec.load(BootPlan, plan), new_id("s"), self._server
        cgroup = cgroups.Cgroup(self._delegation, name, reserved=boot_plan.resources.reserved)
        cpus = self._choose_cpus(boot_plan.resources.cpus)
        host = HostShare(
            self._folder / "slots" / name, cgroup, cpus, self._runtime, rootless=self._rootless
        )
        sandbox = KeptSandbox(host, boot_plan, self._checkpoints, self._on_due, self._on_saved)
        self._booting.add(sandbox)
        try:
            await sandbox.boot(self._runtime)
            self._slots[sandbox.id] = sandbox
            self._tasks.start(self._wait_and_clean_up(sandbox))
        finally:
            self._booting.remove(sandbox)
            self._exit_if_unneeded()
        if self._stopping or not asker or asker.closed:
            sandbox.end(EndReason.KILLED)
        return sandbox.id

    async def op_restore(self, slot: str, plan: Any) -> bool:
        async with self._locked(slot) as live:
            try:
                return await live.restore(codec.load(BootPlan, plan))
            finally:
                self._live(slot)  # it ends if the server dies meanwhile

    async def op_suspend(self, slot: str, by_init: bool) -> None:
        async with self._locked(slot) as live:
            await live.suspend(by_init=by_init)

    async def op_checkpoint(self, slot: str, folder: str) -> None:
        async with self._locked(slot) as live:
            try:
                await live.checkpoint(Path(folder))
            finally:
                self._live(slot)  # its end is the better explanation

    async def op_save_disk(self, slot: str, folder: str, essential: bool) -> bool:
        """Saves the disk into a draft checkpoint. False if its init is too old for that."""
        async with self._locked(slot) as live:
            try:
                await live.save_disk(essential=essential)
            except OldInit:
                return False
            finally:
                self._live(slot)
            with failing_as_save():
                await asyncio.to_thread(live.disk.link_into, Path(folder))
        return True

    def op_start_autosave(self, slot: str) -> None:
        self._live(slot).start_autosave()

    def op_park(self, slot: str) -> None:
        self._live(slot).mark_paused()

    async def op_proceed(self, slot: str) -> None:
        async with self._locked(slot) as live:
            await live.unsuspend()
            live.set_frozen(False)  # a save of its disk alone may have left it frozen

    def op_disk(self, slot: str) -> int:
        return self._live(slot).instance.disk_bytes()

    def op_socket(self, slot: str, kind: int) -> socket.socket:
        return self._live(slot, or_disk_alone=True).host.network.new_socket(kind)

    def op_claim(self, slot: str, claim: Any) -> None:
        self._live(slot).assign(codec.load(Claim, claim))
        self._awake.set()

    def op_set_frozen(self, slot: str, frozen: bool) -> None:
        self._live(slot).set_frozen(frozen)
        self._awake.set()

    def op_freeze_when_empty(self, slot: str) -> None:
        """The server has no request under way. It thaws the sandbox before the next."""
        self._live(slot).freeze_when_empty()

    def op_frozen_status(self, slot: str) -> GuestStatus | None:
        return self._live(slot).frozen_status

    def op_set_expiry(self, slot: str, at: float | None) -> None:
        self._live(slot).set_expiry(at)

    def op_set_deadline(self, slot: str, command_id: str, at: float | None) -> None:
        self._live(slot).limits.set_deadline(command_id, at)

    def op_follow_cpu_limits(self, slot: str) -> None:
        self._live(slot).cpu.follow_limits()

    async def op_cpu_seconds(self, slot: str) -> float | None:
        """None where init's own count is right."""
        if not (live := self._live(slot)).frozen and live.run_state == RunState.RUNNING:
            await live.cpu.report()
        return live.cpu.total

    def op_memory(self, slot: str) -> int:
        return self._live(slot).instance.memory_bytes()

    def op_end(self, slot: str, reason: str) -> None:
        self._live(slot, or_disk_alone=True).end(EndReason(reason))

    async def op_retire(self, slot: str, reason: str) -> None:
        await self._end_keeping_disk(self._live(slot), EndReason(reason))

    def op_forget(self, slot: str) -> None:
        self._ended.pop(slot, None)
