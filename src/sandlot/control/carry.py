"""Takes running commands, with their output so far, into a snapshot and out of it again."""

from __future__ import annotations

import dataclasses
import time
from functools import partial

from sqlalchemy import Connection

from sandlot.control.context import Context, blob_folder
from sandlot.model.blobs import once
from sandlot.model.node import Ref
from sandlot.store import commands
from sandlot.store.commands import CommandRecord, Segment
from sandlot.store.snapshots import Carried, SnapshotRecord

_BLOB_BYTES = 2 << 20


def snapshot_folder(snapshot_id: str) -> str:
    return f"snapshots/{snapshot_id}"


def folder(ref: Ref) -> str:
    return f"{blob_folder(ref.sandbox_id)}/carried/{ref.generation}"


def _key(prefix: str, command: CommandRecord, end: int) -> str:
    return f"{prefix}/{command.id}-{end}"


async def into_snapshot(
    context: Context, snapshot_id: str, command: CommandRecord, stopped_at: float
) -> Carried:
    """`command` must have been read while its sandbox stood still. Init holds what follows."""
    ends, at, pending = [], 0, bytearray()
    while at < command.output_bytes:
        for segment in await context.db.read(
            partial(commands.segments_after, record=command, offset=at)
        ):
            if at < command.output_bytes:
                pending += await context.records(segment)
                at = segment.end_offset
            if pending and (len(pending) >= _BLOB_BYTES or at == command.output_bytes):
                key = _key(snapshot_folder(snapshot_id), command, at)
                await context.blobs.put(key, once(bytes(pending)))
                ends.append(at)
                pending.clear()
    return Carried(command, stopped_at, ends)


async def copy_output(context: Context, snapshot: SnapshotRecord, ref: Ref) -> None:
    for carried in snapshot.commands:
        for end in carried.ends:
            await context.blobs.copy(
                _key(snapshot_folder(snapshot.id), carried.command, end),
                _key(folder(ref), carried.command, end),
            )


def revive(connection: Connection, snapshot: SnapshotRecord, ref: Ref) -> list[CommandRecord]:
    """After `copy_output`."""
    revived = []
    for carried in snapshot.commands:
        command = dataclasses.replace(
            carried.command,
            sandbox_id=ref.sandbox_id,
            generation=ref.generation,
            paused_seconds=carried.command.paused_seconds + time.time() - carried.stopped_at,
        )
        commands.insert(connection, command)
        for start, end in zip([0, *carried.ends], carried.ends, strict=False):
            segment = Segment(start, end, None, _key(folder(ref), command, end))
            commands.add_segment(connection, command, segment)
        revived.append(command)
    return revived
