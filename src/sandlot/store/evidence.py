"""Reads a sandbox's records as of one moment, although the sandbox runs on meanwhile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, Table, func, select, true

from sandlot.model import codec
from sandlot.model.network import policy
from sandlot.model.paging import Page
from sandlot.model.sandboxes.files import ArtifactInfo
from sandlot.store import artifacts, commands
from sandlot.store.commands import CommandRecord
from sandlot.store.sql import database, schema

T = TypeVar("T")

_AT_ONCE = 100


@dataclass(frozen=True)
class Cutoff:
    """The sandbox's last number in each table, and a copy of the rows that may yet change."""

    sandbox_id: str
    last: dict[str, int]
    running: dict[tuple[int, str], CommandRecord]
    open: dict[str, policy.Connection]


def _last_number(connection: Connection, table: Table, sandbox_id: str) -> int:
    """Not the whole table's, since only one sandbox's rows commit in the order of their numbers."""
    query = select(func.max(table.c.number)).where(table.c.sandbox_id == sandbox_id)
    return connection.execute(query).scalar() or 0


def cutoff(connection: Connection, sandbox_id: str) -> Cutoff:
    last = {
        table.name: _last_number(connection, table, sandbox_id)
        for table in (schema.commands, schema.connections, schema.artifacts)
    }
    table = schema.connections
    query = select(table).where(table.c.sandbox_id == sandbox_id, table.c.open == true())
    return Cutoff(
        sandbox_id,
        last,
        {(c.generation, c.id): c for c in commands.writing(connection, sandbox_id)},
        {row.id: codec.load(policy.Connection, row.details) for row in connection.execute(query)},
    )


def _page(
    connection: Connection,
    cutoff: Cutoff,
    cursor: str | None,
    table: Table,
    convert: Callable[[Row[Any]], T],
) -> Page[T]:
    query = select(table).where(
        table.c.sandbox_id == cutoff.sandbox_id, table.c.number <= cutoff.last[table.name]
    )
    return database.page(connection, query, table.c.number, convert, cursor=cursor, limit=_AT_ONCE)


def command_page(connection: Connection, cutoff: Cutoff, cursor: str | None) -> Page[CommandRecord]:
    """Includes the commands of every generation."""

    def record(row: Row[Any]) -> CommandRecord:
        return cutoff.running.get((row.generation, row.id)) or codec.load(
            CommandRecord, row._asdict()
        )

    return _page(connection, cutoff, cursor, schema.commands, record)


def connection_page(
    connection: Connection, cutoff: Cutoff, cursor: str | None
) -> Page[policy.Connection]:
    def record(row: Row[Any]) -> policy.Connection:
        return cutoff.open.get(row.id) or codec.load(policy.Connection, row.details)

    return _page(connection, cutoff, cursor, schema.connections, record)


def artifact_page(connection: Connection, cutoff: Cutoff, cursor: str | None) -> Page[ArtifactInfo]:
    return _page(connection, cutoff, cursor, schema.artifacts, artifacts.info_of)


def snapshot_source(connection: Connection, snapshot_id: str) -> str | None:
    query = select(schema.snapshots.c.sandbox_id).where(schema.snapshots.c.id == snapshot_id)
    return connection.execute(query).scalar()


def origin_event_hash(
    connection: Connection, sandbox_id: str, kind: str, made_id: str
) -> str | None:
    """The hash of the event that logged a fork or a snapshot."""
    events = schema.events
    query = select(events.c.data, events.c.hash).where(
        events.c.sandbox_id == sandbox_id, events.c.type == kind
    )
    with connection.execute(query) as rows:
        found = (r.hash for r in rows if made_id in r.data.get("children", [r.data.get("id")]))
        return next(found, None)
