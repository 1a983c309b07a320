"""Deletes the records of ended sandboxes, and old events: after their retention, or on request."""

from __future__ import annotations

import time
from functools import partial

from sqlalchemy import Connection

from sandlot.control import blob_keys
from sandlot.control.context import Context, log_event
from sandlot.model.access.team import Caller
from sandlot.model.errors import Conflict
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import State
from sandlot.store import events, keys, projects, sandboxes, webhooks

_PER_ROUND = 200


class Retention:
    def __init__(self, context: Context) -> None:
        self._context, self._db = context, context.db

    async def erase(self, caller: Caller, sandbox_id: str, *, scrub: bool = True) -> None:
        if (await self._context.sandbox(caller, sandbox_id)).state != State.ENDED:
            raise Conflict(f"sandbox {sandbox_id} has not ended", f"sandlot kill {sandbox_id}")
        await self._erase(caller, sandbox_id)
        if scrub:
            await self._db.scrub()

    async def _erase(self, caller: Caller, sandbox_id: str) -> None:
        def delete(connection: Connection) -> None:
            if last := events.last_of(connection, sandbox_id):
                # First, so that the number of a deleted event is never used again.
                data = {"id": sandbox_id, "events": last[0], "last_hash": last[1]}
                log_event(connection, caller, "sandbox.erased", **data)
            keys.delete_for_sandbox(connection, sandbox_id)
            sandboxes.delete(connection, sandbox_id, State.ENDED)

        # The blobs go first: a retry finds a leftover row, but would not find a leftover blob.
        await self._context.blobs.delete_below(blob_keys.sandbox_folder(sandbox_id))
        await self._db.write(delete, [sandbox_id, webhooks.SCOPE], flush=False)

    async def sweep(self) -> None:
        def due(connection: Connection) -> list[tuple[str, float, list[str], bool]]:
            found = []
            for name, limits in projects.all_limits(connection).items():
                before = time.time() - self._context.limits.retention_of(limits)
                ended = sandboxes.ended_before(connection, name, before, _PER_ROUND)
                found.append((name, before, ended, events.has_stale(connection, name, before)))
            return found

        erased = False
        for name, before, ended, has_stale in await self._db.read(due):
            for sandbox_id in ended:
                await self._erase(Caller(name, SYSTEM), sandbox_id)
            if has_stale:
                await self._db.write(
                    partial(events.delete_stale, project_id=name, before=before),
                    [webhooks.SCOPE],
                    flush=False,
                )
            erased |= bool(ended) or has_stale
        if erased:
            await self._db.scrub()
