"""The event log."""

from __future__ import annotations

import time
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from sandlot.model import codec
from sandlot.model.events import Event, chain_hash
from sandlot.model.paging import Page
from sandlot.store import database
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.schema import events

_LAST = (
    select(events.c.seq, events.c.hash)
    .where(events.c.sandbox_id == bindparam("sandbox_id"))
    .order_by(events.c.seq.desc())
    .limit(1)
)
_INSERT = events.insert()


def append(
    connection: Connection, sandbox: SandboxRecord, actor: str, kind: str, /, **data: object
) -> None:
    seq, previous = connection.execute(_LAST, {"sandbox_id": sandbox.id}).first() or (0, "")
    at, payload = time.time(), codec.dump(data)
    event = {
        "sandbox_id": sandbox.id,
        "seq": seq + 1,
        "at": at,
        "type": kind,
        "actor": actor,
        "data": payload,
    }
    digest = chain_hash(previous, sandbox.id, seq + 1, codec.moment(at), kind, actor, payload)
    connection.execute(_INSERT, {**event, "project_id": sandbox.project_id, "hash": digest})


def _event(row: Row[Any]) -> Event:
    return Event(
        row.sandbox_id, row.seq, codec.moment(row.at), row.type, row.actor, row.data, row.hash
    )


def page(connection: Connection, sandbox_id: str, cursor: str | None, limit: int) -> Page[Event]:
    query = select(events).where(events.c.sandbox_id == sandbox_id)
    return database.page(connection, query, events.c.seq, _event, cursor=cursor, limit=limit)


def mentions(connection: Connection, sandbox_id: str, kind: str, resource_id: str) -> bool:
    query = select(events.c.data).where(events.c.sandbox_id == sandbox_id, events.c.type == kind)
    return any(data.get("id") == resource_id for data in connection.execute(query).scalars())
