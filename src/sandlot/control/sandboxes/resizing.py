"""Resizes a sandbox by pausing it, and resuming it with the new sizes."""

from __future__ import annotations

import dataclasses

from sqlalchemy import Connection

from sandlot.control import runtimes
from sandlot.control.context import Context, require_alive
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.limits import quotas
from sandlot.control.sandboxes.pausing import Pausing
from sandlot.control.sandboxes.resuming import Resuming
from sandlot.model.access.team import Caller
from sandlot.model.errors import InvalidRequest
from sandlot.model.sandboxes.sandbox import MIB, Resources, SandboxInfo
from sandlot.store import events, projects, sandboxes
from sandlot.store.sandboxes import SandboxRecord


class Resizing:
    def __init__(
        self, context: Context, lock: LifecycleLock, pausing: Pausing, resuming: Resuming
    ) -> None:
        self._context, self._lock, self._pausing, self._resuming = context, lock, pausing, resuming

    async def resize(self, caller: Caller, sandbox_id: str, wanted: Resources) -> SandboxInfo:
        """A paused sandbox stays paused, but runs for a moment to show that the new sizes work."""
        context, actor = self._context, caller.key_id
        async with self._lock.hold_for(caller, sandbox_id) as record:
            require_alive(record)
            if record.resources == wanted:
                return record.info()
            limits = await context.db.read(lambda c: projects.limits(c, caller.project_id))
            quotas.check_sizes(limits, wanted)
            await context.node.lifecycle.check_sizes(wanted)
            runtimes.check_gpus(context, record.runtime, wanted)
            saves_memory = runtimes.saves_memory(context, record.runtime, record.resources)
            memory = saves_memory and runtimes.resize_keeps_processes(context, record, wanted)
            was_paused = bool(record.pause)
            record = await self._resuming.resume_locked(record, actor)
            try:
                await self._check_fit(record, wanted, memory=memory)
                record = await self._pausing.pause_locked(record, actor, "resized", memory=memory)
                await self._lock.discard(record.ref)
                await self._resume_resized(record, actor, wanted)
            finally:
                now = await self._lock.undo_interrupted(sandbox_id)
                if now and not was_paused:
                    await self._resuming.resume_locked(now, actor)
                elif now and not now.pause:
                    await self._pausing.pause_locked(now, actor, "requested", memory=saves_memory)
        return (await context.sandbox(caller, sandbox_id)).info()

    async def _check_fit(self, record: SandboxRecord, wanted: Resources, *, memory: bool) -> None:
        used = await self._context.node.sandbox(record.ref).metrics()
        for name, size, in_use in (
            ("disk_mib", wanted.disk_mib, used.disk_used_bytes),
            ("memory_mib", wanted.memory_mib, used.memory_used_bytes if memory else 0),
        ):
            if in_use > size * MIB:
                raise InvalidRequest(
                    f"{name} is {size}, and the sandbox uses {-(-in_use // MIB)} MiB of that"
                )

    async def _resume_resized(self, paused: SandboxRecord, actor: str, wanted: Resources) -> None:
        """The new sizes are stored only with the resume that has shown that they work."""

        def store(connection: Connection, current: SandboxRecord) -> SandboxRecord:
            data = {"resources": wanted, "before": paused.resources}
            events.append(connection, current, actor, "sandbox.resized", **data)
            spec = dataclasses.replace(current.spec, resources=wanted)
            return sandboxes.update(connection, current, spec=spec)

        spec = dataclasses.replace(paused.spec, resources=wanted)
        await self._resuming.resume_locked(dataclasses.replace(paused, spec=spec), actor, store)
