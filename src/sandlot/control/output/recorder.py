"""Stores each running command's output and result, whether or not a client is listening."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection

from sandlot.control import blob_keys
from sandlot.control.context import Context
from sandlot.control.files.collect import Collection
from sandlot.control.network.connections import Connections
from sandlot.control.output import outcome, output_log
from sandlot.control.output.backpressure import CONNECT_SECONDS, RECONNECT_SECONDS, Trimmer
from sandlot.model.access.masking import sensitive
from sandlot.model.commands.command import UNLIMITED, CommandInfo, Status
from sandlot.model.errors import NotFound, SandboxEnded, SandboxPaused, SandlotError, Unavailable
from sandlot.model.protocols.blobs import once
from sandlot.model.protocols.node import CommandExit, OutputBatch, SandboxRef
from sandlot.model.records.events import SYSTEM
from sandlot.model.tasks import Tasks
from sandlot.store import artifacts, commands, events, idempotency, network_report, sandboxes
from sandlot.store.commands import CommandRecord, Segment
from sandlot.store.sandboxes import SandboxRecord

log = logging.getLogger(__name__)

_INLINE_BYTES = 32 * 1024
# Past a burst, small batches are taken this far apart, so that chatter cannot flood the database.
_PACE_SECONDS = 0.02
_BURST_SECONDS = 1.0
_REPLY_SECONDS = 0.001  # in which the result leaves for its caller, ahead of the cleaning up

# Resolves to the command's result, or to None if the recording stopped before the command did.
Recording = asyncio.Future[CommandInfo | None]

# A command is locked while it is spawned, and then while it is recorded, with no gap between.
_SPAWNING, _RECORDING, _OUTPUT_STORED = "spawning/", "recording/", "output"


def _lock_name(ref: SandboxRef, command_id: str = "") -> str:
    return f"{_RECORDING}{ref.sandbox_id}/{ref.generation}/{command_id}"


def _resolve_unfinished(result: Recording, task: asyncio.Task[None]) -> None:
    """Resolves `result` if the recording stopped before the command's exit."""
    if result.done():
        return
    if task.cancelled():
        result.cancel()
    elif error := task.exception():
        result.set_exception(error)
        result.exception()  # marks it as retrieved: it was logged, and nobody may be waiting
    else:
        result.set_result(None)


class Recorder:
    def __init__(self, context: Context, connections: Connections) -> None:
        self.connections = connections
        self._context, self._db, self._node = context, context.db, context.node
        self._peers, self._tasks = context.peers, Tasks()

    async def stop(self) -> None:
        await self._tasks.stop()

    def next_announcement(self, sandbox_id: str) -> asyncio.Event:
        """Set once more is stored about a command of the sandbox. Call it before reading."""
        return self._peers.next_announcement(_OUTPUT_STORED, sandbox_id)

    def announce(self, sandbox_id: str) -> None:
        self._peers.announce(_OUTPUT_STORED, sandbox_id)

    def spawning(self, command_id: str) -> contextlib.ExitStack:
        """A lock to hold from before the command is stored, until `record` or a failure."""
        return self._peers.holding(_SPAWNING + command_id)

    async def until_spawned(self, command_id: str) -> None:
        await self._peers.wait_for(_SPAWNING + command_id)

    def record(
        self, sandbox: SandboxRecord, command: CommandRecord, *, streamed: bool
    ) -> Recording:
        """`streamed` says that a reader may be about to connect."""
        held = self._peers.holding(_lock_name(sandbox.ref, command.id))
        first_reader_wait = CONNECT_SECONDS if streamed else 0
        trimmer = Trimmer(self._context, sandbox.ref, command, first_reader_wait=first_reader_wait)
        result: Recording = asyncio.get_running_loop().create_future()
        task = self._tasks.start(self._record(sandbox, command, trimmer, result.set_result), held)
        task.add_done_callback(partial(_resolve_unfinished, result))
        return result

    async def attach(self, sandbox: SandboxRecord, running: Sequence[CommandRecord]) -> None:
        for command in running:
            await self._set_deadline(sandbox, command)
            await self._claim(sandbox.ref, command.id)

    async def attach_abandoned(self) -> None:
        """Resumes recording the commands that a dead server or a failed recording left."""
        if running := await self._db.read(commands.writing_ids):
            recorded = await self._peers.locked(_RECORDING)
            for ref, command_id in running:
                if _lock_name(ref, command_id) not in recorded:
                    await self._claim(ref, command_id, abandoned=True)

    async def _set_deadline(self, sandbox: SandboxRecord, command: CommandRecord) -> None:
        if command.deadline:
            with contextlib.suppress(SandboxEnded):
                await self._node.sandbox(sandbox.ref).set_deadline(command.id, command.deadline)

    async def _claim(self, ref: SandboxRef, command_id: str, *, abandoned: bool = False) -> None:
        def read(connection: Connection) -> tuple[SandboxRecord | None, list[CommandRecord]]:
            running = commands.writing(connection, ref.sandbox_id)
            own = [command for command in running if command.id == command_id]
            return sandboxes.find(connection, ref.sandbox_id), own

        async def resume() -> None:
            with contextlib.suppress(Unavailable, SandboxPaused):
                # Read only now: while another recorder had the lock, the offset could still move.
                sandbox, own = await self._db.read(read)
                if own and sandbox and sandbox.ref == ref and not sandbox.pause:
                    if abandoned:
                        await self._set_deadline(sandbox, own[0])
                    reconnect_wait = RECONNECT_SECONDS if abandoned else 0
                    trimmer = Trimmer(
                        self._context,
                        ref,
                        own[0],
                        first_reader_wait=CONNECT_SECONDS,
                        reconnect_wait=reconnect_wait,
                    )
                    await self._record(sandbox, own[0], trimmer, lambda _: None)

        if not await self._peers.is_locked(_SPAWNING + command_id) and (
            held := await self._peers.try_lock(_lock_name(ref, command_id))
        ):
            self._tasks.start(resume(), held)

    async def drain(self, sandbox: SandboxRecord) -> None:
        """Waits until all that was read from an ended or paused sandbox is stored."""
        for name in await self._peers.locked(_lock_name(sandbox.ref)):
            await self._peers.wait_for(name)
        await self.connections.catch_up(sandbox)

    def close_commands(
        self,
        connection: Connection,
        sandbox: SandboxRecord,
        status: Status,
        message: str,
        at: float,
    ) -> None:
        for command in commands.writing(connection, sandbox.id):
            commands.update_log(connection, command, output_open=False)
            _close(connection, sandbox, command, status=status, message=message, ended_at=at)

    async def discard(
        self, sandbox: SandboxRecord, command: CommandRecord, error: SandlotError
    ) -> None:
        """Deletes a command that never started. Only the event log keeps the attempt."""

        def delete(connection: Connection) -> None:
            commands.update_log(connection, command, output_open=False)
            if commands.delete_if_running(connection, command):
                idempotency.forget(connection, sandbox.id, command.id)
                data = {"id": command.id, "error": error.message}
                events.append(connection, sandbox, SYSTEM, "command.refused", **data)

        await self._db.write(delete, [sandbox.id])
        self.announce(sandbox.id)

    async def _record(
        self,
        sandbox: SandboxRecord,
        command: CommandRecord,
        trimmer: Trimmer,
        on_exit: Callable[[CommandInfo | None], None],
    ) -> None:
        """Records up to the exit, and then for as long as leftover processes hold the streams."""
        try:
            end, late = command.output_bytes, command.output_open
            if not late:
                end, result = await self._follow(sandbox, command, trimmer, end, late=False)
                on_exit(result)
                late = bool(result and result.output_open)
            if late:
                end, _ = await self._follow(sandbox, command, trimmer, end, late=True)
        except (SandboxEnded, SandboxPaused):
            pass  # the sandbox's end closes the command, or its resume attaches again
        except NotFound as error:
            await self.discard(sandbox, command, error)
        except Unavailable as error:
            log.warning("command %s will be taken up again: %s", command.id, error)
        else:
            self._tasks.start(self._release(sandbox, command))
            if end > command.output_limit:
                self._tasks.start(trimmer.finish(end))

    async def _follow(
        self,
        sandbox: SandboxRecord,
        command: CommandRecord,
        trimmer: Trimmer,
        end: int,
        *,
        late: bool,
    ) -> tuple[int, CommandInfo | None]:
        source = self._node.sandbox(sandbox.ref).follow(command.id, end, UNLIMITED, late)
        due, result = 0.0, None
        async with contextlib.aclosing(source) as batches:
            await trimmer.make_room(end)
            async for batch in batches:
                result, end = await self._store(sandbox, command, batch, late), batch.end
                self.announce(sandbox.id)
                if batch.exit:
                    continue
                await trimmer.make_room(end)
                if len(batch.records) < _INLINE_BYTES:
                    due = max(due, time.monotonic() - _BURST_SECONDS) + _PACE_SECONDS
                    await asyncio.sleep(due - time.monotonic())
        return end, result

    async def _release(self, sandbox: SandboxRecord, command: CommandRecord) -> None:
        await asyncio.sleep(_REPLY_SECONDS)
        with contextlib.suppress(SandlotError):  # at worst, init keeps a few bytes too long
            await self._node.sandbox(sandbox.ref).release(command.id)

    async def _store(
        self, sandbox: SandboxRecord, command: CommandRecord, batch: OutputBatch, late: bool
    ) -> CommandInfo | None:
        ended_at, end = time.time(), None if late else batch.exit
        has_variables = command.spec.env or sensitive(sandbox.spec.env)
        records = output_log.seal(self._context, batch.records) if has_variables else batch.records
        segment = Segment(batch.start, batch.end, records, None, ended_at)
        if len(records) > _INLINE_BYTES:
            key = f"{blob_keys.sandbox_folder(sandbox.id)}/output/{command.generation}-{command.id}-{batch.start}"
            await self._context.blobs.put(key, once(records))
            segment = Segment(batch.start, batch.end, None, key, ended_at)
        if end:
            await self.connections.catch_up(sandbox)
        collection = await self._collect(sandbox, command, end)
        # Init itself cuts the output of a command that an earlier release started.
        truncated = batch.truncated or batch.end > command.output_limit
        progress: dict[str, Any] = {"output_bytes": batch.end, "truncated": truncated}

        def save(connection: Connection) -> CommandInfo | None:
            closed = None
            if end:
                status, message = outcome.of_exit(end, command.spec, sandbox.resources)
                refused = network_report.since(
                    connection, sandbox.id, command.started_at, failed=bool(end.code)
                )
                message = "\n".join(filter(None, (message, refused))) or None
                progress.update(status=status, message=message, ended_at=ended_at)
                progress.update(exit_code=end.code, signal=end.signal, output_open=end.output_open)
                saved = bool(closed := _close(connection, sandbox, command, collection, **progress))
            else:
                still_open = late and not batch.exit
                saved = commands.update_log(connection, command, **progress, output_open=still_open)
            if saved and batch.records:
                commands.add_segment(connection, command, segment)
            return commands.describe(connection, closed) if closed else None

        return await self._db.write(save, [sandbox.id])

    async def _collect(
        self, sandbox: SandboxRecord, command: CommandRecord, end: CommandExit | None
    ) -> Collection | None:
        spec = command.spec
        if not end or not spec.collect or (spec.collect_on == "success" and end.code):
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
    data = {"status": closed.status, "exit_code": closed.exit_code, "message": closed.message}
    events.append(connection, sandbox, SYSTEM, "command.ended", id=command.id, **data)
    for info, blob_key in collection.artifacts if collection else []:
        artifacts.add(connection, sandbox, SYSTEM, info, command.generation, blob_key)
    return closed
