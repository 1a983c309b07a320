"""Stores each running command's output and result, whether or not a client is listening."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection

from sandlot.control import outcome
from sandlot.control.collect import Collection
from sandlot.control.connections import Connections
from sandlot.control.context import Context, InFlight, blob_folder, once
from sandlot.model.command import CommandInfo, Status
from sandlot.model.errors import NotFound, SandboxEnded, SandboxPaused, SandlotError, Unavailable
from sandlot.model.events import SYSTEM
from sandlot.model.node import Batch, Exit
from sandlot.model.sandbox import State
from sandlot.model.tasks import Tasks
from sandlot.store import artifacts, commands, events, idempotency, sandboxes
from sandlot.store.commands import CommandRecord, Segment
from sandlot.store.sandboxes import SandboxRecord

log = logging.getLogger(__name__)

_INLINE_BYTES = 32 * 1024
# Past a burst, small batches are taken this far apart, so that chatter cannot flood the database.
_PACE_SECONDS = 0.02
_BURST_SECONDS = 1.0

# Gives the command's result, or None if the recording stopped before the command did.
Recording = asyncio.Task[CommandInfo | None]


class Recorder:
    def __init__(self, context: Context, connections: Connections) -> None:
        self._connections = connections
        self._context, self._db, self._node = context, context.db, context.node
        self._tasks = Tasks()
        self.spawning = InFlight()
        self._recording: dict[str, dict[str, Recording]] = {}
        self._news: weakref.WeakValueDictionary[str, asyncio.Event] = weakref.WeakValueDictionary()

    async def stop(self) -> None:
        await self._tasks.stop()

    def next_news(self, sandbox_id: str) -> asyncio.Event:
        """Set once more is stored about a command of the sandbox. Take it before you read."""
        return self._news.setdefault(sandbox_id, asyncio.Event())

    def announce(self, sandbox_id: str) -> None:
        if news := self._news.pop(sandbox_id, None):
            news.set()

    def _is_in_hand(self, sandbox_id: str, command_id: str) -> bool:
        return command_id in self.spawning or command_id in self._recording.get(sandbox_id, ())

    async def take_up(self, sandbox: SandboxRecord, running: Sequence[CommandRecord]) -> None:
        for command in running:
            if command.deadline:
                with contextlib.suppress(SandboxEnded):
                    await self._node.set_deadline(sandbox.ref, command.id, command.deadline)
            if not self._is_in_hand(sandbox.id, command.id):
                self.record(sandbox, command)

    async def take_up_unrecorded(self) -> None:
        """Goes on with the commands that an earlier server, or a failed recording, left."""

        def look(
            connection: Connection, id: str
        ) -> tuple[SandboxRecord | None, list[CommandRecord]]:
            return sandboxes.find(connection, id), commands.running(connection, id)

        for sandbox_id, command_id in await self._db.read(commands.running_ids):
            if not self._is_in_hand(sandbox_id, command_id):
                sandbox, running = await self._db.read(partial(look, id=sandbox_id))
                if sandbox and sandbox.state == State.RUNNING:
                    await self.take_up(sandbox, [c for c in running if c.id == command_id])

    def record(self, sandbox: SandboxRecord, command: CommandRecord) -> Recording:
        task = self._tasks.start(self._record(sandbox, command))
        self._recording.setdefault(sandbox.id, {})[command.id] = task
        return task

    async def drain(self, sandbox: SandboxRecord) -> None:
        """Waits until what was read from a sandbox that is gone or parked is stored."""
        if tasks := list(self._recording.get(sandbox.id, {}).values()):
            await asyncio.wait(tasks)
        await self._connections.catch_up(sandbox)

    def close_commands(
        self,
        connection: Connection,
        sandbox: SandboxRecord,
        status: Status,
        message: str,
        at: float,
    ) -> None:
        for command in commands.running(connection, sandbox.id):
            _close(connection, sandbox, command, status=status, message=message, ended_at=at)

    async def discard(
        self, sandbox: SandboxRecord, command: CommandRecord, error: SandlotError
    ) -> None:
        """For a command that never started. Only the event log keeps the attempt."""

        def delete(connection: Connection) -> None:
            if commands.delete_if_running(connection, command):
                idempotency.forget(connection, sandbox.id, command.id)
                events.append(
                    connection,
                    sandbox,
                    SYSTEM,
                    "command.refused",
                    id=command.id,
                    error=error.message,
                )

        await self._db.write(delete)
        self.announce(sandbox.id)

    async def _record(self, sandbox: SandboxRecord, command: CommandRecord) -> CommandInfo | None:
        try:
            return await self._follow(sandbox, command)
        except (SandboxEnded, SandboxPaused):
            pass  # its tombstone closes the command, or its resume takes it up
        except NotFound as error:
            await self.discard(sandbox, command, error)
        except Unavailable as error:
            log.warning("command %s will be taken up again: %s", command.id, error)
        finally:
            del self._recording[sandbox.id][command.id]
            if not self._recording[sandbox.id]:
                del self._recording[sandbox.id]
        return None

    async def _follow(self, sandbox: SandboxRecord, command: CommandRecord) -> CommandInfo | None:
        source = self._node.follow(
            sandbox.ref, command.id, command.output_bytes, command.output_limit
        )
        due, result = 0.0, None
        async with contextlib.aclosing(source) as batches:
            async for batch in batches:
                result = await self._store(sandbox, command, batch)
                self.announce(sandbox.id)
                if not batch.exit and len(batch.records) < _INLINE_BYTES:
                    due = max(due, time.monotonic() - _BURST_SECONDS) + _PACE_SECONDS
                    await asyncio.sleep(due - time.monotonic())
        self._tasks.start(self._release(sandbox, command))
        return result

    async def _release(self, sandbox: SandboxRecord, command: CommandRecord) -> None:
        with contextlib.suppress(SandlotError):  # at worst, init keeps a few bytes too long
            await self._node.release(sandbox.ref, command.id)

    async def _store(
        self, sandbox: SandboxRecord, command: CommandRecord, batch: Batch
    ) -> CommandInfo | None:
        ended_at = time.time()
        segment = Segment(batch.start, batch.end, batch.records, None)
        if len(batch.records) > _INLINE_BYTES:
            key = (
                f"{blob_folder(sandbox.id)}/output/{command.generation}-{command.id}-{batch.start}"
            )
            await self._context.blobs.put(key, once(batch.records))
            segment = Segment(batch.start, batch.end, None, key)
        if batch.exit:
            await self._connections.catch_up(sandbox)
        collection = await self._collect(sandbox, command, batch.exit)
        progress: dict[str, Any] = {"output_bytes": batch.end, "truncated": batch.truncated}

        def save(connection: Connection) -> CommandInfo | None:
            if batch.exit:
                status, message = outcome.of_exit(batch.exit, command.spec, sandbox.resources)
                progress.update(status=status, message=message, ended_at=ended_at)
                progress.update(exit_code=batch.exit.code, signal=batch.exit.signal)
                saved = _close(connection, sandbox, command, collection, **progress)
            else:
                saved = commands.update(connection, command, **progress)
            if saved and batch.records:
                commands.add_segment(connection, command, segment)
            return commands.describe(connection, saved) if saved and batch.exit else None

        return await self._db.write(save)

    async def _collect(
        self, sandbox: SandboxRecord, command: CommandRecord, end: Exit | None
    ) -> Collection | None:
        if (
            not end
            or not command.spec.collect
            or (command.spec.collect_on == "success" and end.code)
        ):
            return None
        collection = Collection(self._context, sandbox.ref, command)
        await collection.gather()
        return collection


def _close(
    connection: Connection,
    sandbox: SandboxRecord,
    command: CommandRecord,
    collection: Collection | None = None,
    **result: Any,
) -> CommandRecord | None:
    closed = commands.update(
        connection, command, collect_errors=collection.errors if collection else [], **result
    )
    if not closed:
        return None
    facts = {"status": closed.status, "exit_code": closed.exit_code, "message": closed.message}
    events.append(connection, sandbox, SYSTEM, "command.ended", id=command.id, **facts)
    for info, blob_key in collection.artifacts if collection else []:
        artifacts.insert(connection, info, command.generation, blob_key)
        events.append(
            connection,
            sandbox,
            SYSTEM,
            "artifact.collected",
            id=info.id,
            name=info.name,
            size=info.size,
            sha256=info.sha256,
        )
    return closed
