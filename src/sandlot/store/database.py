"""SQLite in WAL mode, on a thread of its own so that the event loop never waits for the disk."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import Connection, Row, Select

from sandlot.model.errors import HostNotReady, InvalidRequest, Unavailable
from sandlot.model.paging import Page
from sandlot.store import schema

T = TypeVar("T")


class Database:
    _connection: Connection

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "database")
        self._synchronous = ""
        self._written: asyncio.Event | None = None

    async def open(self) -> None:
        try:
            await asyncio.wrap_future(self._thread.submit(self._connect))
            await self.write(_migrate)
        except (sqlalchemy.exc.DatabaseError, Unavailable) as error:
            raise HostNotReady(
                f"{self._path} cannot be opened: {getattr(error, 'orig', error)}"
            ) from None

    def _connect(self) -> None:
        url = sqlalchemy.URL.create("sqlite", database=str(self._path))
        # The driver's own transactions leave out changes to the schema, so `_transact` begins ours.
        engine = sqlalchemy.create_engine(url, connect_args={"isolation_level": None})
        self._connection = engine.connect()
        self._driver: Any = self._connection.connection.driver_connection
        for pragma in (
            "journal_mode = WAL",
            "foreign_keys = ON",
            "busy_timeout = 10000",
            "secure_delete = ON",
        ):
            self._connection.exec_driver_sql(f"PRAGMA {pragma}")
        self._connection.commit()

    async def close(self) -> None:
        def disconnect() -> None:
            self._connection.close()
            self._connection.engine.dispose()

        await asyncio.wrap_future(self._thread.submit(disconnect))
        self._thread.shutdown()

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await self._run(work, "BEGIN", self._synchronous)

    async def write(self, work: Callable[[Connection], T], *, flush: bool = True) -> T:
        """One transaction. Any commit survives a crash of the server.

        A power cut can take what was committed with `flush=False`. That is for what nobody has been
        told yet, and for what is worthless once the sandboxes are gone.
        """
        try:
            return await self._run(work, "BEGIN IMMEDIATE", "FULL" if flush else "NORMAL")
        finally:
            if self._written:
                self._written.set()
                self._written = None

    def next_write(self) -> asyncio.Event:
        """Set once something may have changed. Take it before you read."""
        self._written = self._written or asyncio.Event()
        return self._written

    async def scrub(self) -> None:
        """Deleted rows are overwritten in the file, and this takes their old pages out of the log."""
        statement = "PRAGMA wal_checkpoint(TRUNCATE)"
        await asyncio.wrap_future(
            self._thread.submit(lambda: self._driver.execute(statement).fetchall())
        )

    async def _run(self, work: Callable[[Connection], T], begin: str, synchronous: str) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._transact, work, begin, synchronous)

    def _transact(self, work: Callable[[Connection], T], begin: str, synchronous: str) -> T:
        try:
            if synchronous != self._synchronous:
                self._driver.execute(f"PRAGMA synchronous = {synchronous}")
                self._synchronous = synchronous
            with self._connection.begin():
                self._driver.execute(begin)
                return work(self._connection)
        except (sqlalchemy.exc.OperationalError, sqlite3.OperationalError) as error:
            raise Unavailable(f"the database failed: {getattr(error, 'orig', error)}") from error


def _migrate(connection: Connection) -> None:
    if sqlalchemy.inspect(connection).has_table("alembic_version"):
        revision = connection.exec_driver_sql(
            "SELECT version_num FROM alembic_version"
        ).scalar_one()
        if revision == schema.REVISION:
            return
        if revision > schema.REVISION:
            raise HostNotReady(
                "this home was written by a newer version of Sandlot", "upgrade Sandlot"
            )

    from alembic import command, config  # slow to import, and seldom needed

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "sandlot.store:migrations")
    command.upgrade(settings, "head")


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
