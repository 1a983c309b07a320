"""Takes, lists and deletes snapshots."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import AsyncIterator

from sqlalchemy import Connection

from sandlot.control import blob_keys, runtimes
from sandlot.control.context import Context, require_alive
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.limits import quotas
from sandlot.control.output import snapshot_commands
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_text
from sandlot.model.errors import Conflict, InvalidRequest, Unsupported
from sandlot.model.paging import Page
from sandlot.model.sandboxes.snapshot import Checkpoint, SnapshotInfo
from sandlot.store import commands, events, idempotency, sandboxes, snapshots
from sandlot.store.idempotency import IdempotentRequest
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.snapshots import SnapshotRecord

_DRAFT_LOCK = "snapshot/"


class Snapshots:
    def __init__(self, context: Context, lock: LifecycleLock) -> None:
        self._context, self._db, self._lock = context, context.db, lock
        self._lifecycle, self._storage = context.node.lifecycle, context.node.storage

    async def get(self, caller: Caller, id_or_name: str) -> SnapshotInfo:
        return await self._db.read(lambda c: snapshots.get(c, caller.project_id, id_or_name).info())

    async def page(
        self,
        caller: Caller,
        sandbox_id: str | None,
        name: str | None,
        cursor: str | None,
        limit: int,
    ) -> Page[SnapshotInfo]:
        return await self._db.read(
            lambda c: snapshots.page(c, caller.project_id, sandbox_id, name, cursor, limit)
        )

    async def take(
        self,
        caller: Caller,
        sandbox_id: str,
        name: str | None,
        idempotency_key: str | None = None,
        *,
        memory: bool = True,
    ) -> SnapshotInfo:
        if name is not None:
            check_text("name", name, 256)
            if "/" in name or name in (".", ".."):
                raise InvalidRequest(f"the name {name!r} must not be, or look like, a path")
        request = "snapshot", sandbox_id, name, *([] if memory else ["disk"])
        attempt = IdempotentRequest.of(caller.project_id, idempotency_key, *request)

        def write_result(connection: Connection) -> SnapshotRecord:
            idempotency.remember(connection, attempt, source.id, taken.id)
            events.append(
                connection, source, caller.key_id, "snapshot.taken", id=taken.id, name=name
            )
            return snapshots.update(
                connection, taken, checkpoint=checkpoint, commands=taken.commands, ready=True
            )

        async with self._lock.hold_for(caller, sandbox_id) as source:
            if earlier := await self._db.read(lambda c: idempotency.find(c, attempt)):
                return await self.get(caller, earlier)
            require_alive(source)
            if memory and source.options.has_mounts:
                message = "a snapshot cannot have the memory of a sandbox with a bind or a tmpfs"
                raise Unsupported(message, "memory=False saves the disk alone")
            await self._db.read(lambda c: quotas.check_storage(c, source.project_id))
            async with self.draft(caller, source, name, memory=memory) as taken:
                checkpoint = taken.checkpoint or await self._storage.make_durable(taken.id)
                return (await self._db.write(write_result, [source.id])).info()

    @contextlib.asynccontextmanager
    async def draft(
        self, caller: Caller, source: SandboxRecord, name: str | None, *, memory: bool
    ) -> AsyncIterator[SnapshotRecord]:
        """Saves a snapshot that is not yet ready, and erases it if the block fails.

        Needs the source's lifecycle lock. The draft has a `checkpoint` only if that is durable already.
        """
        if memory and not source.pause:
            runtimes.require_saves_memory(self._context, source)
        draft = SnapshotRecord.new(source, name)
        with self._context.peers.holding(_DRAFT_LOCK + draft.id):
            await self._db.write(lambda c: snapshots.insert(c, draft), [source.id], flush=False)
            try:
                yield await self._capture(caller, source, draft, memory)
            except Exception:
                await self.erase(draft)
                raise

    async def _capture(
        self, caller: Caller, source: SandboxRecord, draft: SnapshotRecord, memory: bool
    ) -> SnapshotRecord:
        checkpoint, stopped_at = None, source.pause.at if source.pause else time.time()
        try:
            if source.pause:
                checkpoint = await self._copy(source.pause.checkpoint, draft.id, memory)
            else:
                await self._lifecycle.save(source.ref, draft.id, memory=memory)
            running = (
                await self._db.read(lambda c: commands.writing(c, source.id)) if memory else []
            )
        except Exception as error:
            await self._context.log_failure(source, caller.key_id, "snapshot.failed", error)
            raise
        finally:
            if not source.pause:
                await self._lifecycle.unsuspend(source.ref)
        saved = [
            await snapshot_commands.save(self._context, draft.id, command, stopped_at)
            for command in running
        ]
        return dataclasses.replace(draft, checkpoint=checkpoint, commands=saved)

    async def _copy(self, pause: Checkpoint, snapshot_id: str, memory: bool) -> Checkpoint:
        if memory:
            await self._storage.copy_checkpoint(pause.id, snapshot_id)
            return dataclasses.replace(pause, id=snapshot_id)
        if not (disk := await self._storage.copy_disk(pause, snapshot_id)):
            message = "this pause has the disk only within the memory"
            raise Conflict(message, "resume the sandbox first")
        return disk

    async def delete(self, caller: Caller, id_or_name: str) -> None:
        def write_intent(connection: Connection) -> SnapshotRecord:
            record = snapshots.get(connection, caller.project_id, id_or_name)
            idempotency.forget(connection, record.sandbox_id, record.id)
            if source := sandboxes.find(connection, record.sandbox_id):
                events.append(connection, source, caller.key_id, "snapshot.deleted", id=record.id)
            return snapshots.update(connection, record, ready=False)

        await self.erase(await self._db.write(write_intent))

    async def erase(self, record: SnapshotRecord) -> None:
        """Removes the files and the row of a snapshot that is not ready."""
        await self._storage.delete_checkpoint(record.id)
        await self._context.blobs.delete_below(blob_keys.snapshot_folder(record.id))
        await self._db.write(
            lambda c: snapshots.delete(c, record.id), [record.sandbox_id], flush=False
        )

    async def erase_abandoned(self) -> None:
        # A draft is abandoned if nobody holds its lock between two reads that both find it.
        if found := {record.id for record in await self._db.read(snapshots.unready)}:
            locked = await self._context.peers.locked(_DRAFT_LOCK)
            for record in await self._db.read(snapshots.unready):
                if record.id in found and _DRAFT_LOCK + record.id not in locked:
                    await self.erase(record)
