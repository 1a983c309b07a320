"""Snapshots. One that is not ready is being made or deleted, or serves a fork, and nobody sees it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row, or_, select

from sandlot.model import codec
from sandlot.model.errors import NotFound
from sandlot.model.paging import Page
from sandlot.model.sandbox import Resources, SandboxSpec
from sandlot.model.snapshot import Checkpoint, SnapshotInfo
from sandlot.model.template import Template
from sandlot.store import database
from sandlot.store.commands import CommandRecord
from sandlot.store.schema import snapshots


@dataclass(frozen=True)
class Carried:
    """A command that was running, with its output so far in blobs that end at these offsets."""

    command: CommandRecord
    stopped_at: float
    ends: list[int]


@dataclass(frozen=True)
class SnapshotRecord:
    id: str
    project_id: str
    name: str | None
    sandbox_id: str
    spec: SandboxSpec
    template: Template
    created_at: float
    checkpoint: Checkpoint | None = None
    commands: list[Carried] = field(default_factory=list)
    ready: bool = False

    @property
    def resources(self) -> Resources:
        assert self.spec.resources
        return self.spec.resources

    def info(self) -> SnapshotInfo:
        assert self.checkpoint
        return SnapshotInfo(
            id=self.id,
            name=self.name,
            sandbox_id=self.sandbox_id,
            template=self.template.name,
            resources=self.resources,
            memory=self.checkpoint.has_memory,
            size_bytes=self.checkpoint.size_bytes,
            created_at=codec.moment(self.created_at),
        )


def _record(row: Row[Any]) -> SnapshotRecord:
    return codec.load(SnapshotRecord, row._asdict())


def insert(connection: Connection, record: SnapshotRecord) -> None:
    connection.execute(snapshots.insert(), codec.dump(record))


def update(connection: Connection, record: SnapshotRecord, **values: Any) -> SnapshotRecord:
    connection.execute(snapshots.update().where(snapshots.c.id == record.id), codec.dump(values))
    return dataclasses.replace(record, **values)


def delete(connection: Connection, snapshot_id: str) -> None:
    connection.execute(snapshots.delete().where(snapshots.c.id == snapshot_id))


def get(
    connection: Connection, project_id: str, id_or_name: str, *, near: str | None = None
) -> SnapshotRecord:
    """Of several with one name: the newest of the sandbox `near`, else the newest."""
    query = (
        select(snapshots)
        .where(snapshots.c.project_id == project_id, snapshots.c.ready)
        .where(or_(snapshots.c.id == id_or_name, snapshots.c.name == id_or_name))
        .order_by(
            snapshots.c.id != id_or_name,
            snapshots.c.sandbox_id != (near or ""),
            snapshots.c.number.desc(),
        )
    )
    if not (row := connection.execute(query.limit(1)).first()):
        raise NotFound(f"there is no snapshot {id_or_name!r}", "sandlot snapshot ls")
    return _record(row)


def page(
    connection: Connection,
    project_id: str,
    sandbox_id: str | None,
    name: str | None,
    cursor: str | None,
    limit: int,
) -> Page[SnapshotInfo]:
    query = select(snapshots).where(snapshots.c.project_id == project_id, snapshots.c.ready)
    for column, wanted in (snapshots.c.sandbox_id, sandbox_id), (snapshots.c.name, name):
        if wanted is not None:
            query = query.where(column == wanted)
    return database.page(
        connection,
        query,
        snapshots.c.number,
        lambda row: _record(row).info(),
        cursor=cursor,
        limit=limit,
        newest_first=True,
    )


def unready(connection: Connection) -> list[SnapshotRecord]:
    return [_record(row) for row in connection.execute(select(snapshots).where(~snapshots.c.ready))]


def all_ids(connection: Connection) -> set[str]:
    return set(connection.execute(select(snapshots.c.id)).scalars())
