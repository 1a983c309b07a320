"""Defines the interface that SQLite and PostgreSQL implement, with migration and paging."""

from __future__ import annotations

import abc
import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import Connection, Row, Select

from sandlot.model.errors import HostNotReady, InvalidRequest
from sandlot.model.paging import Page
from sandlot.store.sql import schema
from sandlot.store.sql.peers import Peers

T = TypeVar("T")

WRITTEN = "written"
EXTEND_SCOPE = "extend scope"  # in a connection's `info`, where writes can run side by side

# Names of what a write depends on or changes, such as a sandbox's id. None is everything.
Scope = list[str] | None


class Database(abc.ABC):
    """If the database cannot be reached, a call raises Unavailable and has written nothing."""

    def __init__(self, peers: Peers) -> None:
        self.peers = peers

    @abc.abstractmethod
    async def open(self) -> None: ...

    @abc.abstractmethod
    async def close(self) -> None: ...

    def require_reachable(self) -> None:  # noqa: B027
        """Raises Unavailable if the database is known to be away. Sends it nothing."""

    @abc.abstractmethod
    async def read(self, work: Callable[[Connection], T]) -> T:
        """Runs `work` in a transaction that sees one consistent state."""

    async def write(
        self, work: Callable[[Connection], T], scope: Scope = None, *, flush: bool = True
    ) -> T:
        """Runs `work` in a transaction, which survives a server's crash.

        Without a `scope`, no other write of any server runs meanwhile. With one, those may whose
        scopes have no name in common with it.

        A power cut can lose a commit with `flush=False`. Use that only for what no caller has been
        told yet, or what is worthless once the sandboxes are gone.
        """
        try:
            return await self._write(work, scope, flush)
        finally:
            self.peers.deliver(WRITTEN, "")

    @abc.abstractmethod
    async def _write(self, work: Callable[[Connection], T], scope: Scope, flush: bool) -> T: ...

    async def wait_for_writes(self) -> None:  # noqa: B027
        """Waits for the writes under way, which may have drawn lower numbers than committed ones."""

    def next_write(self) -> asyncio.Event:
        """Set once something may have changed. Call it before reading."""
        return self.peers.next_announcement(WRITTEN)

    @abc.abstractmethod
    async def scrub(self) -> None:
        """Removes deleted data from the disk, as far as Sandlot can."""


def extend_scope(connection: Connection, name: str) -> None:
    """Adds a name to the scope of the write under way. Call it before reading what the name guards.

    Against deadlocks, the order is: a quota, a sandbox's name, a project's events.
    """
    if extend := connection.info.get(EXTEND_SCOPE):
        extend(name)


def migrate(connection: Connection) -> bool:
    """Creates or upgrades the tables. Returns True if it upgraded an older database."""
    if existed := sqlalchemy.inspect(connection).has_table("alembic_version"):
        revision = connection.exec_driver_sql(
            "SELECT version_num FROM alembic_version"
        ).scalar_one()
        if revision == schema.REVISION:
            return False
        if revision > schema.REVISION:
            raise HostNotReady(
                "this database was written by a newer version of Sandlot", "upgrade Sandlot"
            )

    from alembic import command, config  # slow to import, and seldom needed

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "sandlot.store:migrations")
    command.upgrade(settings, "head")
    return existed


def page(
    connection: Connection,
    query: Select[Any],
    order: sqlalchemy.Column[int],
    convert: Callable[[Row[Any]], T],
    *,
    cursor: str | None,
    limit: int,
    newest_first: bool = False,
) -> Page[T]:
    if cursor is not None:
        if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
            raise InvalidRequest(f"cursor {cursor!r} is not one that a listing gave")
        query = query.where(order < int(cursor) if newest_first else order > int(cursor))
    rows = connection.execute(
        query.order_by(order.desc() if newest_first else order).limit(limit + 1)
    ).all()
    next_cursor = str(getattr(rows[limit - 1], order.name)) if len(rows) > limit else None
    return Page([convert(row) for row in rows[:limit]], next_cursor)
