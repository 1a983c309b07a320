"""Appends to and reads the event log, which is chained by hash for each sandbox and project."""

from __future__ import annotations

import time
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, or_, select

from sandlot.model import codec
from sandlot.model.access.masking import Mask
from sandlot.model.paging import Page
from sandlot.model.records.events import Event, EventQuery, chain_hash
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.sql import database
from sandlot.store.sql.schema import events

_LAST = (
    select(events.c.seq, events.c.hash)
    .where(events.c.sandbox_id == bindparam("sandbox_id"))
    .order_by(events.c.seq.desc())
    .limit(1)
)
_OF_PROJECT = events.c.project_id == bindparam("project"), events.c.sandbox_id.is_(None)
_LAST_OF_PROJECT = (
    select(events.c.seq, events.c.hash).where(*_OF_PROJECT).order_by(events.c.seq.desc()).limit(1)
)
_STALE = (*_OF_PROJECT, events.c.at < bindparam("before"), events.c.seq < bindparam("last"))
_INSERT = events.insert()


def last_of(connection: Connection, sandbox_id: str) -> tuple[int, str] | None:
    row = connection.execute(_LAST, {"sandbox_id": sandbox_id}).first()
    return (row.seq, row.hash) if row else None


def _append(
    connection: Connection,
    project_id: str,
    sandbox_id: str | None,
    actor: str,
    kind: str,
    payload: object,
) -> None:
    database.extend_scope(connection, sandbox_id or f"events of {project_id}")
    query = (
        (_LAST, {"sandbox_id": sandbox_id})
        if sandbox_id
        else (_LAST_OF_PROJECT, {"project": project_id})
    )
    seq, previous = connection.execute(*query).first() or (0, "")
    at = time.time()
    event = {
        "sandbox_id": sandbox_id,
        "seq": seq + 1,
        "at": at,
        "type": kind,
        "actor": actor,
        "data": payload,
    }
    digest = chain_hash(previous, sandbox_id, seq + 1, codec.moment(at), kind, actor, payload)
    connection.execute(_INSERT, {**event, "project_id": project_id, "hash": digest})


def append(
    connection: Connection, sandbox: SandboxRecord, actor: str, kind: str, /, **data: object
) -> None:
    """Masks the values of the sandbox's variables in `data`."""
    masked = Mask([sandbox.spec.env]).fields(codec.dump(data))
    _append(connection, sandbox.project_id, sandbox.id, actor, kind, masked)


def append_to_project(
    connection: Connection, project_id: str, actor: str, kind: str, /, **data: object
) -> None:
    _append(connection, project_id, None, actor, kind, Mask().fields(codec.dump(data)))


def _event(row: Row[Any]) -> Event:
    return Event(
        row.sandbox_id,
        row.seq,
        codec.moment(row.at),
        row.type,
        row.actor,
        row.data,
        row.hash,
        row.number,
    )


def page(
    connection: Connection,
    project_id: str,
    wanted: EventQuery,
    cursor: str | None,
    limit: int,
    newest_first: bool = False,
    up_to: int | None = None,
) -> Page[Event]:
    """The cursor is an event's number. The caller must have checked that the sandbox is the project's.

    One sandbox's events commit in the order of their numbers. To page through more without a gap,
    pass a `settled_number` as `up_to`.
    """
    query = select(events).where(
        events.c.project_id == project_id
        if wanted.sandbox_id is None
        else events.c.sandbox_id == wanted.sandbox_id
    )
    if kinds := [
        events.c.type.startswith(kind[:-1], autoescape=True)
        if kind.endswith("*")
        else events.c.type == kind
        for kind in wanted.types
    ]:
        query = query.where(or_(*kinds))
    if up_to is not None:
        query = query.where(events.c.number <= up_to)
    if wanted.actor is not None:
        query = query.where(events.c.actor == wanted.actor)
    if wanted.since:  # which a client knows only to the microsecond
        query = query.where(events.c.at > codec.timestamp(wanted.since) - 1e-6)
    if wanted.until:
        query = query.where(events.c.at < codec.timestamp(wanted.until) - 1e-6)
    return database.page(
        connection,
        query,
        events.c.number,
        _event,
        cursor=cursor,
        limit=limit,
        newest_first=newest_first,
    )


def last_number(connection: Connection) -> int:
    return int(connection.execute(select(func.max(events.c.number))).scalar() or 0)


async def settled_number(db: database.Database) -> int:
    """The last committed event's number, returned once no event with a lower one can still commit."""
    last = await db.read(last_number)
    await db.wait_for_writes()
    return last


def _stale(connection: Connection, project_id: str, before: float) -> dict[str, Any]:
    """Spares the last event, so that the next can be chained to it."""
    last = connection.execute(_LAST_OF_PROJECT, {"project": project_id}).scalar() or 0
    return {"project": project_id, "before": before, "last": last}


def has_stale(connection: Connection, project_id: str, before: float) -> bool:
    oldest = select(events.c.seq, events.c.at).where(*_OF_PROJECT).order_by(events.c.seq).limit(2)
    rows = connection.execute(oldest, {"project": project_id}).all()
    return len(rows) > 1 and rows[0].at < before


def delete_stale(connection: Connection, project_id: str, before: float) -> None:
    connection.execute(events.delete().where(*_STALE), _stale(connection, project_id, before))


def newest_data(connection: Connection, sandbox_id: str, kind: str) -> dict[str, Any] | None:
    query = select(events.c.data).where(events.c.sandbox_id == sandbox_id, events.c.type == kind)
    return connection.execute(query.order_by(events.c.seq.desc()).limit(1)).scalar()


def mentions(connection: Connection, sandbox_id: str, kind: str, resource_id: str) -> bool:
    query = select(events.c.data).where(events.c.sandbox_id == sandbox_id, events.c.type == kind)
    return any(data.get("id") == resource_id for data in connection.execute(query).scalars())
