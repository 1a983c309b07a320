"""The one loop that compares the database with the machine, and repairs the difference."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from functools import partial

from sandlot.control.commands import Commands
from sandlot.control.context import Context, blob_folder
from sandlot.control.sandboxes import Sandboxes
from sandlot.model.errors import SandboxEnded
from sandlot.model.node import Ending, Holding
from sandlot.model.sandbox import EndReason, State
from sandlot.store import sandboxes
from sandlot.store.sandboxes import SandboxRecord

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 5.0
_DELETED_PER_ROUND = 200


class Repair:
    def __init__(self, context: Context, lifecycle: Sandboxes, commands: Commands) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._lifecycle, self._commands = lifecycle, commands

    async def forever(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._node.wait_for_ending(), _INTERVAL_SECONDS)
            try:
                await self.once()
            except Exception:
                log.exception("a round of repair failed")

    async def once(self) -> None:
        # In this order, a sandbox that the database calls running has had time to reach the node.
        records = await self._db.read(sandboxes.unfinished)
        holdings = {holding.ref: holding for holding in await self._node.holdings()}
        for record in records:
            holding = holdings.pop(record.ref, None)
            if record.id not in self._lifecycle.in_flight:
                await self._mend(record, holding)
        for holding in holdings.values():
            await self._drop_if_unwanted(holding)
        await self._commands.take_up_unrecorded()
        await self._delete_expired_records()

    async def _mend(self, record: SandboxRecord, holding: Holding | None) -> None:
        if record.state == State.STARTING:
            await self._lifecycle.abandon(record)
        elif record.state == State.ENDING:
            await self._lifecycle.finish(record, None)
        elif not holding:
            await self._lifecycle.finish(record, Ending(EndReason.CRASHED, time.time()))
        elif holding.ending:
            await self._lifecycle.finish(record, holding.ending)
        elif holding.expires_at != record.expires_at:
            current = await self._db.read(lambda c: sandboxes.find(c, record.id)) or record
            with contextlib.suppress(SandboxEnded):
                await self._node.set_expiry(record.ref, current.expires_at)

    async def _drop_if_unwanted(self, holding: Holding) -> None:
        record = await self._db.read(lambda c: sandboxes.find(c, holding.ref.sandbox_id))
        if not record or record.state == State.ENDED or record.ref != holding.ref:
            await self._node.end(holding.ref, EndReason.KILLED)
            await self._node.forget(holding.ref)

    async def _delete_expired_records(self) -> None:
        before = time.time() - self._context.quotas.retention
        for sandbox_id in await self._db.read(
            lambda c: sandboxes.ended_before(c, before, _DELETED_PER_ROUND)
        ):
            # The blobs go first: a record that is left over leads back here, and a blob does not.
            await self._context.blobs.delete_below(blob_folder(sandbox_id))
            await self._db.write(
                partial(sandboxes.delete, sandbox_id=sandbox_id, state=State.ENDED), flush=False
            )
