"""Starts commands, and looks them up."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import hashlib
import time
from functools import partial

from sqlalchemy import Connection

from sandlot.control.context import Context, guest_path, running_sandbox
from sandlot.control.files import tilde
from sandlot.control.output.recorder import Recorder
from sandlot.control.sandboxes.resuming import Resuming
from sandlot.model.access.masking import Mask, sensitive
from sandlot.model.access.team import Caller
from sandlot.model.commands.command import UNLIMITED, CommandInfo, CommandSpec, Status
from sandlot.model.errors import NotFound, SandboxPaused, SandlotError, Unavailable
from sandlot.model.ids import new_id
from sandlot.model.outage import retry_during_outage, retry_for_a_minute
from sandlot.model.paging import Page
from sandlot.model.protocols.node import PIPE_BYTES, LaunchSpec
from sandlot.model.sandboxes.sandbox import paused_error
from sandlot.model.tasks import Tasks
from sandlot.store import commands, events, idempotency, sandboxes
from sandlot.store.commands import CommandRecord
from sandlot.store.idempotency import IdempotentRequest
from sandlot.store.sandboxes import SandboxRecord


def _launch(
    sandbox: SandboxRecord, command: CommandRecord, spec: CommandSpec, has_input: bool
) -> LaunchSpec:
    shell = [sandbox.template.shell, *(["-l"] if spec.login else []), "-c"]
    if isinstance(spec.cmd, str):
        argv = [*shell, "--", spec.cmd]
    else:
        argv = [*shell, 'exec "$@"', shell[0], *spec.cmd] if spec.login else spec.cmd
    terminal = {"TERM": "xterm-256color"} if spec.pty else {}
    env = {**terminal, **sandbox.environment(), **spec.env}
    assert command.spec.user and command.spec.cwd
    return LaunchSpec(
        command.id,
        argv,
        command.spec.user,
        command.spec.cwd,
        env,
        UNLIMITED,
        stdin=spec.stdin or has_input,
        pty=spec.pty,
        timeout=spec.timeout,
        cpu_time=spec.cpu_time,
    )


class Commands:
    def __init__(self, context: Context, recorder: Recorder, resuming: Resuming) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._recorder, self._resuming = recorder, resuming
        self._tasks = Tasks()

    async def stop(self) -> None:
        await self._tasks.stop()

    async def start(
        self,
        caller: Caller,
        sandbox_id: str,
        spec: CommandSpec,
        *,
        input: bytes = b"",
        wait: bool = False,
        idempotency_key: str | None = None,
        id_prefix: str = "cmd",
    ) -> CommandInfo:
        """With `wait`, returns when the command has ended."""
        attempt = IdempotentRequest.of(
            caller.project_id, idempotency_key, sandbox_id, spec, hashlib.sha256(input).hexdigest()
        )
        folder = spec.cwd or "."
        if folder.startswith("~"):
            running = await self._resuming.wake(caller, sandbox_id)
            owner = spec.user or running.template.user
            folder = await tilde.expand(folder, self._node.sandbox(running.ref).files(owner), owner)

        def write_intent(connection: Connection) -> tuple[SandboxRecord, CommandRecord]:
            if earlier := idempotency.find(connection, attempt):
                sandbox = sandboxes.get(connection, caller.project_id, sandbox_id)
                return sandbox, commands.get(connection, sandbox.id, earlier)
            sandbox = running_sandbox(connection, caller, sandbox_id)
            user = spec.user or sandbox.template.user
            cwd = guest_path(sandbox.template.workdir, folder)
            cmd, env = Mask([sandbox.spec.env, spec.env]).fields(spec.cmd), sensitive(spec.env)
            stored = dataclasses.replace(spec, cmd=cmd, user=user, cwd=cwd, env=env)
            limit = self._context.limits.output_bytes
            command = CommandRecord(
                sandbox.id, sandbox.generation, command_id, stored, limit, time.time()
            )
            commands.insert(connection, command)
            idempotency.remember(connection, attempt, sandbox.id, command_id)
            data = {"cmd": cmd, "user": user, "cwd": cwd, "env": sorted(spec.env)}
            events.append(
                connection, sandbox, caller.key_id, "command.started", id=command_id, **data
            )
            return sandbox, command

        scope = [sandbox_id, *idempotency.scope(attempt)]
        while True:
            try:
                with self._recorder.spawning(command_id := new_id(id_prefix)):
                    sandbox, command = await self._db.write(write_intent, scope, flush=not wait)
                    if command.id == command_id:
                        pid = await self._spawn(sandbox, command, spec, input)
                        if not wait:
                            store_pid = partial(commands.update, record=command, pid=pid)
                            await retry_for_a_minute(
                                partial(self._db.write, store_pid, [sandbox_id], flush=False)
                            )
                        recording = self._recorder.record(sandbox, command, streamed=not wait)
                        break
                await self._recorder.until_spawned(command.id)
                if command.status == Status.RUNNING and sandbox.pause:
                    await self._resuming.wake(caller, sandbox_id)
                with contextlib.suppress(NotFound):  # the earlier try never started, so try again
                    self._feed(command, input)
                    async with self._resuming.keep_awake(caller, sandbox):
                        return await self._describe(command, wait=wait)
            except SandboxPaused:
                await self._resuming.wake(caller, sandbox_id)
        if not wait:
            return await self._describe(command, wait=False)
        async with self._resuming.keep_awake(caller, sandbox):
            return await asyncio.shield(recording) or await self._describe(command, wait=True)

    async def _spawn(
        self, sandbox: SandboxRecord, command: CommandRecord, spec: CommandSpec, input: bytes
    ) -> int:
        # In one step where that is possible, so that no copy of the sandbox lacks the input.
        with_spawn = len(input) <= PIPE_BYTES and not spec.pty and not spec.stdin
        launch = _launch(sandbox, command, spec, bool(input))
        try:
            pid = await self._node.sandbox(sandbox.ref).spawn(launch, input if with_spawn else None)
        except Unavailable:
            raise  # the command may have started; repair will find out
        except SandlotError as error:
            await self._recorder.discard(sandbox, command, error)
            raise
        if not with_spawn:
            self._feed(command, input)
        return pid

    def _feed(self, command: CommandRecord, data: bytes) -> None:
        """Writes stdin in the background, by offset, so that a retry or a resume can repeat it."""

        async def write() -> None:
            while True:
                announced = self._recorder.next_announcement(command.sandbox_id)
                sandbox = await retry_during_outage(
                    lambda: self._db.read(lambda c: sandboxes.find(c, command.sandbox_id))
                )
                try:
                    if sandbox and sandbox.pause:
                        raise paused_error(sandbox.id)
                    if sandbox:
                        await self._node.sandbox(sandbox.ref).write_stdin(
                            command.id, data, offset=0, close=not command.spec.stdin
                        )
                    return
                except SandboxPaused:
                    await announced.wait()
                except SandlotError:
                    return  # a command need not read its input

        if data and command.status == Status.RUNNING:
            self._tasks.start(write())

    async def _describe(self, command: CommandRecord, *, wait: bool) -> CommandInfo:
        read = partial(self._db.read, lambda c: commands.describe(c, commands.reload(c, command)))
        while True:
            announced = self._recorder.next_announcement(command.sandbox_id)
            info = await (retry_for_a_minute(read) if wait else read())
            if not wait or info.status != Status.RUNNING:
                return info
            await announced.wait()

    async def get(self, caller: Caller, sandbox_id: str, command_id: str) -> CommandInfo:
        return await self._describe(
            await self._context.command(caller, sandbox_id, command_id), wait=False
        )

    async def page(
        self,
        caller: Caller,
        sandbox_id: str,
        cursor: str | None,
        limit: int,
        *,
        newest_first: bool = False,
        running: bool = False,
        rolled_back: bool = False,
    ) -> Page[CommandInfo]:
        sandbox = await self._context.sandbox(caller, sandbox_id)
        return await self._db.read(
            lambda c: commands.page(
                c, sandbox.id, cursor, limit, newest_first, running=running, rolled_back=rolled_back
            )
        )

    async def running(
        self, caller: Caller, sandbox_id: str
    ) -> list[tuple[CommandInfo, CommandSpec]]:
        """Each spec has its user and folder filled in. Its variables must not be shown."""

        def read(connection: Connection) -> list[tuple[CommandInfo, CommandSpec]]:
            sandbox = sandboxes.get(connection, caller.project_id, sandbox_id)
            return [
                (commands.describe(connection, c), c.spec)
                for c in commands.running(connection, sandbox.id)
            ]

        return await self._db.read(read)
