"""Implements `Database` on SQLite in WAL mode, on a thread so that the event loop never blocks."""

from __future__ import annotations

import asyncio
import collections
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import Connection

from sandlot.model.errors import HostNotReady, Unavailable
from sandlot.store.sql import sealed
from sandlot.store.sql.database import Database, Scope, migrate
from sandlot.store.sql.peers import Peers

log = logging.getLogger(__name__)

T = TypeVar("T")

_EMPTY_THE_LOG = "PRAGMA wal_checkpoint(TRUNCATE)"
_FAILURES = sqlalchemy.exc.OperationalError, sqlite3.OperationalError
_MOST_IN_ONE_COMMIT = 32  # since the first waits for the last, and so do reads


@dataclass
class _Write:
    work: Callable[[Connection], Any]
    flush: bool
    outcome: Future[Any] = field(default_factory=Future)


class SqliteDatabase(Database):
    _connection: Connection

    def __init__(self, path: Path, cipher: sealed.Cipher) -> None:
        super().__init__(Peers())
        self._path, self._cipher = path, cipher
        self._thread = ThreadPoolExecutor(1, "database")
        self._synchronous = ""
        self._queued: collections.deque[_Write] = collections.deque()

    async def open(self) -> None:
        try:
            await asyncio.wrap_future(self._thread.submit(self._connect))
            if await self.write(migrate):
                await asyncio.wrap_future(self._thread.submit(self._rebuild))
        except (sqlalchemy.exc.DatabaseError, Unavailable) as error:
            raise HostNotReady(
                f"{self._path} cannot be opened: {getattr(error, 'orig', error)}"
            ) from None

    def _connect(self) -> None:
        url = sqlalchemy.URL.create("sqlite", database=str(self._path))
        # The driver's own transactions leave out changes to the schema, so `_transact` begins ours.
        engine = sqlalchemy.create_engine(
            url, connect_args={"isolation_level": None}, hide_parameters=True
        )
        sealed.ciphers[engine.dialect] = self._cipher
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

    def _rebuild(self) -> None:
        """Vacuums, since unused parts of pages may still hold the values that a migration has sealed."""
        try:
            self._driver.execute("VACUUM")
        except sqlite3.OperationalError as error:  # it takes as much free space as the file
            log.warning("%s may still hold old values in its unused space: %s", self._path, error)
        self._driver.execute(_EMPTY_THE_LOG).fetchall()

    async def close(self) -> None:
        def disconnect() -> None:
            self._connection.close()
            self._connection.engine.dispose()

        await asyncio.wrap_future(self._thread.submit(disconnect))
        self._thread.shutdown()

    async def read(self, work: Callable[[Connection], T]) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._transact, work, "BEGIN", None)

    async def _write(self, work: Callable[[Connection], T], scope: Scope, flush: bool) -> T:
        self._queued.append(write := _Write(work, flush))
        self._thread.submit(self._commit_queued)
        result: T = await asyncio.wrap_future(write.outcome)
        return result

    async def scrub(self) -> None:
        """Deleted rows are overwritten in the file, and this takes their old pages out of the log."""
        await asyncio.wrap_future(
            self._thread.submit(lambda: self._driver.execute(_EMPTY_THE_LOG).fetchall())
        )

    def _commit_queued(self) -> None:
        """The writes that are waiting share a transaction, and so a flush. Each may still fail alone."""
        taken = (self._queued.popleft() for _ in range(min(len(self._queued), _MOST_IN_ONE_COMMIT)))
        writes = [write for write in taken if write.outcome.set_running_or_notify_cancel()]
        if not writes:
            return

        def work_all(connection: Connection) -> list[tuple[Any, BaseException | None]]:
            if len(writes) == 1:
                return [(writes[0].work(connection), None)]
            return [self._in_savepoint(write.work) for write in writes]

        synchronous = "FULL" if any(write.flush for write in writes) else "NORMAL"
        try:
            outcomes = self._transact(work_all, "BEGIN IMMEDIATE", synchronous)
        except BaseException as failure:
            outcomes = [(None, failure)] * len(writes)
        for write, (result, error) in zip(writes, outcomes, strict=True):
            write.outcome.set_exception(error) if error else write.outcome.set_result(result)

    def _in_savepoint(self, work: Callable[[Connection], Any]) -> tuple[Any, BaseException | None]:
        self._driver.execute("SAVEPOINT write")
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = work(self._connection), None
        except _FAILURES:
            raise  # such as a full disk, at which SQLite may have rolled all of them back
        except Exception as error:
            self._driver.execute("ROLLBACK TO write")
            outcome = None, error
        self._driver.execute("RELEASE write")
        return outcome

    def _transact(self, work: Callable[[Connection], T], begin: str, synchronous: str | None) -> T:
        try:
            if synchronous and synchronous != self._synchronous:
                self._driver.execute(f"PRAGMA synchronous = {synchronous}")
                self._synchronous = synchronous
            with self._connection.begin():
                self._driver.execute(begin)
                return work(self._connection)
        except _FAILURES as error:
            raise Unavailable(f"the database failed: {getattr(error, 'orig', error)}") from error
