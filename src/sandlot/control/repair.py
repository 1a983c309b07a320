"""The one loop that compares the database with the machine, and repairs the difference."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from sandlot.control.context import Context
from sandlot.control.pausing import Pausing
from sandlot.control.recorder import Recorder
from sandlot.control.sandboxes import Sandboxes
from sandlot.control.snapshots import Snapshots
from sandlot.control.turns import Turns
from sandlot.model.errors import SandboxEnded
from sandlot.model.node import Ending, Holding, Motion, Ref
from sandlot.model.sandbox import EndReason, State
from sandlot.store import sandboxes, snapshots, templates, usage
from sandlot.store.sandboxes import SandboxRecord

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 5.0
_DELETED_PER_ROUND = 200


class Repair:
    def __init__(
        self,
        context: Context,
        recorder: Recorder,
        turns: Turns,
        lifecycle: Sandboxes,
        pausing: Pausing,
        snapshots: Snapshots,
        sweeps: Sequence[Callable[[], Awaitable[None]]],
    ) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._recorder, self._turns, self._lifecycle = recorder, turns, lifecycle
        self._pausing, self._snapshots, self._sweeps = pausing, snapshots, sweeps

    async def take_over(self) -> None:
        """Before the first request, when a checkpoint that nothing refers to is surely dead."""
        wanted = await self._db.read(lambda c: sandboxes.checkpoint_ids(c) | snapshots.all_ids(c))
        wanted |= {
            record.saved.id for record in await self._db.read(templates.versions) if record.saved
        }
        for checkpoint_id in set(await self._node.checkpoint_ids()) - wanted:
            await self._node.delete_checkpoint(checkpoint_id)
        await self._snapshots.erase_leftovers()

    async def forever(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._node.wait_for_news(), _INTERVAL_SECONDS)
            try:
                await self.once()
            except Exception:
                log.exception("a round of repair failed")

    async def once(self) -> None:
        # These two may disagree only because a request is at work, so each suspect is looked at again.
        began = time.time()
        records = {record.ref: record for record in await self._db.read(sandboxes.awake)}
        holdings = {holding.ref: holding for holding in await self._node.holdings()}
        suspects = [
            ref for ref in records | holdings if not _agree(records.get(ref), holdings.get(ref))
        ]
        suspects += await self._db.read(
            lambda c: sandboxes.kept_past(c, time.time(), _DELETED_PER_ROUND)
        )
        for ref in suspects:
            if ref.sandbox_id not in self._turns.in_flight:
                async with self._turns.take(ref.sandbox_id) as record:
                    await self._mend(ref, record)
        if records:
            await self._db.write(lambda c: usage.note_running(c, began), flush=False)
        await self._recorder.take_up_unrecorded()
        await self._snapshots.erase_leftovers()
        for sweep in self._sweeps:
            await sweep()

    async def _mend(self, ref: Ref, record: SandboxRecord | None) -> None:
        holding = await self._node.holding(ref)
        if not record or record.state == State.ENDED or record.ref != ref:
            await self._turns.drop(ref)
        elif record.state == State.ENDING:
            await self._lifecycle.finish(record, None)
        elif record.state == State.PAUSED:
            if holding and holding.motion != Motion.PARKED:
                await self._turns.drop(ref)
            if record.kept_until and record.kept_until <= time.time():
                await self._lifecycle.finish(record, Ending(EndReason.EXPIRED, time.time()))
        elif not holding:
            seen = await self._db.read(lambda c: usage.last_seen(c, record.id))
            await self._lifecycle.finish(record, Ending(EndReason.CRASHED, seen or time.time()))
        elif holding.ending:
            await self._lifecycle.finish(record, holding.ending)
        elif holding.expires_at != record.expires_at:
            with contextlib.suppress(SandboxEnded):
                await self._node.set_expiry(ref, record.expires_at)
        elif holding.due:
            self._pausing.pause_when_due(record.id)
        elif holding.motion != Motion.MOVING:
            await self._node.proceed(ref)


def _agree(record: SandboxRecord | None, holding: Holding | None) -> bool:
    if not record:
        return not holding or holding.motion == Motion.PARKED
    return record.state == State.RUNNING and holding == Holding(record.ref, record.expires_at)
