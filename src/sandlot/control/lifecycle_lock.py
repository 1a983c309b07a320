"""Serializes pause, resume, rollback and kill per sandbox, and first undoes any that was interrupted."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from sqlalchemy import Connection

from sandlot.control import blob_keys
from sandlot.control.context import Context
from sandlot.control.limits import quotas
from sandlot.model.access.team import Caller
from sandlot.model.outage import Outage
from sandlot.model.protocols.node import SandboxRef
from sandlot.model.sandboxes.sandbox import EndReason, State
from sandlot.store import sandboxes
from sandlot.store.sandboxes import SandboxRecord

_PREFIX = "turn/"  # servers of every release that share a database must agree on it
_TRANSITIONAL = (State.STARTING, State.PAUSING, State.RESTORING)


class LifecycleLock:
    def __init__(self, context: Context) -> None:
        self._db, self._blobs, self._peers = context.db, context.blobs, context.peers
        self._lifecycle = context.node.lifecycle

    def hold_new(self, sandbox_id: str) -> contextlib.ExitStack:
        """Locks a sandbox that is not yet in the database, so there is nobody to wait for."""
        return self._peers.holding(_PREFIX + sandbox_id)

    async def locked_ids(self) -> set[str]:
        return {name.removeprefix(_PREFIX) for name in await self._peers.locked(_PREFIX)}

    async def is_locked(self, sandbox_id: str) -> bool:
        return await self._peers.is_locked(_PREFIX + sandbox_id)

    async def try_lock(self, sandbox_id: str) -> contextlib.ExitStack | None:
        """Does not wait. The holder must call `undo_interrupted` first."""
        return await self._peers.try_lock(_PREFIX + sandbox_id)

    @contextlib.asynccontextmanager
    async def hold(self, sandbox_id: str) -> AsyncIterator[SandboxRecord | None]:
        """Undoes an interrupted change before the block, and again if the block fails."""
        with await self._peers.acquire(_PREFIX + sandbox_id):
            record = await self.undo_interrupted(sandbox_id)
            try:
                yield record
            except Exception:
                await self.undo_interrupted(sandbox_id)
                raise

    @contextlib.asynccontextmanager
    async def hold_for(self, caller: Caller, sandbox_id: str) -> AsyncIterator[SandboxRecord]:
        """As `hold`, but raises NotFound unless the sandbox is in the caller's project."""
        async with self.hold(sandbox_id) as record:
            yield sandboxes.owned(record, caller.project_id, sandbox_id)

    async def undo_interrupted(self, sandbox_id: str) -> SandboxRecord | None:
        """Needs the lock. Undoing is safe, since no caller has been told of an unfinished change."""
        record = await self._db.read(lambda c: sandboxes.find(c, sandbox_id))
        if not record or record.state not in _TRANSITIONAL:
            return record
        if record.state == State.STARTING:
            await self.discard(record.ref)
            await self._blobs.delete_below(blob_keys.sandbox_folder(record.id))
            await self._db.write(
                lambda c: sandboxes.delete(c, record.id, State.STARTING), [record.id]
            )
            return None
        await self.discard(record.next_ref)
        with contextlib.suppress(Outage):  # the sandbox must run on; leftovers go with its record
            await self._blobs.delete_below(blob_keys.restored_output_folder(record.next_ref))
        if record.pause:
            await self.discard(record.ref)
        else:
            await self._lifecycle.unsuspend(record.ref)
        before = State.PAUSED if record.pause else State.RUNNING
        return await self._db.write(
            lambda c: sandboxes.update(c, record, state=before), [record.id]
        )

    async def begin_change(self, record: SandboxRecord, state: State) -> SandboxRecord:
        """Stores a transitional state. Reads the record again, since a ttl changes without the lock."""

        def write(connection: Connection) -> SandboxRecord:
            if record.state == State.PAUSED and state == State.RESTORING:
                quotas.admit_paused(connection, record)  # from now on it counts as running
            current = sandboxes.find(connection, record.id) or record
            return sandboxes.update(connection, current, state=state)

        return await self._db.write(write, [record.id], flush=False)

    async def discard(self, ref: SandboxRef) -> None:
        """Removes one generation of a sandbox from its node, and leaves the database alone."""
        await self._lifecycle.end(ref, EndReason.KILLED)
        await self._lifecycle.forget(ref)
