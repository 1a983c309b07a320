"""Sends a server's writes, locks and announcements over one connection, so that they keep their order."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import itertools
import json
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from sqlalchemy import Connection

from sandlot.model.errors import Unavailable
from sandlot.store.sql.database import WRITTEN, Scope
from sandlot.store.sql.postgres.connections import (
    CommitInDoubt,
    Connector,
    Session,
    literal,
    unreachable,
)
from sandlot.store.sql.postgres.scopes import ScopeLocks

T = TypeVar("T")

CHANNEL = "sandlot"
RELEASED, EVERYTHING = "released", "everything"
_GATHER_SECONDS = 0.002  # announcements wait this long, to share a transaction
_WRITTEN_SECONDS = 0.05  # the news of a write waits this long for other news; followers are as slow
_DOUBT_POLL_SECONDS = 0.1


def notify(sender: str, topic: str, subject: str = "", serial: int = 0) -> str:
    """`serial` keeps PostgreSQL from merging equal notifications."""
    return f"NOTIFY {CHANNEL}, {literal(json.dumps([sender, topic, subject, serial]))}"


def _unflushed(*statements: str) -> str:
    """A transaction that a crash of PostgreSQL may lose, unless a flushed one has followed it."""
    return "; ".join(["BEGIN; SET LOCAL synchronous_commit = off", *statements, "COMMIT"])


class Writer:
    def __init__(self, connector: Connector, server_id: str) -> None:
        self._id, self._me = server_id, literal(server_id)
        self._thread = ThreadPoolExecutor(1, "database")
        self._session = Session(connector, self._catch_up)
        self._unsent_locks: collections.deque[tuple[str, bool]] = collections.deque()
        self._unsent_news: collections.deque[str] = collections.deque()
        self._timers: set[float] = set()  # by their delay
        self._closed = False
        self._serials = itertools.count(1)
        # Only the writer's thread uses these.
        self._joined = self._has_written = False
        self._locks: set[str] = set()
        self._changed_locks: set[str] = set()
        self._doubt: tuple[int, Future[bool]] | None = None

    async def join(self, work: Callable[[Connection], None]) -> None:
        """Runs the first transaction, which adds this server's row."""

        def transact() -> None:
            self._session.execute(ScopeLocks(None).begin())
            self._session.finish(work)
            self._joined = True

        await asyncio.wrap_future(self._thread.submit(transact))

    async def leave(self) -> None:
        def disconnect() -> None:
            with contextlib.suppress(Unavailable):  # the others then evict this server
                if self._joined:
                    goodbye = notify(self._id, EVERYTHING)
                    self._session.execute(f"DELETE FROM servers WHERE id = {self._me}; {goodbye}")
            self._session.close()

        self._closed = True
        await asyncio.wrap_future(self._thread.submit(disconnect))
        self._thread.shutdown()

    async def write(self, work: Callable[[Connection], T], scope: Scope) -> T:
        try:
            transaction = self._thread.submit(self._transact, work, ScopeLocks(scope))
            result, committed = await asyncio.wrap_future(transaction)
        finally:
            self._send_within(_WRITTEN_SECONDS, self._send_all)
        # A caller that is told of a failure undoes its work, so it must wait for the truth.
        while committed and not committed.done():
            await asyncio.sleep(_DOUBT_POLL_SECONDS)
        if committed and not committed.result():
            raise unreachable()
        return result

    def _transact(
        self, work: Callable[[Connection], T], locks: ScopeLocks
    ) -> tuple[T, Future[bool] | None]:
        """It notifies nobody: PostgreSQL lets one notifying transaction commit and flush at a time."""

        def within_scope(connection: Connection) -> T:
            with locks.extensible(connection):
                return work(connection)

        serial = next(self._serials)
        mark = f"UPDATE servers SET writes = {serial} WHERE id = {self._me} RETURNING 1"
        if not self._session.execute("; ".join([locks.begin(), mark, *self._lock_changes()])):
            self._session.close()
            raise unreachable()  # this server was evicted, and others have its locks
        try:
            result = self._session.finish(within_scope)
        except CommitInDoubt as doubt:
            self._doubt = serial, Future()
            return doubt.result, self._doubt[1]
        self._changed_locks.clear()
        self._has_written = True
        return result, None

    def _catch_up(self) -> None:
        """After a reconnect, finds out whether a commit in doubt arrived, and stores the locks again."""
        if not self._joined:
            return
        # The old connection's transaction has that row locked for as long as it may still commit.
        last_write = f"SELECT writes FROM servers WHERE id = {self._me} FOR SHARE"
        if (rows := self._session.execute_once(last_write)) and self._doubt:
            (serial, committed), self._doubt = self._doubt, None
            committed.set_result(rows[0][0] == serial)
        forget = f"DELETE FROM locks WHERE server_id = {self._me} AND name <> ALL ({{}}::text[])"
        names = f"ARRAY[{', '.join(map(literal, self._locks))}]"
        statements = [forget.format(names), *map(self._insert, self._locks)]
        self._session.execute_once("; ".join([*statements, notify(self._id, EVERYTHING)]))

    def _insert(self, name: str) -> str:
        return f"INSERT INTO locks VALUES ({literal(name)}, {self._me}) ON CONFLICT DO NOTHING"

    def _delete(self, name: str) -> str:
        return f"DELETE FROM locks WHERE name = {literal(name)} AND server_id = {self._me}"

    def try_lock(self, name: str) -> asyncio.Future[bool]:
        def attempt() -> bool:
            own = f"SELECT 1 FROM locks WHERE name = {literal(name)} AND server_id = {self._me}"
            if self._execute_after_unsent(f"{self._insert(name)}; {own}"):
                self._locks.add(name)
            return name in self._locks

        return asyncio.wrap_future(self._thread.submit(attempt))

    def lock_soon(self, name: str) -> None:
        self._unsent_locks.append((name, True))
        self._send_within(
            0, self._send
        )  # by then a write has often been queued, and takes it along

    def unlock_soon(self, name: str) -> None:
        self._unsent_locks.append((name, False))
        self.announce_soon(RELEASED, name)

    def announce_soon(self, topic: str, subject: str) -> None:
        self._unsent_news.append(notify(self._id, topic, subject, next(self._serials)))
        self._send_within(_GATHER_SECONDS, self._send)

    def _send_within(self, seconds: float, send: Callable[[], None]) -> None:
        def start() -> None:
            self._timers.remove(seconds)
            if not self._closed:
                self._thread.submit(send)  # a failure is made up for by `_catch_up`

        if seconds not in self._timers:
            self._timers.add(seconds)
            asyncio.get_running_loop().call_later(seconds, start)

    def reconnect_if_lost(self) -> None:
        if not self._session.connection:
            self._send_within(0, self._send)

    async def flush(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._send))

    def _send(self) -> None:
        unsent = self._unsent_locks or self._changed_locks or self._unsent_news
        if unsent or not self._session.connection:
            self._execute_after_unsent("SELECT")

    def _send_all(self) -> None:
        if self._has_written:
            self._execute_after_unsent("SELECT")

    def _lock_changes(self) -> list[str]:
        """The statements that bring the table up to date. Clear `_changed_locks` once they commit."""
        for _ in range(len(self._unsent_locks)):
            name, is_held = self._unsent_locks.popleft()
            self._locks.add(name) if is_held else self._locks.discard(name)
            self._changed_locks.add(name)
        return [
            self._insert(name) if name in self._locks else self._delete(name)
            for name in self._changed_locks
        ]

    def _execute_after_unsent(self, statements: str) -> list[Any]:
        # The news is taken first, so that no release is announced before it is stored.
        news = [self._unsent_news.popleft() for _ in range(len(self._unsent_news))]
        news += [notify(self._id, WRITTEN)] if self._has_written else []
        unsent, self._has_written = [*self._lock_changes(), *news], False
        rows = self._session.execute(f"{_unflushed(*unsent) if unsent else ''}; {statements}")
        self._changed_locks.clear()
        return rows
