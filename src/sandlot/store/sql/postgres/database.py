"""Implements `Database` on PostgreSQL, with one thread that writes and a few that read."""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import Connection, select

from sandlot.model.errors import Conflict, HostNotReady, Unavailable
from sandlot.model.ids import new_id
from sandlot.store.sql import sealed
from sandlot.store.sql.database import Database, Scope, migrate
from sandlot.store.sql.postgres import scopes
from sandlot.store.sql.postgres.connections import CommitInDoubt, Connector, Session, unreachable
from sandlot.store.sql.postgres.heartbeat import BEAT_SECONDS, Callbacks, Heartbeat
from sandlot.store.sql.postgres.peers import SharedPeers
from sandlot.store.sql.postgres.writer import EVERYTHING, Writer
from sandlot.store.sql.schema import master_key, servers

T = TypeVar("T")

_READERS = 4
_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.002, 0.1


class PostgresDatabase(Database):
    """Calls `on_evicted` if the other servers took this one for dead. It can then write no more."""

    def __init__(
        self,
        url: str,
        key_fingerprint: str,
        cipher: sealed.Cipher,
        on_evicted: Callable[[], None],
        *,
        alone: bool,
        must_exist: bool = False,
    ) -> None:
        self._must_exist = must_exist
        self._id, self._fingerprint = new_id("srv"), key_fingerprint
        self._on_evicted, self._open = on_evicted, False
        self._connector = Connector(url)
        sealed.ciphers[self._connector.engine.dialect] = cipher
        self._writer = Writer(self._connector, self._id)
        self._readers = ThreadPoolExecutor(_READERS, "database-reader")
        self._sessions: dict[int, Session] = {}
        self._heartbeat: Heartbeat | None = None
        super().__init__(SharedPeers(self._writer, self._query, self._id, alone=alone))

    async def open(self) -> None:
        try:
            await self._writer.join(self._join)
            self._start_heartbeat()
            await self._wait_for_conflicting_servers()
        except BaseException as error:
            await self.close()
            if isinstance(error, Unavailable | CommitInDoubt | sqlalchemy.exc.DBAPIError):
                cause = " ".join(str(getattr(error, "orig", error.__cause__) or error).split())
                raise HostNotReady(f"database_url cannot be used: {cause}") from None
            raise

    def _join(self, connection: Connection) -> None:
        if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
            raise HostNotReady(f"the database's encoding is {encoding}", "create it with UTF8")
        if self._must_exist and not sqlalchemy.inspect(connection).has_table("master_key"):
            raise HostNotReady(
                "the database at database_url is empty, and so not the one that this home has used",
                "correct it, or start in a new home",
            )
        migrate(connection)
        if not (known := connection.execute(select(master_key)).scalar()):
            connection.execute(master_key.insert(), {"fingerprint": self._fingerprint})
        elif known != self._fingerprint:
            raise HostNotReady(
                "this home's master.key is not the one that the database was written with",
                "copy master.key from the home of a server that uses that database",
            )
        row = {"id": self._id, "host": socket.gethostname(), "alone": self.peers.alone}
        connection.execute(servers.insert(), {**row, "beats": 0, "writes": 0})

    def _start_heartbeat(self) -> None:
        loop, self._open = asyncio.get_running_loop(), True

        def on_loop(callback: Callable[..., None]) -> Callable[..., None]:
            def if_open(*arguments: object) -> None:
                if self._open:
                    callback(*arguments)

            def hand_over(*arguments: object) -> None:
                if self._open:
                    loop.call_soon_threadsafe(if_open, *arguments)

            return hand_over

        callbacks = Callbacks(
            on_loop(self._on_announcement),
            on_loop(self._writer.reconnect_if_lost),
            on_loop(self._connected),
            on_loop(self._on_evicted),
        )
        self._heartbeat = Heartbeat(self._connector, self._id, callbacks)
        self._heartbeat.start()

    def _on_announcement(self, topic: str, subject: str) -> None:
        if topic == EVERYTHING:
            self.peers.resync_all()
        else:
            self.peers.deliver(topic, subject)

    def _connected(self) -> None:
        self._writer.announce_soon("connected", "")  # so that its connection is tried too
        self.peers.resync_all()

    async def _wait_for_conflicting_servers(self) -> None:
        """A server outside a cluster cannot share a database: each would end the other's sandboxes."""
        query = select(servers).where(servers.c.id != self._id)
        query = query if self.peers.alone else query.where(servers.c.alone)
        first: dict[str, int] = {}
        while others := await self.read(lambda c: c.execute(query).all()):
            for other in others:
                if other.beats > first.setdefault(other.id, other.beats):
                    raise Conflict(
                        f"a server on {other.host} uses this database",
                        "servers can share one only if they all use the same cluster",
                    )
            await asyncio.sleep(BEAT_SECONDS)

    async def close(self) -> None:
        self._open = False
        if self._heartbeat:
            self._heartbeat.stop()
        await self._writer.leave()
        await asyncio.to_thread(self._readers.shutdown)
        for session in self._sessions.values():
            session.close()

    def require_reachable(self) -> None:
        if self._heartbeat and self._heartbeat.is_failing:
            raise unreachable()

    async def _on_reader(self, work: Callable[[Session], T]) -> T:
        def run() -> T:
            if (thread := threading.get_ident()) not in self._sessions:
                self._sessions[thread] = Session(self._connector)
            return work(self._sessions[thread])

        return await asyncio.wrap_future(self._readers.submit(run))

    async def _query(self, statement: str) -> list[Any]:
        return await self._on_reader(lambda session: session.execute(statement))

    async def read(self, work: Callable[[Connection], T]) -> T:
        def transact(session: Session) -> Any:
            if not session.execute(begin):
                session.close()
                raise unreachable()  # this server was evicted, and must not act on what it reads
            try:
                return session.finish(work)
            except CommitInDoubt as doubt:
                return doubt.result

        listed = f"SELECT 1 FROM servers WHERE id = '{self._id}'"
        begin = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {listed}"
        result: T = await self._on_reader(transact)
        return result

    async def _write(self, work: Callable[[Connection], T], scope: Scope, flush: bool) -> T:
        """Always flushed, since the sandboxes do not go down with the database."""
        return await self._writer.write(work, scope)

    async def wait_for_writes(self) -> None:
        """Polls, since waiting for their locks would hold up the writes that come after them."""
        under_way, pause = set(await self._query(scopes.UNDER_WAY)), _FIRST_POLL_SECONDS
        while under_way:
            await asyncio.sleep(pause)
            under_way &= set(await self._query(scopes.UNDER_WAY))
            pause = min(2 * pause, _LAST_POLL_SECONDS)

    async def scrub(self) -> None:
        """Left to PostgreSQL's vacuum."""
