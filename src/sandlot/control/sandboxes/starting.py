"""Starts new sandboxes on a node, for a create or a fork: all of them, or none."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from sqlalchemy import Connection

from sandlot.control import runtimes
from sandlot.control.context import Context
from sandlot.control.network.policies import Policies
from sandlot.control.output import snapshot_commands
from sandlot.control.output.recorder import Recorder
from sandlot.control.sandboxes.after_copy import AfterCopy
from sandlot.model.access.team import Caller
from sandlot.model.protocols.node import SandboxReport
from sandlot.model.templates.template import Template
from sandlot.store import events, sandboxes, usage
from sandlot.store.commands import CommandRecord
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.snapshots import SnapshotRecord

_Started = tuple[SandboxRecord, list[CommandRecord]]  # with the commands restored from a snapshot


class Starting:
    def __init__(
        self, context: Context, recorder: Recorder, policies: Policies, after_copy: AfterCopy
    ) -> None:
        self._context, self._recorder = context, recorder
        self._policies, self._after_copy = policies, after_copy

    async def start(
        self, caller: Caller, records: Sequence[SandboxRecord], origin: Template | SnapshotRecord
    ) -> list[SandboxRecord]:
        """The records must be stored as starting. A failure leaves them so, for the caller to undo."""
        starts = (self._start_on_node(record, origin) for record in records)
        reports = []
        for outcome in await asyncio.gather(*starts, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            reports.append(outcome)
        await self._after_copy.prepare(caller, records, origin)

        def write_one(
            connection: Connection, record: SandboxRecord, report: SandboxReport
        ) -> _Started:
            started = sandboxes.set_running(
                connection, record, record.ref, report.expires_at, report.saved_at
            )
            usage.begin(connection, started, caller.key_id, self._context.limits.prices)
            data = vars(record.spec) | runtimes.event_data(record, report) | record.options.facts()
            data.update(
                env=sorted(record.spec.env),  # the values may be secret
                version=record.template.version,
                parent_id=record.parent_id,
                name=record.name,
                autosave=record.autosaves,
            )
            events.append(connection, started, caller.key_id, "sandbox.created", **data)
            if isinstance(origin, Template):
                return started, []
            return started, snapshot_commands.restore(connection, origin, record.ref)

        def write_result(connection: Connection) -> list[_Started]:
            if parent := records[0].parent_id and sandboxes.find(connection, records[0].parent_id):
                ids = [record.id for record in records]
                events.append(connection, parent, caller.key_id, "sandbox.forked", children=ids)
            return [write_one(connection, *pair) for pair in zip(records, reports, strict=True)]

        scope = [*filter(None, [records[0].parent_id]), *(record.id for record in records)]
        started = await self._context.db.write(write_result, scope)
        for record, restored in started:
            await self._policies.apply(record)
            await self._recorder.attach(record, restored)
        return [record for record, _ in started]

    async def _start_on_node(
        self, record: SandboxRecord, origin: Template | SnapshotRecord
    ) -> SandboxReport:
        if isinstance(origin, Template):
            placement = record.placement(template=origin, checkpoint_id=record.saved_service)
        else:
            await snapshot_commands.copy_output(self._context, origin, record.ref)
            placement = record.placement(checkpoint_id=origin.id)
        return await self._context.node.lifecycle.start(record.ref, placement)
