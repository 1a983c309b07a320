"""Pauses a sandbox: saves its disk, and its memory if asked, and stops it."""

from __future__ import annotations

import dataclasses
import time

from sqlalchemy import Connection

from sandlot.control import runtimes
from sandlot.control.context import Context, require_alive
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.limits import quotas
from sandlot.control.limits.paused_retention import kept_until
from sandlot.control.output.recorder import Recorder
from sandlot.control.sandboxes.resuming import Resuming
from sandlot.model.access.team import Caller
from sandlot.model.commands.command import Status
from sandlot.model.errors import InvalidRequest
from sandlot.model.ids import new_id
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import SandboxInfo, State
from sandlot.model.sandboxes.snapshot import Checkpoint
from sandlot.store import events, sandboxes, usage
from sandlot.store.sandboxes import Pause, SandboxRecord


class Pausing:
    def __init__(
        self, context: Context, lock: LifecycleLock, recorder: Recorder, resuming: Resuming
    ) -> None:
        self._context, self._db, self._lock = context, context.db, lock
        self._lifecycle, self._storage = context.node.lifecycle, context.node.storage
        self._recorder, self._resuming = recorder, resuming
        self._retention = context.limits.paused_retention

    async def pause(self, caller: Caller, sandbox_id: str, *, memory: bool) -> SandboxInfo:
        """If the sandbox is paused already, `memory=False` drops its saved memory."""
        async with self._lock.hold_for(caller, sandbox_id) as record:
            require_alive(record)
            if record.pause and (memory or not record.pause.checkpoint.has_memory):
                return record.info()
            if not record.pause:
                await self._db.read(lambda c: quotas.check_storage(c, record.project_id))
            paused = await self.pause_locked(record, caller.key_id, "requested", memory=memory)
            return paused.info()

    async def pause_locked(
        self, record: SandboxRecord, actor: str, reason: str, *, memory: bool
    ) -> SandboxRecord:
        """Needs the lifecycle lock. If the sandbox is paused already, drops its saved memory."""
        if memory:
            runtimes.require_saves_memory(self._context, record)
        record = await self._lock.begin_change(record, State.PAUSING)
        earlier, checkpoint_id = record.pause, new_id("pause")
        ref, at = record.ref, time.time()

        def write_result(connection: Connection, checkpoint: Checkpoint) -> SandboxRecord:
            pause = Pause(checkpoint, at, record.ttl_left(at), asked=actor != SYSTEM)
            if earlier:
                pause = dataclasses.replace(earlier, checkpoint=checkpoint)
            if not memory:
                why = "the sandbox was paused without its memory"
                self._recorder.close_commands(connection, record, Status.KILLED, why, pause.at)
            # A sandbox that expired while no server ran has been frozen since then.
            usage.end(connection, record.id, min(at, record.expires_at or at))
            events.append(connection, record, actor, "sandbox.paused", memory=memory, reason=reason)
            saved_at = record.saved_at if earlier else at
            until = kept_until(connection, record, pause.at, self._retention)
            return sandboxes.set_paused(connection, record, ref, pause, until, saved_at)

        try:
            copy = earlier and await self._storage.copy_disk(earlier.checkpoint, checkpoint_id)
            if not copy:
                ref = (await self._resuming.restore(record)).ref if earlier else ref
                await self._lifecycle.save(ref, checkpoint_id, memory=memory, pausing=True)
            checkpoint = copy or await self._storage.make_durable(checkpoint_id)
            paused = await self._db.write(lambda c: write_result(c, checkpoint), [record.id])
        except Exception as error:
            await self._storage.delete_checkpoint(checkpoint_id)
            await self._context.log_failure(record, actor, "sandbox.pause_failed", error)
            raise
        await (self._lock.discard(ref) if copy else self._lifecycle.mark_paused(ref, keep=memory))
        await self._recorder.drain(record)
        self._recorder.announce(record.id)
        if earlier:
            await self._storage.delete_checkpoint(earlier.checkpoint.id)
        return paused

    async def move(self, sandbox_id: str) -> None:
        """Pauses and resumes under one lock, so that the sandbox leaves a draining node."""
        async with self._lock.hold(sandbox_id) as record:
            if record and record.state == State.RUNNING:
                paused = await self.pause_locked(record, SYSTEM, "drained", memory=True)
                await self._resuming.resume_locked(paused, SYSTEM)

    def check_retention(self, seconds: float | None) -> None:
        if seconds and (most := self._retention) and seconds > most:
            raise InvalidRequest(
                f"this server keeps a paused sandbox for at most {most:g} s (paused_retention)"
            )

    async def set_retention(self, caller: Caller, sandbox_id: str, seconds: float | None) -> None:
        """Sets how long the sandbox is kept while paused. None is as long as the server allows."""

        def write(connection: Connection) -> None:
            options = dataclasses.replace(record.options, paused_retention=seconds)
            changed, pause = dataclasses.replace(record, options=options), record.pause
            until = pause and kept_until(connection, changed, pause.at, self._retention)
            sandboxes.update(connection, record, options=options, kept_until=until)
            events.append(
                connection, record, caller.key_id, "sandbox.retention_set", seconds=seconds
            )

        self.check_retention(seconds)
        async with self._lock.hold_for(caller, sandbox_id) as record:
            require_alive(record)
            await self._db.write(write, [record.id])
