"""Pauses sandboxes that no caller asked to pause: expired, idle, or at the server's stop."""

from __future__ import annotations

import asyncio
import logging
import time

from sqlalchemy import Connection

from sandlot.control import runtimes
from sandlot.control.context import Context
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.sandboxes.pausing import Pausing
from sandlot.control.sandboxes.resuming import waiters_prefix
from sandlot.model.errors import SandboxEnded, SandlotError, SaveFailed, Unsupported
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import EndReason, State
from sandlot.model.tasks import Tasks
from sandlot.store import sandboxes
from sandlot.store.sandboxes import SandboxRecord

log = logging.getLogger(__name__)

_POSTPONE_SECONDS = 10.0
_RETRY_SECONDS = 60.0
_SAVES_AT_ONCE = 4


class AutoPause:
    def __init__(self, context: Context, lock: LifecycleLock, pausing: Pausing) -> None:
        self._context, self._db, self._lock, self._pausing = context, context.db, lock, pausing
        self._tasks = Tasks()
        self._saves = asyncio.Semaphore(_SAVES_AT_ONCE)
        self._scheduled: set[str] = set()

    async def stop(self) -> None:
        await self._tasks.stop()

    def schedule(self, sandbox_id: str) -> None:
        """Pauses, in the background, a sandbox that its node reports as expired or idle."""

        async def work() -> None:
            try:
                if not await self.try_pause(sandbox_id, None):
                    await asyncio.sleep(_RETRY_SECONDS)
            finally:
                self._scheduled.remove(sandbox_id)

        if sandbox_id not in self._scheduled:
            self._scheduled.add(sandbox_id)
            self._tasks.start(work())

    async def pause_all(self) -> list[str]:
        """Returns the ids of the sandboxes that could not be saved, and run on."""
        ids = [record.id for record in await self._db.read(sandboxes.awake)]
        saved = await asyncio.gather(*(self.try_pause(id, "server_stopped") for id in ids))
        return [id for id, done in zip(ids, saved, strict=True) if not done]

    async def try_pause(self, sandbox_id: str, reason: str | None) -> bool:
        """False if the save failed. Without `reason`, pauses only a sandbox that is still due."""
        try:
            async with self._saves, self._lock.hold(sandbox_id) as record:
                if record and record.state == State.RUNNING:
                    report = await self._context.node.lifecycle.report(record.ref)
                    if report and reason:
                        await self._pause_with_fallback(record, reason)
                    elif report and report.due and not await self._postpone(record, report.due):
                        memory = record.options.pause_memory
                        memory &= runtimes.saves_memory(
                            self._context, record.runtime, record.resources
                        )
                        await self._pausing.pause_locked(record, SYSTEM, report.due, memory=memory)
        except SandboxEnded:
            pass
        except SandlotError as error:
            log.warning("sandbox %s could not be paused, and runs on: %s", sandbox_id, error)
            return False
        return True

    async def _pause_with_fallback(self, record: SandboxRecord, reason: str) -> None:
        """The sandbox cannot run on, so if its memory cannot be saved, its disk alone is."""
        try:
            await self._pausing.pause_locked(record, SYSTEM, reason, memory=True)
        except (SaveFailed, Unsupported):
            record = await self._lock.undo_interrupted(record.id) or record
            await self._pausing.pause_locked(record, SYSTEM, reason, memory=False)

    async def _postpone(self, record: SandboxRecord, due: EndReason) -> bool:
        """Moves the expiry back a little, if a caller is waiting for work in the sandbox."""

        def write(connection: Connection) -> SandboxRecord:
            current = sandboxes.find(connection, record.id) or record
            soon = time.time() + min(record.spec.ttl or _POSTPONE_SECONDS, _POSTPONE_SECONDS)
            until = current.expires_at and max(current.expires_at, soon)
            return sandboxes.update(connection, current, expires_at=until)

        waiters = waiters_prefix(record.id)
        if due != EndReason.EXPIRED or not await self._context.peers.locked(waiters):
            return False
        later = await self._db.write(write, [record.id], flush=False)
        await self._context.node.sandbox(later.ref).set_expiry(later.expires_at)
        return True
