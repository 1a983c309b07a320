"""Notes each change of a network policy until the sandbox's node is known to have it."""

from __future__ import annotations

from sqlalchemy import Connection, select

from sandlot.store.sql.schema import sandboxes, unsent_policies


def add(connection: Connection, sandbox_id: str) -> None:
    remove(connection, sandbox_id)
    connection.execute(unsent_policies.insert(), {"sandbox_id": sandbox_id})


def remove(connection: Connection, sandbox_id: str) -> None:
    connection.execute(unsent_policies.delete().where(unsent_policies.c.sandbox_id == sandbox_id))


def owners(connection: Connection) -> list[tuple[str, str]]:
    """Pairs of a project's and a sandbox's id."""
    query = select(sandboxes.c.project_id, sandboxes.c.id).join(unsent_policies)
    return [(row.project_id, row.id) for row in connection.execute(query)]
