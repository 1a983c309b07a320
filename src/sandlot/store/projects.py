"""Stores projects and their limits, and counts what each contains."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, bindparam, case, func, select

from sandlot.model import codec
from sandlot.model.access.team import Limits
from sandlot.model.errors import Conflict, NotFound
from sandlot.model.sandboxes.sandbox import MIB, State
from sandlot.store.sandboxes import NOT_ENDED, SandboxRecord
from sandlot.store.sql import database, schema
from sandlot.store.sql.schema import (
    artifacts,
    commands,
    projects,
    sandboxes,
    snapshots,
    uploads,
    volumes,
)

_LIMITS = select(projects.c.limits).where(projects.c.id == bindparam("id"))
_RUNNING = (State.STARTING, State.RUNNING, State.PAUSING, State.RESTORING)


def limits(connection: Connection, project_id: str) -> Limits:
    if (stored := connection.execute(_LIMITS, {"id": project_id}).scalar()) is None:
        raise NotFound(f"there is no project {project_id!r}", "sandlot project ls")
    return codec.load(Limits, stored)


def being_deleted(connection: Connection) -> dict[str, str]:
    """Maps each project's id to the key that asked for its deletion."""
    query = select(projects.c.id, projects.c.deleted_by).where(projects.c.deleted_by.is_not(None))
    return {row.id: row.deleted_by for row in connection.execute(query)}


def require_not_deleted(connection: Connection, project_id: str) -> None:
    if project_id in being_deleted(connection):
        raise Conflict(f"the project {project_id} is being deleted")


def require_open(connection: Connection, project_id: str) -> None:
    limits(connection, project_id)
    require_not_deleted(connection, project_id)


def all_limits(connection: Connection) -> dict[str, Limits]:
    # Sorted here, since PostgreSQL's order of text depends on its locale.
    rows = sorted(connection.execute(select(projects)), key=lambda row: row.id)
    return {row.id: codec.load(Limits, row.limits) for row in rows}


def created_at(connection: Connection, project_id: str) -> float:
    query = select(projects.c.created_at).where(projects.c.id == project_id)
    return float(connection.execute(query).scalar_one())


def put(connection: Connection, project_id: str, limits: Limits) -> None:
    values = {"limits": {name: value for name, value in vars(limits).items() if value is not None}}
    update = projects.update().where(projects.c.id == project_id)
    if not connection.execute(update, values).rowcount:
        connection.execute(
            projects.insert(), {"id": project_id, "created_at": time.time(), **values}
        )


def sandboxes_alive(connection: Connection, project_id: str) -> list[SandboxRecord]:
    query = select(sandboxes).where(NOT_ENDED, sandboxes.c.project_id == project_id)
    return [codec.load(SandboxRecord, row._asdict()) for row in connection.execute(query)]


def running(connection: Connection, project_id: str) -> int:
    """Within a write, no other that counts them runs until the commit."""
    database.extend_scope(connection, f"quota of {project_id}")
    which = sandboxes.c.project_id == project_id, sandboxes.c.state.in_(_RUNNING)
    return connection.execute(select(func.count()).where(*which)).scalar_one()


def storage_bytes(connection: Connection, project_id: str) -> int:
    """A volume counts with its whole size. Templates share their files, and do not count."""
    own = sandboxes.c.project_id == project_id
    written, limit = commands.c.output_bytes, commands.c.output_limit
    sums = (
        select(func.sum(case((written > limit, limit), else_=written))).join(sandboxes).where(own),
        select(func.sum(artifacts.c.size)).join(sandboxes).where(own),
        select(func.sum(volumes.c.size_mib) * MIB).where(volumes.c.project_id == project_id),
        select(func.sum(uploads.c.size)).where(uploads.c.project_id == project_id),
        select(func.sum(snapshots.c.checkpoint["size_bytes"].as_float())).where(
            snapshots.c.project_id == project_id
        ),
        select(func.sum(sandboxes.c.pause[("checkpoint", "size_bytes")].as_float())).where(
            own, sandboxes.c.state == State.PAUSED
        ),
    )
    return sum(int(connection.execute(query).scalar() or 0) for query in sums)


def begin_deletion(connection: Connection, project_id: str, key_id: str) -> None:
    connection.execute(projects.update().where(projects.c.id == project_id), {"deleted_by": key_id})


class Contents(NamedTuple):
    """The ids or names of resources that are more than rows. Only unfinished jobs and builds count."""

    jobs: list[str]
    builds: list[str]
    sandboxes: list[str]
    snapshots: list[str]
    volumes: list[str]
    uploads: list[str]
    templates: list[str]
    pools: list[str]


def contents(connection: Connection, project_id: str) -> Contents:
    def own(column: Column[Any], *which: Any) -> list[str]:
        query = select(column).distinct().where(column.table.c.project_id == project_id, *which)
        return list(connection.execute(query).scalars())

    return Contents(
        own(schema.jobs.c.id, schema.jobs.c.ended_at.is_(None)),
        own(schema.builds.c.id, schema.builds.c.ended_at.is_(None)),
        own(sandboxes.c.id),
        own(snapshots.c.id),
        own(volumes.c.name),
        own(uploads.c.id),
        own(schema.template_versions.c.name),
        own(schema.template_pools.c.name, schema.template_pools.c.size > 0),
    )


def forget_images(connection: Connection, project_id: str) -> None:
    connection.execute(schema.images.delete().where(schema.images.c.project_id == project_id))


def delete(connection: Connection, project_id: str) -> None:
    """Also deletes every row that belongs to the project."""
    for table in reversed(schema.metadata.sorted_tables):
        if "project_id" in table.c:
            connection.execute(table.delete().where(table.c.project_id == project_id))
    connection.execute(projects.delete().where(projects.c.id == project_id))


def count_by_state(connection: Connection) -> dict[tuple[str, str], int]:
    """Counts the sandboxes that have not ended, by project and state."""
    kinds = sandboxes.c.project_id, sandboxes.c.state
    query = select(*kinds, func.count()).where(NOT_ENDED).group_by(*kinds)
    return {(project, state): count for project, state, count in connection.execute(query)}
