"""Recovers a sandbox whose kernel was lost: it becomes paused, at its newest saved state."""

from __future__ import annotations

import logging

from sqlalchemy import Connection

from sandlot.control.context import Context
from sandlot.control.limits.paused_retention import kept_until
from sandlot.control.output import outcome
from sandlot.control.output.recorder import Recorder
from sandlot.model import codec
from sandlot.model.commands.command import Status
from sandlot.model.errors import SandlotError, SnapshotDamaged, Unavailable
from sandlot.model.ids import new_id
from sandlot.model.protocols.node import RecoveredState, Termination
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import UNEXPECTED_ENDS, EndReason
from sandlot.store import events, sandboxes, usage
from sandlot.store.sandboxes import Pause, SandboxRecord

log = logging.getLogger(__name__)


async def recover(
    context: Context, recorder: Recorder, record: SandboxRecord, end: Termination
) -> bool:
    """Needs the lifecycle lock. False if the sandbox has no saved state, and so must end."""
    if end.reason not in UNEXPECTED_ENDS:
        return False
    node, checkpoint_id = context.node, new_id("pause")
    await node.lifecycle.end(record.ref, end.reason)
    try:
        state = await node.lifecycle.recover(
            record.ref, record.template, checkpoint_id, persistent=record.persistent
        )
    except SandlotError as error:
        await node.storage.delete_checkpoint(checkpoint_id)
        if not isinstance(error, SnapshotDamaged):  # such as a full disk; repair tries again
            log.warning("sandbox %s cannot be recovered yet: %s", record.id, error)
            raise Unavailable(error.message) from None
        await context.log_failure(record, SYSTEM, "sandbox.recovery_failed", error)
        return False
    if not state:
        return False
    await recorder.drain(record)
    await context.db.write(
        lambda c: _write_result(c, context, recorder, record, end, state), [record.id]
    )
    recorder.announce(record.id)
    await node.lifecycle.forget(record.ref)
    await node.storage.delete_checkpoint(record.ref.autosave_id)  # in case its node is gone
    return True


def _write_result(
    connection: Connection,
    context: Context,
    recorder: Recorder,
    record: SandboxRecord,
    end: Termination,
    state: RecoveredState,
) -> None:
    at, memory = state.saved_at if state.from_shutdown else end.at, state.checkpoint.has_memory
    if end.reason == EndReason.NODE_LOST:
        recorder.connections.close_open(connection, "the node was lost", record.id)
    if not state.from_shutdown:
        saved_at = codec.moment(state.saved_at)
        lost = "the sandbox lost its kernel"
        status, cause = outcome.of_sandbox_end(end.reason, record.resources, lost)
        message = f"{cause}; it is paused, with its files as of {saved_at:%Y-%m-%d %H:%M:%S} UTC"
        recorder.close_commands(connection, record, status, message, at)
        data = {"reason": end.reason, "saved_at": saved_at}
        events.append(connection, record, SYSTEM, "sandbox.recovered", **data)
    else:
        if not memory:
            why = "the machine shut down, and the sandbox was paused without its memory"
            recorder.close_commands(connection, record, Status.KILLED, why, at)
        events.append(
            connection, record, SYSTEM, "sandbox.paused", memory=memory, reason="shutdown"
        )
    usage.end(connection, record.id, at)
    pause = Pause(state.checkpoint, at, record.ttl_left(at), asked=False)
    until = kept_until(connection, record, at, context.limits.paused_retention)
    sandboxes.set_paused(connection, record, record.ref, pause, until, state.saved_at)
