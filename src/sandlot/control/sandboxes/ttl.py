"""Moves a sandbox's expiry: extending its ttl, setting it, and tethering it to a connection."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

from sqlalchemy import Connection

from sandlot.control.context import Context, require_running, running_sandbox
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.limits import quotas
from sandlot.control.sandboxes import autosave
from sandlot.control.sandboxes.resuming import Resuming
from sandlot.model import codec
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_seconds
from sandlot.model.errors import SandboxEnded, SandboxPaused
from sandlot.model.outage import Outage
from sandlot.model.sandboxes.sandbox import SandboxInfo, State
from sandlot.store import events, projects, sandboxes
from sandlot.store.sandboxes import SandboxRecord

_SHORTEST_TTL = 0.001
_TETHER_INTERVAL, _TETHER_TTL = 5.0, 30.0


def _later(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else max(one, other)


class Ttl:
    def __init__(self, context: Context, lock: LifecycleLock, resuming: Resuming) -> None:
        self._db, self._node, self._lock, self._resuming = context.db, context.node, lock, resuming

    async def extend(self, caller: Caller, sandbox_id: str, ttl: float | None) -> SandboxInfo:
        """Counts from now and never shortens. None removes the expiry."""
        check_seconds("ttl", ttl)
        record = await self._change(caller, sandbox_id, ttl)
        if ttl is None:
            await autosave.ensure_started(self._node, record)
        return record.info()

    async def set(self, caller: Caller, sandbox_id: str, ttl: float) -> None:
        """Counts from now, and may shorten."""
        check_seconds("ttl", ttl, zero=True)
        await self._change(caller, sandbox_id, max(ttl, _SHORTEST_TTL), may_shorten=True)

    async def tether(self, caller: Caller, sandbox_id: str) -> AsyncGenerator[None]:
        """Keeps the sandbox from expiring for as long as the caller reads the generator."""
        renew = partial(self._change, caller, sandbox_id, _TETHER_TTL, logged=False)

        async def renewals() -> AsyncGenerator[None]:
            with contextlib.suppress(SandboxEnded):
                while True:
                    yield
                    await asyncio.sleep(_TETHER_INTERVAL)
                    with contextlib.suppress(Outage):
                        await renew()

        await renew()
        with contextlib.suppress(SandboxPaused):
            await self._resuming.wake(caller, sandbox_id)
        return renewals()

    async def _change(
        self,
        caller: Caller,
        sandbox_id: str,
        ttl: float | None,
        *,
        logged: bool = True,
        may_shorten: bool = False,
    ) -> SandboxRecord:
        def write(connection: Connection) -> SandboxRecord:
            record = sandboxes.get(connection, caller.project_id, sandbox_id)
            if logged:
                quotas.check_ttl(projects.limits(connection, caller.project_id), ttl)
            changes: dict[str, Any] = {}
            data: dict[str, Any] = {}
            if record.state == State.PAUSED and record.pause:
                left = data["ttl"] = ttl if may_shorten else _later(record.pause.ttl_left, ttl)
                changes["pause"] = dataclasses.replace(record.pause, ttl_left=left)
            else:
                require_running(record)
                until = ttl and time.time() + ttl
                until = until if may_shorten else _later(record.expires_at, until)
                changes["expires_at"], data["expires_at"] = until, codec.moment_if_any(until)
            if ttl is None and record.spec.autosave is None and not record.persistent:
                changes["spec"] = autosave.explicit(record.spec)
            changed = sandboxes.update(connection, record, **changes)
            if changed != record and logged:
                events.append(connection, record, caller.key_id, "sandbox.extended", **data)
            return changed

        def write_if_running(connection: Connection) -> SandboxRecord:
            running_sandbox(connection, caller, sandbox_id)
            return write(connection)

        try:
            # Without the lock, which a long snapshot could hold until the sandbox has expired.
            record = await self._db.write(write_if_running, [sandbox_id], flush=logged)
        except SandboxPaused:
            async with self._lock.hold_for(caller, sandbox_id):
                record = await self._db.write(write, [sandbox_id], flush=logged)
        if not record.pause:
            await self.send_to_node(record)
        return record

    async def send_to_node(self, record: SandboxRecord) -> None:
        """An old expiry may overtake a new one on its way, so each sender reads the record again."""
        find = partial(sandboxes.find, sandbox_id=record.id)
        while True:
            await self._node.sandbox(record.ref).set_expiry(record.expires_at)
            try:
                now = await self._db.read(find)
            except Outage:
                return
            if not now or now.ref != record.ref or now.pause or now.expires_at == record.expires_at:
                return
            record = now
