"""Commands and the index of their output."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from sandlot.model import codec
from sandlot.model.command import CommandInfo, CommandSpec, Status
from sandlot.model.errors import NotFound
from sandlot.model.files import CollectError
from sandlot.model.node import Ref
from sandlot.model.paging import Page
from sandlot.store import artifacts, database
from sandlot.store.schema import commands, output

_THIS_ONE = (
    commands.c.sandbox_id == bindparam("of_sandbox"),
    commands.c.generation == bindparam("of_generation"),
    commands.c.id == bindparam("which"),
)
_IS_RUNNING = commands.c.status == Status.RUNNING
_GET = select(commands).where(*_THIS_ONE)
_INSERT = commands.insert()
_UPDATE = commands.update().where(*_THIS_ONE, _IS_RUNNING)
_RUNNING_IN = select(commands).where(_IS_RUNNING, commands.c.sandbox_id == bindparam("sandbox_id"))
_ADD_SEGMENT = output.insert()
_SEGMENTS = (
    select(output.c.start_offset, output.c.end_offset, output.c.records, output.c.blob_key)
    .where(
        output.c.sandbox_id == bindparam("of_sandbox"),
        output.c.generation == bindparam("of_generation"),
        output.c.command_id == bindparam("which"),
        output.c.end_offset > bindparam("after"),
    )
    .order_by(output.c.end_offset)
    .limit(64)
)


@dataclass(frozen=True)
class CommandRecord:
    sandbox_id: str
    generation: int
    id: str
    spec: CommandSpec  # with its user and folder filled in, and without its environment
    output_limit: int
    started_at: float
    status: Status = Status.RUNNING
    exit_code: int | None = None
    signal: int | None = None
    message: str | None = None
    truncated: bool = False
    output_bytes: int = 0
    collect_errors: list[CollectError] = field(default_factory=list)
    ended_at: float | None = None

    @property
    def ref(self) -> Ref:
        return Ref(self.sandbox_id, self.generation)


@dataclass(frozen=True)
class Segment:
    start_offset: int
    end_offset: int
    records: bytes | None
    blob_key: str | None


def _record(row: Row[Any]) -> CommandRecord:
    return codec.load(CommandRecord, row._asdict())


def _key(ref: Ref, command_id: str) -> dict[str, Any]:
    return {"of_sandbox": ref.sandbox_id, "of_generation": ref.generation, "which": command_id}


def describe(connection: Connection, record: CommandRecord) -> CommandInfo:
    collected = (
        artifacts.of_command(connection, record.sandbox_id, record.id)
        if record.spec.collect
        else []
    )
    return CommandInfo(
        id=record.id,
        sandbox_id=record.sandbox_id,
        cmd=record.spec.cmd,
        status=record.status,
        exit_code=record.exit_code,
        signal=record.signal,
        message=record.message,
        truncated=record.truncated,
        output_bytes=record.output_bytes,
        started_at=codec.moment(record.started_at),
        duration=None if record.ended_at is None else max(0.0, record.ended_at - record.started_at),
        artifacts=collected,
        collect_errors=record.collect_errors,
    )


def insert(connection: Connection, record: CommandRecord) -> None:
    connection.execute(_INSERT, codec.dump(record))


def get(connection: Connection, ref: Ref, command_id: str) -> CommandRecord:
    row = connection.execute(_GET, _key(ref, command_id)).first()
    if not row:
        raise NotFound(f"sandbox {ref.sandbox_id} has no command {command_id!r}")
    return _record(row)


def update(connection: Connection, record: CommandRecord, **values: Any) -> CommandRecord | None:
    """Returns None, and changes nothing, if the command has already ended."""
    changed = connection.execute(_UPDATE, {**_key(record.ref, record.id), **codec.dump(values)})
    return dataclasses.replace(record, **values) if changed.rowcount else None


def delete_if_running(connection: Connection, record: CommandRecord) -> bool:
    query = commands.delete().where(*_THIS_ONE, _IS_RUNNING)
    return bool(connection.execute(query, _key(record.ref, record.id)).rowcount)


def running(connection: Connection, sandbox_id: str | None = None) -> list[CommandRecord]:
    query = select(commands).where(_IS_RUNNING) if sandbox_id is None else _RUNNING_IN
    return [_record(row) for row in connection.execute(query, {"sandbox_id": sandbox_id})]


def page(connection: Connection, ref: Ref, cursor: str | None, limit: int) -> Page[CommandInfo]:
    query = select(commands).where(
        commands.c.sandbox_id == ref.sandbox_id, commands.c.generation == ref.generation
    )
    return database.page(
        connection,
        query,
        commands.c.number,
        lambda row: describe(connection, _record(row)),
        cursor=cursor,
        limit=limit,
    )


def add_segment(connection: Connection, record: CommandRecord, segment: Segment) -> None:
    owner = {
        "sandbox_id": record.sandbox_id,
        "generation": record.generation,
        "command_id": record.id,
    }
    connection.execute(_ADD_SEGMENT, {**owner, **vars(segment)})


def segments_after(connection: Connection, record: CommandRecord, offset: int) -> list[Segment]:
    """The next few, not all."""
    if offset >= record.output_bytes:
        return []
    return [
        Segment(*row)
        for row in connection.execute(_SEGMENTS, {**_key(record.ref, record.id), "after": offset})
    ]
