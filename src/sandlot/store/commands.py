"""Stores commands, and the index of their output."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row, bindparam, exists, or_, select, true

from sandlot.model import codec
from sandlot.model.commands.command import CommandInfo, CommandSpec, Status
from sandlot.model.errors import NotFound
from sandlot.model.paging import Page
from sandlot.model.protocols.node import SandboxRef
from sandlot.model.sandboxes.files import CollectError
from sandlot.model.sandboxes.sandbox import State
from sandlot.store import artifacts
from sandlot.store.sql import database
from sandlot.store.sql.schema import commands, output, sandboxes

_THIS_ONE = (
    commands.c.sandbox_id == bindparam("of_sandbox"),
    commands.c.generation == bindparam("of_generation"),
    commands.c.id == bindparam("which"),
)
_IS_RUNNING = commands.c.status == Status.RUNNING
_IS_WRITING = or_(_IS_RUNNING, commands.c.output_open == true())
_GET = select(commands).where(*_THIS_ONE)
_LATEST = select(commands).where(*_THIS_ONE[::2]).order_by(commands.c.generation.desc()).limit(1)
_INSERT = commands.insert()
_UPDATE = commands.update().where(*_THIS_ONE, _IS_RUNNING)
_UPDATE_LOG = commands.update().where(*_THIS_ONE, _IS_WRITING)
_OF_SANDBOX = select(commands).where(commands.c.sandbox_id == bindparam("sandbox_id"))
_RUNNING_IN = _OF_SANDBOX.where(_IS_RUNNING)
_OPEN_IN = _OF_SANDBOX.where(commands.c.output_open == true())
_OF_COMMAND = (
    output.c.sandbox_id == bindparam("of_sandbox"),
    output.c.generation == bindparam("of_generation"),
    output.c.command_id == bindparam("which"),
)
_ADD_SEGMENT = output.insert()
_SEGMENTS = (
    select(*output.c["start_offset", "end_offset", "records", "blob_key", "at"])
    .where(*_OF_COMMAND, output.c.end_offset > bindparam("after"))
    .order_by(output.c.end_offset)
    .limit(64)
)


@dataclass(frozen=True)
class CommandRecord:
    sandbox_id: str
    generation: int  # in which it was started, or restored from a snapshot
    id: str
    spec: CommandSpec  # with its user and folder filled in, and only the variables to mask
    output_limit: int  # the bytes that its log keeps
    started_at: float
    status: Status = Status.RUNNING
    exit_code: int | None = None
    signal: int | None = None
    message: str | None = None
    truncated: bool = False
    output_bytes: int = 0
    collect_errors: list[CollectError] = field(default_factory=list)
    ended_at: float | None = None
    paused_seconds: float = 0
    pid: int | None = None
    output_open: bool = False

    @property
    def head_bytes(self) -> int:
        return self.output_limit // 2

    @property
    def tail_bytes(self) -> int:
        return self.output_limit - self.head_bytes

    @property
    def is_writing(self) -> bool:
        return self.status == Status.RUNNING or self.output_open

    @property
    def deadline(self) -> float | None:
        if self.status != Status.RUNNING:
            return None
        return self.spec.timeout and self.started_at + self.paused_seconds + self.spec.timeout

    @property
    def duration(self) -> float | None:
        return self.ended_at and max(0.0, self.ended_at - self.started_at - self.paused_seconds)


@dataclass(frozen=True)
class Segment:
    start_offset: int
    end_offset: int
    records: bytes | None
    blob_key: str | None
    at: float | None = None  # when it was stored


def _record(row: Row[Any]) -> CommandRecord:
    return codec.load(CommandRecord, row._asdict())


def _key(record: CommandRecord) -> dict[str, Any]:
    return {"of_sandbox": record.sandbox_id, "of_generation": record.generation, "which": record.id}


def describe(connection: Connection, record: CommandRecord) -> CommandInfo:
    collected = (
        artifacts.of_command(connection, record.sandbox_id, record.generation, record.id)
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
        duration=record.duration,
        artifacts=collected,
        collect_errors=record.collect_errors,
        pid=record.pid,
        output_open=record.output_open,
        pty=record.spec.pty is not None,
        generation=record.generation,
    )


def insert(connection: Connection, record: CommandRecord) -> None:
    connection.execute(_INSERT, codec.dump(record))


def _found(row: Row[Any] | None, sandbox_id: str, command_id: str) -> CommandRecord:
    if not row:
        raise NotFound(f"sandbox {sandbox_id} has no command {command_id!r}")
    return _record(row)


def get(connection: Connection, sandbox_id: str, command_id: str) -> CommandRecord:
    """The newest generation's row, if a rollback has restored the command."""
    row = connection.execute(_LATEST, {"of_sandbox": sandbox_id, "which": command_id}).first()
    return _found(row, sandbox_id, command_id)


def newest(connection: Connection, sandbox_id: str, id_prefix: str) -> CommandRecord | None:
    query = _OF_SANDBOX.where(commands.c.id.startswith(id_prefix)).order_by(
        commands.c.number.desc()
    )
    row = connection.execute(query.limit(1), {"sandbox_id": sandbox_id}).first()
    return _record(row) if row else None


def reload(connection: Connection, record: CommandRecord) -> CommandRecord:
    return _found(connection.execute(_GET, _key(record)).first(), record.sandbox_id, record.id)


def update(connection: Connection, record: CommandRecord, **values: Any) -> CommandRecord | None:
    """Returns None, and changes nothing, if the command has already ended."""
    changed = connection.execute(_UPDATE, {**_key(record), **codec.dump(values)})
    return dataclasses.replace(record, **values) if changed.rowcount else None


def update_log(connection: Connection, record: CommandRecord, **values: Any) -> bool:
    """Unlike `update`, works after the exit. Returns False, and changes nothing, once the log is closed."""
    return bool(connection.execute(_UPDATE_LOG, {**_key(record), **values}).rowcount)


def delete_if_running(connection: Connection, record: CommandRecord) -> bool:
    query = commands.delete().where(*_THIS_ONE, _IS_RUNNING)
    return bool(connection.execute(query, _key(record)).rowcount)


def running(connection: Connection, sandbox_id: str) -> list[CommandRecord]:
    rows = connection.execute(_RUNNING_IN, {"sandbox_id": sandbox_id})
    return [_record(row) for row in sorted(rows, key=lambda row: row.number)]


def writing(connection: Connection, sandbox_id: str) -> list[CommandRecord]:
    """The commands that may still add to their output."""
    rows = connection.execute(_OPEN_IN, {"sandbox_id": sandbox_id})
    return [*map(_record, rows), *running(connection, sandbox_id)]


def writing_ids(connection: Connection) -> list[tuple[SandboxRef, str]]:
    """As `writing`, for all running sandboxes. Returns pairs of sandbox and command id."""
    query = select(commands.c.sandbox_id, sandboxes.c.generation, commands.c.id).join(sandboxes)
    rows = connection.execute(query.where(_IS_WRITING, sandboxes.c.state == State.RUNNING))
    return [(SandboxRef(row.sandbox_id, row.generation), row.id) for row in rows]


def variables(connection: Connection, sandbox_id: str) -> list[dict[str, str]]:
    """The variables of each command that the sandbox has run."""
    specs = connection.execute(select(commands.c.spec).where(commands.c.sandbox_id == sandbox_id))
    return [spec["env"] for spec in specs.scalars() if spec.get("env")]


def add_pause(connection: Connection, sandbox_id: str, seconds: float) -> list[CommandRecord]:
    """Adds paused time to each running command. Returns the same commands as `writing`."""
    return [
        update(connection, record, paused_seconds=record.paused_seconds + seconds) or record
        for record in writing(connection, sandbox_id)
    ]


def page(
    connection: Connection,
    sandbox_id: str,
    cursor: str | None,
    limit: int,
    newest_first: bool = False,
    *,
    running: bool = False,
    rolled_back: bool = False,
) -> Page[CommandInfo]:
    later = commands.alias()
    superseded = exists().where(
        later.c.sandbox_id == sandbox_id,
        later.c.id == commands.c.id,
        later.c.generation > commands.c.generation,
    )
    query = select(commands).where(commands.c.sandbox_id == sandbox_id)
    if running:
        query = query.where(_IS_RUNNING)
    if not rolled_back:
        query = query.where(~superseded)
    return database.page(
        connection,
        query,
        commands.c.number,
        lambda row: describe(connection, _record(row)),
        cursor=cursor,
        limit=limit,
        newest_first=newest_first,
    )


def add_segment(connection: Connection, record: CommandRecord, segment: Segment) -> None:
    owner = {
        "sandbox_id": record.sandbox_id,
        "generation": record.generation,
        "command_id": record.id,
    }
    connection.execute(_ADD_SEGMENT, {**owner, **vars(segment)})


def drop_segments(connection: Connection, record: CommandRecord, stop: int) -> list[str]:
    """Deletes the segments between the log's head and `stop`. Returns the keys of their blobs."""
    middle = (
        *_OF_COMMAND,
        output.c.start_offset >= record.head_bytes,
        output.c.end_offset.between(record.head_bytes, stop),
    )
    keys = connection.execute(select(output.c.blob_key).where(*middle), _key(record)).scalars()
    dropped = [key for key in keys if key]
    connection.execute(output.delete().where(*middle), _key(record))
    return dropped


def segments_after(connection: Connection, record: CommandRecord, offset: int) -> list[Segment]:
    """Returns the next few segments, not all."""
    if offset >= record.output_bytes:
        return []
    return [
        Segment(*row) for row in connection.execute(_SEGMENTS, {**_key(record), "after": offset})
    ]
