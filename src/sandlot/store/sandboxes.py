"""Sandboxes, from the intent to start one to its tombstone."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from sandlot.model import codec
from sandlot.model.errors import NotFound
from sandlot.model.node import Ref
from sandlot.model.paging import Page
from sandlot.model.sandbox import TRANSITIONS, EndReason, SandboxInfo, SandboxSpec, State
from sandlot.model.template import Template
from sandlot.store import database
from sandlot.store.schema import sandbox_metadata, sandboxes

_GET = select(sandboxes).where(sandboxes.c.id == bindparam("id"))
_INSERT = sandboxes.insert()
_UPDATE = sandboxes.update().where(
    sandboxes.c.id == bindparam("which"), sandboxes.c.state == bindparam("from_state")
)


@dataclass(frozen=True)
class SandboxRecord:
    id: str
    project_id: str
    state: State
    generation: int
    spec: SandboxSpec
    template: Template  # its defaults as they were at the start, without its owners
    created_at: float
    expires_at: float | None = None
    ended_at: float | None = None
    end_reason: EndReason | None = None

    @property
    def ref(self) -> Ref:
        return Ref(self.id, self.generation)

    def info(self) -> SandboxInfo:
        return SandboxInfo(
            id=self.id,
            state=self.state,
            template=self.template.name,
            template_version=self.template.version,
            resources=self.spec.resources,
            metadata=self.spec.metadata,
            idle_timeout=self.spec.idle_timeout,
            created_at=codec.moment(self.created_at),
            expires_at=None if self.expires_at is None else codec.moment(self.expires_at),
            ended_at=None if self.ended_at is None else codec.moment(self.ended_at),
            end_reason=self.end_reason,
        )


def _record(row: Row[Any]) -> SandboxRecord:
    return codec.load(SandboxRecord, row._asdict())


def insert(connection: Connection, record: SandboxRecord) -> None:
    connection.execute(_INSERT, codec.dump(record))
    if pairs := [
        {"sandbox_id": record.id, "key": k, "value": v} for k, v in record.spec.metadata.items()
    ]:
        connection.execute(sandbox_metadata.insert(), pairs)


def find(connection: Connection, sandbox_id: str) -> SandboxRecord | None:
    row = connection.execute(_GET, {"id": sandbox_id}).first()
    return _record(row) if row else None


def get(connection: Connection, project_id: str, sandbox_id: str) -> SandboxRecord:
    record = find(connection, sandbox_id)
    if not record or record.project_id != project_id:
        raise NotFound(f"there is no sandbox {sandbox_id!r}", "sandlot ls --all")
    return record


def update(connection: Connection, record: SandboxRecord, **values: Any) -> SandboxRecord | None:
    """Returns None, and changes nothing, if the sandbox has left the state that `record` shows."""
    if "state" in values:
        assert values["state"] in TRANSITIONS[record.state], (record.state, values["state"])
    changed = connection.execute(
        _UPDATE, {"which": record.id, "from_state": record.state, **values}
    )
    return dataclasses.replace(record, **values) if changed.rowcount else None


def delete(connection: Connection, sandbox_id: str, state: State) -> bool:
    """Takes along everything in the database that belongs to it."""
    query = sandboxes.delete().where(sandboxes.c.id == sandbox_id, sandboxes.c.state == state)
    return bool(connection.execute(query).rowcount)


def page(
    connection: Connection,
    project_id: str,
    state: State | None,
    metadata: Mapping[str, str],
    cursor: str | None,
    limit: int,
) -> Page[SandboxInfo]:
    query = select(sandboxes).where(sandboxes.c.project_id == project_id)
    if state:
        query = query.where(sandboxes.c.state == state)
    for key, value in metadata.items():
        pair = sandbox_metadata.c.key == key, sandbox_metadata.c.value == value
        query = query.where(sandboxes.c.id.in_(select(sandbox_metadata.c.sandbox_id).where(*pair)))
    return database.page(
        connection,
        query,
        sandboxes.c.number,
        lambda row: _record(row).info(),
        cursor=cursor,
        limit=limit,
        newest_first=True,
    )


def unfinished(connection: Connection) -> list[SandboxRecord]:
    states = [state for state in State if state != State.ENDED]
    return [
        _record(row)
        for row in connection.execute(select(sandboxes).where(sandboxes.c.state.in_(states)))
    ]


def ended_before(connection: Connection, moment: float, limit: int) -> list[str]:
    query = select(sandboxes.c.id).where(sandboxes.c.ended_at < moment).limit(limit)
    return list(connection.execute(query).scalars())
