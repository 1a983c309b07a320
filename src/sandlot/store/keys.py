"""Projects and their API keys, of which only digests are kept."""

from __future__ import annotations

import time

from sqlalchemy import Connection, bindparam, select

from sandlot.model.events import Caller
from sandlot.model.ids import new_id
from sandlot.store.schema import api_keys, projects

_BY_DIGEST = select(api_keys.c.project_id, api_keys.c.id).where(
    api_keys.c.digest == bindparam("digest")
)


def find(connection: Connection, digest: str) -> Caller | None:
    row = connection.execute(_BY_DIGEST, {"digest": digest}).first()
    return Caller(*row) if row else None


def replace(connection: Connection, project_id: str, name: str, digest: str) -> None:
    """Makes `digest` the project's only key of that name, and the project if it is new."""
    now = time.time()
    if not connection.execute(select(projects.c.id).where(projects.c.id == project_id)).first():
        connection.execute(projects.insert().values(id=project_id, created_at=now))
    connection.execute(
        api_keys.delete().where(api_keys.c.project_id == project_id, api_keys.c.name == name)
    )
    connection.execute(
        api_keys.insert().values(
            id=new_id("key"), project_id=project_id, name=name, digest=digest, created_at=now
        )
    )


def callers(connection: Connection) -> dict[str, Caller]:
    """By the key's id."""
    rows = connection.execute(select(api_keys.c.project_id, api_keys.c.id))
    return {row.id: Caller(*row) for row in rows}
