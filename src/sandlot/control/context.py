"""Holds what every part of control needs: the database, the blobs, the node and the limits."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection

from sandlot.control.access.vault import Vault
from sandlot.model.access.team import Caller, Limits, Scope
from sandlot.model.agent import Budget
from sandlot.model.checks import MAX_PATH_BYTES, check_text
from sandlot.model.errors import Conflict, Forbidden, SandlotError, Unavailable
from sandlot.model.protocols.blobs import Blobs
from sandlot.model.protocols.node import Node
from sandlot.model.records.usage import Prices
from sandlot.model.sandboxes.options import Options
from sandlot.model.sandboxes.sandbox import State, ended_error, paused_error
from sandlot.model.status import RuntimeStatus
from sandlot.store import commands, events, sandboxes
from sandlot.store.commands import CommandRecord
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.sql.database import Database
from sandlot.store.sql.peers import Peers


@dataclass(frozen=True)
class ServerLimits:
    output_bytes: int  # per command
    artifact_bytes: int  # per command
    retention: float
    paused_retention: float | None
    connections: int  # recorded per sandbox, of the allowed and of the refused
    prices: Prices
    agent_turn: Budget

    def retention_of(self, project: Limits) -> float:
        return min(project.retention or self.retention, self.retention)


@dataclass(frozen=True)
class Context:
    db: Database
    blobs: Blobs
    node: Node
    limits: ServerLimits
    vault: Vault
    runtimes: Mapping[str, RuntimeStatus]
    default_runtime: str

    @property
    def peers(self) -> Peers:
        return self.db.peers

    async def sandbox(self, caller: Caller, sandbox_id: str) -> SandboxRecord:
        return await self.db.read(lambda c: sandboxes.get(c, caller.project_id, sandbox_id))

    async def running_sandbox(self, caller: Caller, sandbox_id: str) -> SandboxRecord:
        return await self.db.read(lambda c: running_sandbox(c, caller, sandbox_id))

    async def command(self, caller: Caller, sandbox_id: str, command_id: str) -> CommandRecord:
        def read(connection: Connection) -> CommandRecord:
            sandbox = sandboxes.get(connection, caller.project_id, sandbox_id)
            return commands.get(connection, sandbox.id, command_id)

        return await self.db.read(read)

    async def log_event(self, caller: Caller, kind: str, /, **data: object) -> None:
        """Appends an event about the project as a whole."""
        await self.db.write(lambda c: log_event(c, caller, kind, **data), [])

    async def log_failure(
        self, sandbox: SandboxRecord, actor: str, kind: str, error: Exception
    ) -> None:
        if isinstance(error, SandlotError):
            with contextlib.suppress(Unavailable):  # a full disk may be the cause of both
                await self.db.write(
                    lambda c: events.append(c, sandbox, actor, kind, error=error.message),
                    [sandbox.id],
                )


def log_event(connection: Connection, caller: Caller, kind: str, /, **data: object) -> None:
    """As `Context.log_event`, within a transaction."""
    events.append_to_project(connection, caller.project_id, caller.key_id, kind, **data)


def require_right_to_bind(caller: Caller, options: Options) -> None:
    if options.binds and Scope.OPERATOR not in caller.scopes:
        raise Forbidden("only an operator's key may mount the host's files", "use a volume")


def require_alive(sandbox: SandboxRecord) -> None:
    if sandbox.state in (State.ENDING, State.ENDED):
        raise ended_error(sandbox.id, sandbox.end_reason)


def require_running(sandbox: SandboxRecord) -> None:
    require_alive(sandbox)
    if sandbox.state == State.STARTING:
        raise Conflict(f"sandbox {sandbox.id} is still starting")
    if sandbox.state != State.RUNNING:
        raise paused_error(sandbox.id)


def running_sandbox(connection: Connection, caller: Caller, sandbox_id: str) -> SandboxRecord:
    require_running(sandbox := sandboxes.get(connection, caller.project_id, sandbox_id))
    return sandbox


def guest_path(folder: str, path: str) -> str:
    """Joins the two. `..` is left for the sandbox to resolve, since only it knows its links."""
    check_text("path", path, MAX_PATH_BYTES)
    return "/" + "/".join(
        part for part in posixpath.join(folder, path).split("/") if part not in ("", ".")
    )
