"""Kills a sandbox, and records the end of one that has expired or crashed."""

from __future__ import annotations

import time

from sqlalchemy import Connection

from sandlot.control.context import Context
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.output import outcome
from sandlot.control.output.recorder import Recorder
from sandlot.control.sandboxes.changes import ChangeFinder
from sandlot.model.access.team import Caller
from sandlot.model.protocols.node import Termination
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import EndReason, State
from sandlot.store import events, sandboxes, usage
from sandlot.store.sandboxes import SandboxRecord


class Killing:
    def __init__(
        self, context: Context, lock: LifecycleLock, recorder: Recorder, changes: ChangeFinder
    ) -> None:
        self._context, self._db, self._lifecycle = context, context.db, context.node.lifecycle
        self._lock, self._recorder, self._changes = lock, recorder, changes

    async def kill(
        self, caller: Caller, sandbox_id: str, reason: EndReason = EndReason.KILLED
    ) -> None:
        def write_intent(connection: Connection) -> SandboxRecord:
            events.append(connection, record, caller.key_id, "sandbox.kill_requested")
            return sandboxes.update(connection, record, state=State.ENDING)

        if await self._lock.is_locked(sandbox_id):
            busy = await self._context.sandbox(caller, sandbox_id)
            if busy.state == State.PAUSING and not busy.pause:  # do not wait for a useless save
                await self._lifecycle.end(busy.ref, reason)
        async with self._lock.hold_for(caller, sandbox_id) as record:
            if record.state in (State.RUNNING, State.PAUSED):
                record = await self._db.write(write_intent, [record.id], flush=False)
            if record.state == State.ENDING:
                end = None if reason == EndReason.KILLED else Termination(reason, time.time())
                await self.end_locked(record, end)

    async def end_locked(self, record: SandboxRecord, override: Termination | None) -> None:
        """Needs the lifecycle lock. `override` replaces the reason and time that the node reports."""
        stopped = await self._lifecycle.end_keeping_disk(record.ref, EndReason.KILLED)
        end = override or (Termination(EndReason.KILLED, time.time()) if record.pause else stopped)
        await self._recorder.drain(record)

        def write_result(connection: Connection) -> None:
            status, message = outcome.of_sandbox_end(end.reason, record.resources)
            at = record.pause.at if record.pause else end.at
            if end.reason == EndReason.NODE_LOST:
                self._recorder.connections.close_open(connection, "the node was lost", record.id)
            self._recorder.close_commands(connection, record, status, message, at)
            sandboxes.set_ended(connection, record, end)
            usage.end(connection, record.id, end.at)
            events.append(connection, record, SYSTEM, "sandbox.ended", reason=end.reason)

        with self._changes.storing_afterwards(record):
            await self._db.write(write_result, [record.id])
            self._recorder.announce(record.id)
            await self._lifecycle.forget(record.ref)
