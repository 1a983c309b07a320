"""Stores the records that a door keeps for its clients. Only that door reads their content."""

from __future__ import annotations

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, func, select

from sandlot.model.errors import Conflict, QuotaExceeded
from sandlot.store.sql.schema import door_records as table


@dataclass(frozen=True)
class DoorRecord:
    """`name` is unique among a project's records of one `kind`. A record goes with its parent."""

    id: str
    project_id: str
    kind: str
    name: str
    content: str
    parent_id: str | None = None


class NameTaken(Conflict):
    pass


_MAX_BYTES = 64 << 20  # since a listing reads them all
_ALL = select(*(column for column in table.c if column.name != "number"))
_OF_KIND = _ALL.where(table.c.project_id == bindparam("project"), table.c.kind == bindparam("kind"))
_BY_NAME = _OF_KIND.where(table.c.name == bindparam("text"))
_BY_ID = _ALL.where(table.c.project_id == bindparam("project"), table.c.id == bindparam("text"))
_BY_PREFIX = _OF_KIND.where(table.c.id.startswith(bindparam("text"))).limit(2)
_BYTES = _OF_KIND.with_only_columns(func.sum(func.length(table.c.content)))
_UPDATE, _INSERT = table.update().where(table.c.id == bindparam("key")), table.insert()


def by_id(connection: Connection, project_id: str, record_id: str) -> DoorRecord | None:
    row = connection.execute(_BY_ID, {"project": project_id, "text": record_id}).first()
    return DoorRecord(**row._asdict()) if row else None


def matching(connection: Connection, project_id: str, kind: str, text: str) -> list[DoorRecord]:
    """The record with that id, else the one with that name, else two whose ids begin so."""
    if (exact := by_id(connection, project_id, text)) and exact.kind == kind:
        return [exact]
    values = {"project": project_id, "kind": kind, "text": text}
    rows = connection.execute(_BY_NAME, values).all()
    if not rows and text.isalnum():  # so it has no wildcard
        rows = connection.execute(_BY_PREFIX, values).all()
    return [DoorRecord(**row._asdict()) for row in rows]


def of_kind(connection: Connection, project_id: str | None, kind: str) -> list[DoorRecord]:
    """Newest first."""
    query = _ALL.where(table.c.kind == kind).order_by(table.c.number.desc())
    if project_id is not None:
        query = query.where(table.c.project_id == project_id)
    return [DoorRecord(**row._asdict()) for row in connection.execute(query)]


def put(connection: Connection, record: DoorRecord, *, is_new: bool) -> None:
    """A record that is not new, and has been deleted, stays deleted."""
    values = {"project": record.project_id, "kind": record.kind, "text": record.name}
    if (other := connection.execute(_BY_NAME, values).first()) and other.id != record.id:
        raise NameTaken(other.id)
    if is_new and not record.parent_id:
        used = connection.execute(_BYTES, values).scalar() or 0
        if used + len(record.content) > _MAX_BYTES:
            raise QuotaExceeded(
                f"this project's records of the kind {record.kind!r} would pass {_MAX_BYTES >> 20} MiB",
                "remove some",
            )
    if is_new:
        connection.execute(_INSERT, vars(record))
    else:
        connection.execute(_UPDATE, {**vars(record), "key": record.id})


def delete(connection: Connection, record_id: str) -> None:
    gone = (table.c.id == record_id) | (table.c.parent_id == record_id)
    connection.execute(table.delete().where(gone))
