"""Forks a sandbox, by way of a snapshot that is erased once the children run."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator

from sqlalchemy import Connection

from sandlot.control import runtimes
from sandlot.control.context import Context, require_alive, require_right_to_bind
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.limits import quotas
from sandlot.control.sandboxes import autosave
from sandlot.control.sandboxes.snapshots import Snapshots
from sandlot.control.sandboxes.start_command import Services
from sandlot.control.sandboxes.starting import Starting
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_int
from sandlot.model.outage import Outage
from sandlot.model.sandboxes.sandbox import SandboxInfo
from sandlot.model.sandboxes.snapshot import MAX_FORKS
from sandlot.store import idempotency, sandboxes
from sandlot.store.idempotency import IdempotentRequest
from sandlot.store.sandboxes import SandboxRecord


class Forking:
    def __init__(
        self,
        context: Context,
        lock: LifecycleLock,
        snapshots: Snapshots,
        starting: Starting,
        services: Services,
    ) -> None:
        self._services = services
        self._db, self._lock = context.db, lock
        self._context, self._snapshots, self._starting = context, snapshots, starting

    async def fork(
        self,
        caller: Caller,
        sandbox_id: str,
        count: int,
        idempotency_key: str | None = None,
        ttl: float | None = None,
        *,
        memory: bool = True,
    ) -> list[SandboxInfo]:
        """Without `ttl`, the children get the ttl that their parent was created with."""
        check_int("count", count, 1, MAX_FORKS)
        request = "fork", sandbox_id, count, *([] if memory else ["disk"])
        attempt = IdempotentRequest.of(caller.project_id, idempotency_key, *request)
        async with contextlib.AsyncExitStack() as stack:
            async with self._lock.hold_for(caller, sandbox_id) as parent:
                if earlier := await self._earlier_children(attempt):
                    return earlier
                require_alive(parent)
                require_right_to_bind(caller, parent.options)
                reserve = self._reserve_children(caller, parent, count, attempt, ttl)
                children = await stack.enter_async_context(reserve)
                draft = self._snapshots.draft(caller, parent, None, memory=memory)
                snapshot = await stack.enter_async_context(draft)
            started = await self._starting.start(caller, children, snapshot)
            with contextlib.suppress(Outage):  # the children run, and repair erases the snapshot
                await self._snapshots.erase(snapshot)
            if not memory or (snapshot.checkpoint and not snapshot.has_memory):
                await asyncio.gather(*map(self._services.after_boot, started))
            return [child.info() for child in started]

    async def _earlier_children(self, attempt: IdempotentRequest | None) -> list[SandboxInfo]:
        ids = await self._db.read(lambda c: idempotency.find(c, attempt))
        found = []
        for child_id in ids.split() if ids else ():
            async with self._lock.hold(child_id) as child:
                found += [child.info()] if child else []
        return found

    @contextlib.asynccontextmanager
    async def _reserve_children(
        self,
        caller: Caller,
        parent: SandboxRecord,
        count: int,
        attempt: IdempotentRequest | None,
        ttl: float | None,
    ) -> AsyncIterator[list[SandboxRecord]]:
        """Stores the children as starting and locks them. Deletes them if the block fails."""
        spec = dataclasses.replace(parent.spec, snapshot=None, ttl=ttl or parent.spec.ttl)
        if isinstance(groups := spec.network.peers, dict):  # aliases stay with it, as its name does
            network = dataclasses.replace(spec.network, peers={group: [] for group in groups})
            spec = dataclasses.replace(spec, network=network)
        if parent.name and parent.autosaves:  # the children have no name that would imply it
            spec = autosave.explicit(spec)
        children = [
            SandboxRecord.new(parent.project_id, spec, parent.template, parent.options, parent.id)
            for _ in range(count)
        ]

        def write_intent(connection: Connection) -> None:
            limits = quotas.admit(connection, caller.project_id, caller.key_id, count)
            runtimes.check_allowed(self._context, connection, caller, limits, parent.runtime)
            quotas.check_sizes(limits, parent.resources)
            quotas.check_ttl(limits, spec.ttl)
            for child in children:
                sandboxes.insert(connection, child)
            ids = " ".join(child.id for child in children)
            idempotency.remember(connection, attempt, children[0].id, ids)

        with contextlib.ExitStack() as held:
            for child in children:
                held.enter_context(self._lock.hold_new(child.id))
            scope = [*(child.id for child in children), *idempotency.scope(attempt)]
            await self._db.write(write_intent, scope, flush=False)
            try:
                yield children
            except Exception:
                for child in children:
                    await self._lock.undo_interrupted(child.id)
                raise
