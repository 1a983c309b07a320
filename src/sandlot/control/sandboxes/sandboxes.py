"""Looks up, lists and renames sandboxes, and waits for their ports."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import time

from sqlalchemy import Connection

from sandlot.control.context import Context, require_alive
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.sandboxes import autosave
from sandlot.control.sandboxes.resuming import Resuming
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_int, check_seconds
from sandlot.model.errors import TimedOut, Unavailable
from sandlot.model.paging import Page
from sandlot.model.sandboxes.options import Options
from sandlot.model.sandboxes.sandbox import (
    SandboxInfo,
    SandboxQuery,
    SandboxUpdate,
    State,
    is_sandbox_id,
)
from sandlot.store import events, sandboxes
from sandlot.store.sandboxes import SandboxRecord

_PORT_POLL_SECONDS = 0.02
_REPORT_TIMEOUT = 1.0


@dataclasses.dataclass(frozen=True)
class SandboxView:
    """A sandbox's info, and what E2B's door needs besides. `user` and `workdir` are its template's."""

    info: SandboxInfo
    options: Options
    user: str
    workdir: str
    paused_with_memory: bool

    @staticmethod
    def of(record: SandboxRecord) -> SandboxView:
        template, memory = (
            record.template,
            bool(record.pause and record.pause.checkpoint.has_memory),
        )
        return SandboxView(record.info(), record.options, template.user, template.workdir, memory)


class Sandboxes:
    def __init__(self, context: Context, lock: LifecycleLock, resuming: Resuming) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._lock, self._resuming = lock, resuming

    async def get(self, caller: Caller, sandbox_id: str) -> SandboxInfo:
        record = await self._context.sandbox(caller, sandbox_id)
        if record.persistent and record.state == State.RUNNING:
            with contextlib.suppress(Unavailable, TimeoutError):  # the stored `saved_at` will do
                async with asyncio.timeout(_REPORT_TIMEOUT):
                    report = await self._node.lifecycle.report(record.ref)
                if report and report.saved_at:
                    record = dataclasses.replace(record, saved_at=report.saved_at)
        return record.info()

    async def id_of(self, caller: Caller, id_or_name: str) -> str:
        """An unknown name is returned unchanged, so that the next lookup raises NotFound."""
        if is_sandbox_id(id_or_name) or not id_or_name.isascii() or not id_or_name.isprintable():
            return id_or_name
        found = await self._db.read(lambda c: sandboxes.named(c, caller.project_id, id_or_name))
        return found or id_or_name

    async def view(self, caller: Caller, sandbox_id: str, *, wake: bool = False) -> SandboxView:
        find = self._resuming.wake if wake else self._context.sandbox
        return SandboxView.of(await find(caller, sandbox_id))

    async def page(
        self, caller: Caller, query: SandboxQuery, cursor: str | None, limit: int
    ) -> Page[SandboxView]:
        return await self._db.read(
            lambda c: sandboxes.page(c, caller.project_id, query, cursor, limit).map(SandboxView.of)
        )

    async def update(self, caller: Caller, sandbox_id: str, change: SandboxUpdate) -> SandboxInfo:
        def write(connection: Connection) -> SandboxRecord:
            record = sandboxes.get(connection, caller.project_id, sandbox_id)
            require_alive(record)
            if change.name is not None:
                sandboxes.check_name_is_free(connection, record, change.name)
                # Losing its name must not make a workspace one that a crash ends.
                spec = autosave.explicit(record.spec) if record.autosaves else record.spec
                record = sandboxes.update(connection, record, spec=spec, name=change.name or None)
            if change.metadata is not None:
                record = sandboxes.set_metadata(connection, record, change.metadata)
            data = {name: value for name, value in vars(change).items() if value is not None}
            events.append(connection, record, caller.key_id, "sandbox.updated", **data)
            return record

        async with self._lock.hold_for(caller, sandbox_id):
            record = await self._db.write(write, [sandbox_id])
            await autosave.ensure_started(self._node, record)
        return record.info()

    async def wait_for_port(
        self, caller: Caller, sandbox_id: str, port: int, timeout: float
    ) -> None:
        check_int("port", port, 1, 65535)
        check_seconds("timeout", timeout, zero=True)
        running = self._node.sandbox((await self._resuming.wake(caller, sandbox_id)).ref)
        deadline = time.monotonic() + timeout
        while not await running.port_is_open(port):
            if time.monotonic() >= deadline:
                raise TimedOut(
                    f"nothing listened on port {port} of sandbox {sandbox_id} within {timeout:g} s"
                )
            await asyncio.sleep(_PORT_POLL_SECONDS)
