"""Runs the loop that compares the database with the nodes' reports, and repairs each difference."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from sqlalchemy import Connection

from sandlot.control.context import Context
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.limits import paused_retention
from sandlot.control.network.policies import Policies
from sandlot.control.output.recorder import Recorder
from sandlot.control.sandboxes import recovery
from sandlot.control.sandboxes.auto_pause import AutoPause
from sandlot.control.sandboxes.killing import Killing
from sandlot.control.sandboxes.snapshots import Snapshots
from sandlot.control.sandboxes.ttl import Ttl
from sandlot.model.errors import SandboxEnded, Unavailable
from sandlot.model.outage import Outage
from sandlot.model.protocols.node import RunState, SandboxRef, SandboxReport, Termination
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import EndReason, State
from sandlot.model.tasks import together
from sandlot.store import events, sandboxes, snapshots, templates, usage
from sandlot.store.sandboxes import SandboxRecord

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 5.0
_DELETED_PER_ROUND, _STORED_AT_ONCE = 200, 50
_SEEN = ["seen running"]  # a scope, or two servers would lock the same rows in different orders
_UNWANTED_SECONDS = 3600  # longer than any save takes

_Autosave = tuple[SandboxRecord, float | None, str | None]  # a newer save's time, and a new error


class Repair:
    def __init__(
        self,
        context: Context,
        recorder: Recorder,
        lock: LifecycleLock,
        policies: Policies,
        killing: Killing,
        ttl: Ttl,
        auto_pause: AutoPause,
        snapshots: Snapshots,
        sweeps: Sequence[Callable[[], Awaitable[None]]],
    ) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._recorder, self._lock, self._policies, self._killing = (
            recorder,
            lock,
            policies,
            killing,
        )
        self._ttl, self._auto_pause, self._snapshots, self._sweeps = (
            ttl,
            auto_pause,
            snapshots,
            sweeps,
        )
        self._autosave_failing: set[SandboxRef] = set()  # each has had its event
        # Stored as running, on no node, and not yet repaired.
        self._missing: set[SandboxRef] = set()

    async def _unwanted_checkpoints(self) -> set[str]:
        def wanted(connection: Connection) -> set[str]:
            warm = {record.saved.id for record in templates.versions(connection) if record.saved}
            return sandboxes.checkpoint_ids(connection) | snapshots.all_ids(connection) | warm

        return set(await self._node.storage.checkpoint_ids()) - await self._db.read(wanted)

    async def take_over(self) -> None:
        """Runs before the first request, when a checkpoint that nothing refers to is surely garbage."""
        if self._context.peers.alone:
            for checkpoint_id in await self._unwanted_checkpoints():
                await self._node.storage.delete_checkpoint(checkpoint_id)
        await self._snapshots.erase_abandoned()
        limit = self._context.limits.paused_retention
        await self._db.write(lambda c: paused_retention.apply(c, limit))

    async def sweep_checkpoints_forever(self) -> None:
        """With several servers, deletes a checkpoint that is unreferenced in two rounds in a row."""
        unwanted: set[str] = set()
        while True:
            with contextlib.suppress(Unavailable):
                before, unwanted = unwanted, await self._unwanted_checkpoints()
                for checkpoint_id in before & unwanted:
                    await self._node.storage.delete_checkpoint(checkpoint_id)
            await asyncio.sleep(_UNWANTED_SECONDS)

    async def forever(self) -> None:
        while True:
            resync = self._context.peers.next_resync()
            try:
                with contextlib.suppress(TimeoutError):
                    either = together(
                        self._node.lifecycle.wait_for_change(), resync.wait(), until_first=True
                    )
                    await asyncio.wait_for(either, _INTERVAL_SECONDS)
                await self.once()
            except Outage:
                pass
            except Exception:
                log.exception("a round of repair failed")

    async def once(self) -> None:
        began, survey = time.time(), await self._node.lifecycle.survey()
        reports = {report.ref: report for report in survey.reports}
        records, suspects = await self._db.read(lambda c: self._compare(c, reports))
        if (present := survey.present) is not None:
            self._missing = await self._db.read(lambda c: sandboxes.running_except(c, present))
        self._missing &= await self._repair_all([*suspects, *self._missing])
        if seen := [ref.sandbox_id for ref in records.keys() & reports.keys()]:
            await self._db.write(lambda c: usage.mark_running(c, began, seen), _SEEN, flush=False)
        await self._store_autosaves(
            [(r, reports[r.ref]) for r in records.values() if r.ref in reports]
        )
        await self._recorder.attach_abandoned()
        for sweep in self._snapshots.erase_abandoned, *self._sweeps:
            with contextlib.suppress(Outage):  # an outage of S3 must not hold up the other sweeps
                await sweep()

    def _compare(
        self,
        connection: Connection,
        reports: Mapping[SandboxRef, SandboxReport],
    ) -> tuple[dict[SandboxRef, SandboxRecord], list[SandboxRef]]:
        """Returns the records that it has read, and the sandboxes that may need repair."""
        found = sandboxes.changing_or_among(connection, [ref.sandbox_id for ref in reports])
        records = {record.ref: record for record in found}
        suspects = [
            ref
            for ref in records.keys() | reports
            if not _agree(records.get(ref), reports.get(ref))
        ]
        suspects += sandboxes.past_retention(connection, time.time(), _DELETED_PER_ROUND)
        paused = [ref for ref, report in reports.items() if report.run_state == RunState.PAUSED]
        if paused and not self._context.peers.alone:  # a node that was cut off may have old copies
            suspects += set(paused) - sandboxes.paused(connection, paused)
        return records, suspects

    async def _repair_all(self, suspects: Sequence[SandboxRef]) -> set[SandboxRef]:
        """Returns those that were busy or out of reach.

        A request in flight can make a record and a report disagree, so each is rechecked under its lock.
        """
        busy, left = await self._lock.locked_ids() if suspects else set(), set()
        for ref in dict.fromkeys(suspects):
            if ref.sandbox_id in busy or not (held := await self._lock.try_lock(ref.sandbox_id)):
                left.add(ref)
                continue
            try:
                with held:
                    await self._repair(ref, await self._lock.undo_interrupted(ref.sandbox_id))
            except Unavailable as error:  # one unreachable node must not hold up the rest
                log.debug("sandbox %s will be looked at again: %s", ref.sandbox_id, error)
                left.add(ref)
        return left

    async def _store_autosaves(self, pairs: Sequence[tuple[SandboxRecord, SandboxReport]]) -> None:
        def write(connection: Connection, changes: Sequence[_Autosave]) -> None:
            for record, saved_at, error in changes:
                if saved_at:
                    sandboxes.set_saved_at(connection, record.ref, saved_at)
                if error:
                    events.append(
                        connection, record, SYSTEM, "sandbox.autosave_failed", error=error
                    )

        changes: list[_Autosave] = []
        for record, report in pairs:
            is_newer = record.persistent and report.saved_at != record.saved_at
            saved_at = report.saved_at if is_newer else None
            error = None if record.ref in self._autosave_failing else report.save_error
            changes += [(record, saved_at, error)] if saved_at or error else []
        for start in range(0, len(changes), _STORED_AT_ONCE):
            part = changes[start : start + _STORED_AT_ONCE]
            scope = [record.id for record, *_ in part]
            await self._db.write(partial(write, changes=part), scope, flush=False)
        self._autosave_failing = {record.ref for record, report in pairs if report.save_error}

    async def _repair(self, ref: SandboxRef, record: SandboxRecord | None) -> None:
        report = await self._node.lifecycle.report(ref)
        if not record or record.state == State.ENDED or record.ref != ref:
            await self._lock.discard(ref)
        elif record.state == State.ENDING:
            await self._killing.end_locked(record, None)
        elif record.state == State.PAUSED:
            if report and report.run_state != RunState.PAUSED:
                await self._lock.discard(ref)
            if record.kept_until and record.kept_until <= time.time():
                await self._killing.end_locked(record, Termination(EndReason.EXPIRED, time.time()))
        elif not report:
            seen = await self._db.read(lambda c: usage.last_seen(c, record.id))
            seen = max(seen or 0, await self._node.lifecycle.last_heard(ref) or 0)
            reason = EndReason.CRASHED if self._context.peers.alone else EndReason.NODE_LOST
            await self._recover_or_finish(record, Termination(reason, seen or time.time()))
        elif report.ending:
            await self._recover_or_finish(record, report.ending)
        else:
            await self._repair_running(record, report)

    async def _repair_running(self, record: SandboxRecord, report: SandboxReport) -> None:
        if report.needs_policy:
            await self._policies.apply(record)
        if report.expires_at != record.expires_at:
            with contextlib.suppress(SandboxEnded):
                await self._ttl.send_to_node(record)
        elif record.autosaves and not report.autosave:
            with contextlib.suppress(SandboxEnded):
                await self._node.sandbox(record.ref).start_autosave()
        elif report.due:
            self._auto_pause.schedule(record.id)
        elif report.run_state != RunState.RUNNING:
            await self._node.lifecycle.unsuspend(record.ref)

    async def _recover_or_finish(self, record: SandboxRecord, ending: Termination) -> None:
        if not await recovery.recover(self._context, self._recorder, record, ending):
            await self._killing.end_locked(record, ending)


def _agree(record: SandboxRecord | None, report: SandboxReport | None) -> bool:
    if not record:
        return not report or report.run_state == RunState.PAUSED
    return record.state == State.RUNNING and report == SandboxReport(
        record.ref, record.expires_at, autosave=record.autosaves
    )
