"""Sends a running command its stdin, its terminal's size and signals."""

from __future__ import annotations

import collections
import contextlib

from sqlalchemy import Connection

from sandlot.control.context import Context
from sandlot.control.output import backpressure
from sandlot.control.sandboxes.resuming import Resuming
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_int
from sandlot.model.commands.command import Pty, Status
from sandlot.model.errors import Conflict, SandboxEnded
from sandlot.model.protocols.node import RunningSandbox
from sandlot.model.sandboxes.service import MAX_SIGNAL
from sandlot.store import commands, events, sandboxes
from sandlot.store.commands import CommandRecord


class CommandInput:
    def __init__(self, context: Context, resuming: Resuming) -> None:
        self._context, self._db, self._resuming = context, context.db, resuming
        # Sandbox, command and key, of the callers whose typing has been logged.
        self._typists: collections.deque[tuple[str, str, str]] = collections.deque(maxlen=1000)

    async def _wake(
        self, caller: Caller, sandbox_id: str, command_id: str
    ) -> tuple[RunningSandbox, CommandRecord]:
        running = self._context.node.sandbox((await self._resuming.wake(caller, sandbox_id)).ref)
        return running, await self._db.read(lambda c: commands.get(c, sandbox_id, command_id))

    async def _log(self, caller: Caller, command: CommandRecord, kind: str, **data: object) -> None:
        def write(connection: Connection) -> None:
            sandbox = sandboxes.get(connection, caller.project_id, command.sandbox_id)
            events.append(connection, sandbox, caller.key_id, kind, id=command.id, **data)

        await self._db.write(write, [command.sandbox_id], flush=False)

    async def write_stdin(
        self,
        caller: Caller,
        sandbox_id: str,
        command_id: str,
        data: bytes,
        *,
        offset: int | None,
        close: bool,
    ) -> None:
        if offset is not None:
            check_int("offset", offset, 0, 1 << 62)
        running, command = await self._wake(caller, sandbox_id, command_id)
        if command.status != Status.RUNNING:
            if data:
                raise Conflict(f"command {command_id} has ended, and takes no more input")
            return
        if data and not (command.spec.stdin or command.spec.pty):
            raise Conflict(f"command {command_id} takes no input", "start it with stdin=True")
        # The input may be a password, so it is never logged. A terminal logs each typist once.
        if not command.spec.pty:
            await self._log(caller, command, "command.input", size=len(data), close=close)
        elif (typist := (sandbox_id, command_id, caller.key_id)) not in self._typists:
            self._typists.append(typist)
            await self._log(caller, command, "command.typed_into")
        await running.write_stdin(command_id, data, offset=offset, close=close)

    async def resize(self, caller: Caller, sandbox_id: str, command_id: str, size: Pty) -> None:
        running, command = await self._wake(caller, sandbox_id, command_id)
        await self._log(caller, command, "command.resized", **vars(size))
        await running.resize_terminal(command_id, size)

    async def signal(
        self,
        caller: Caller,
        sandbox_id: str,
        command_id: str,
        signal: int,
        *,
        descendants: bool = True,
    ) -> None:
        """Does nothing in a sandbox that has ended."""
        check_int("signal", signal, 1, MAX_SIGNAL)
        command = await self._context.command(caller, sandbox_id, command_id)
        with contextlib.suppress(SandboxEnded):
            sandbox = await self._resuming.wake(caller, sandbox_id)
            data = {"id": command_id, "signal": signal}
            await self._db.write(
                lambda c: events.append(c, sandbox, caller.key_id, "command.signalled", **data),
                [sandbox.id],
            )
            await self._context.node.sandbox(sandbox.ref).signal(
                command_id, signal, descendants=descendants
            )
            backpressure.announce_signal(self._context.peers, command)
