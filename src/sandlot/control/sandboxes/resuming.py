"""Resumes a paused sandbox: on request, or automatically when a call needs it running."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from sqlalchemy import Connection

from sandlot.control import runtimes
from sandlot.control.context import Context, require_alive
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.limits import quotas
from sandlot.control.network.policies import Policies
from sandlot.control.output.recorder import Recorder
from sandlot.model import codec
from sandlot.model.access.team import Caller, Scope
from sandlot.model.commands.command import Status
from sandlot.model.errors import HostNotReady, SandboxPaused, SandlotError, SnapshotDamaged
from sandlot.model.ids import new_id
from sandlot.model.outage import Outage
from sandlot.model.protocols.node import SandboxReport
from sandlot.model.protocols.runtime import RuntimeNotInstalled
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import SandboxInfo, State, paused_error
from sandlot.model.tasks import Tasks
from sandlot.store import commands, events, projects, sandboxes, usage
from sandlot.store.commands import CommandRecord
from sandlot.store.sandboxes import SandboxRecord

_DELETE_DELAY = 0.2  # deleting a checkpoint would compete with the first command after a resume


def waiters_prefix(sandbox_id: str) -> str:
    """Each caller in `keep_awake` holds a lock whose name begins with this."""
    return f"waiting/{sandbox_id}/"


def may_resume(caller: Caller, sandbox: SandboxRecord) -> bool:
    return sandbox.spec.auto_resume and caller.auto_resume and not caller.is_read_only


class Resuming:
    after_boot: Callable[[SandboxRecord], Awaitable[None]]  # starts what a lost memory had running

    def __init__(
        self, context: Context, lock: LifecycleLock, recorder: Recorder, policies: Policies
    ) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._lock, self._recorder, self._policies = lock, recorder, policies
        self._tasks = Tasks()

    async def stop(self) -> None:
        await self._tasks.stop()

    async def resume(self, caller: Caller, sandbox_id: str) -> SandboxInfo:
        async with self._lock.hold_for(caller, sandbox_id) as record:
            require_alive(record)
            return (await self.resume_locked(record, caller.key_id)).info()

    async def wake(self, caller: Caller, sandbox_id: str) -> SandboxRecord:
        """Returns the running sandbox, after resuming it if `auto_resume` allows that."""
        with contextlib.suppress(SandboxPaused):
            record = await self._context.running_sandbox(caller, sandbox_id)
            if await self._put_off_pause(caller, record, even_if_due=False):
                return record
        async with self._lock.hold_for(caller, sandbox_id) as record:
            require_alive(record)
            if record.pause and not may_resume(caller, record):
                raise paused_error(sandbox_id)
            if not record.pause:
                await self._put_off_pause(caller, record, even_if_due=True)
            return await self.resume_locked(record, caller.key_id)

    async def _put_off_pause(
        self, caller: Caller, record: SandboxRecord, *, even_if_due: bool
    ) -> bool:
        """Keeps a pause for idleness from beginning between `wake` and the caller's work.

        One that is due may have begun, unless the lifecycle lock is held.
        """
        spec = record.spec
        if not (spec.idle_timeout and spec.on_expiry == "pause" and may_resume(caller, record)):
            return True
        return await self._node.sandbox(record.ref).restart_idle_time(even_if_due=even_if_due)

    @contextlib.asynccontextmanager
    async def keep_awake(self, caller: Caller, sandbox: SandboxRecord) -> AsyncIterator[None]:
        """Wraps a caller's wait for work in the sandbox, which counts as using it.

        The sandbox is not paused at its expiry meanwhile, and is resumed from an automatic pause.
        """
        with contextlib.ExitStack() as held:
            if Scope.RUN in caller.scopes:
                if sandbox.spec.on_expiry == "pause":
                    name = waiters_prefix(sandbox.id) + new_id("w")
                    held.enter_context(self._context.peers.holding(name))
                if sandbox.pause and not sandbox.pause.asked and may_resume(caller, sandbox):
                    await self.wake(caller, sandbox.id)
            yield

    async def resume_locked(
        self,
        record: SandboxRecord,
        actor: str,
        also: Callable[[Connection, SandboxRecord], SandboxRecord] = lambda _, record: record,
    ) -> SandboxRecord:
        """Needs the lifecycle lock. `also` runs in the transaction that stores the resume."""
        if not (pause := record.pause):
            return record
        payer, limits = await self._db.read(
            lambda c: (quotas.admit_paused(c, record), projects.limits(c, record.project_id))
        )
        if limits.sandboxes is not None:  # so that two resumes cannot both take the last place
            await self._lock.begin_change(record, State.RESTORING)
            record = dataclasses.replace(record, state=State.RESTORING)
        lost: str | None = None  # why the memory could not be restored
        try:
            started = await self.restore(record)
        except (HostNotReady, SnapshotDamaged) as error:
            if not pause.checkpoint.has_memory or isinstance(error, RuntimeNotInstalled):
                raise
            started, lost = await self._restore_disk_only(record, error), error.message
        ref, expires_at = started.ref, pause.expiry_from_now()
        await self._node.sandbox(ref).set_expiry(expires_at)

        def write_result(connection: Connection) -> tuple[SandboxRecord, list[CommandRecord]]:
            current = also(connection, sandboxes.find(connection, record.id) or record)
            if lost:
                why = f"the sandbox came back without its memory: {lost}"
                self._recorder.close_commands(connection, current, Status.KILLED, why, pause.at)
                loss = {"reason": "memory_lost", "saved_at": codec.moment(pause.at), "error": lost}
                events.append(connection, current, SYSTEM, "sandbox.recovered", **loss)
            resumed = sandboxes.set_running(connection, current, ref, expires_at, started.saved_at)
            source = "memory" if ref == record.ref else "disk"
            runtime = runtimes.event_data(record, started)
            events.append(connection, resumed, actor, "sandbox.resumed", source=source, **runtime)
            usage.begin(connection, resumed, payer, self._context.limits.prices)
            return resumed, commands.add_pause(connection, record.id, time.time() - pause.at)

        resumed, running = await self._db.write(write_result, [record.id])
        await self._policies.apply(resumed)
        await self._recorder.attach(resumed, running)
        self._recorder.announce(record.id)
        self._tasks.start(self._delete_soon(pause.checkpoint.id))
        if lost or not pause.checkpoint.has_memory:
            await self.after_boot(resumed)
        return resumed

    async def restore(self, record: SandboxRecord) -> SandboxReport:
        """Runs a paused sandbox on a node: from memory if it is still there, else from its checkpoint."""
        assert record.pause
        if await self._node.lifecycle.unsuspend(record.ref):
            return SandboxReport(record.ref, None, saved_at=record.saved_at)
        if record.state == State.PAUSED:
            await self._lock.begin_change(record, State.RESTORING)
        return await self._start(record, record.pause.checkpoint.id)

    async def _restore_disk_only(self, record: SandboxRecord, cause: SandlotError) -> SandboxReport:
        """If this fails too, the sandbox stays paused as it was."""
        assert record.pause
        disk_id = new_id("pause")
        try:
            if not await self._node.storage.copy_disk(record.pause.checkpoint, disk_id):
                raise cause
            return await self._start(record, disk_id)
        finally:
            await self._node.storage.delete_checkpoint(disk_id)

    async def _start(self, record: SandboxRecord, checkpoint_id: str) -> SandboxReport:
        placement = record.placement(checkpoint_id=checkpoint_id, ttl=None)
        return await self._node.lifecycle.start(record.next_ref, placement)

    async def _delete_soon(self, checkpoint_id: str) -> None:
        await asyncio.sleep(_DELETE_DELAY)
        with contextlib.suppress(Outage):  # repair deletes it later
            await self._node.storage.delete_checkpoint(checkpoint_id)
