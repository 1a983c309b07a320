"""Stores the connections that the proxy reports, and logs events for them."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Sequence

import sqlalchemy

from sandlot.control.context import Context
from sandlot.model import codec
from sandlot.model.access.team import Caller
from sandlot.model.errors import Unavailable
from sandlot.model.network.policy import Connection
from sandlot.model.outage import Outage
from sandlot.model.paging import Page
from sandlot.model.protocols.node import SandboxRef
from sandlot.model.records.events import SYSTEM
from sandlot.store import connections, events, network_report, sandboxes
from sandlot.store.sandboxes import SandboxRecord

log = logging.getLogger(__name__)

_PACE_SECONDS = 0.1
_MAX_UNSTORED = 50_000


class Connections:
    def __init__(self, context: Context) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._unstored: list[tuple[str, Connection]] = []
        self._storing = asyncio.Lock()

    async def take_over(self) -> None:
        """A single server's proxy stops with it, so closes the connections that were left open."""
        if self._context.peers.alone:
            await self._db.write(lambda c: self.close_open(c, "the server stopped"), flush=False)

    def close_open(
        self, connection: sqlalchemy.Connection, why: str, sandbox_id: str | None = None
    ) -> None:
        now, found = codec.moment(time.time()), connections.still_open(connection, sandbox_id)
        ended = [(id, dataclasses.replace(record, ended_at=now, error=why)) for id, record in found]
        self._write(connection, ended)

    async def forever(self) -> None:
        while True:
            for sandbox_id, records in (await self._node.egress.next_connections()).items():
                self._unstored += [(sandbox_id, record) for record in records]
            await self.store()
            await asyncio.sleep(_PACE_SECONDS)

    async def catch_up(self, sandbox: SandboxRecord) -> None:
        """Stores the sandbox's connections so far, so that they precede its next event."""
        await self._fetch(sandbox.ref)

    async def _fetch(self, ref: SandboxRef) -> None:
        taken = await self._node.egress.take_connections(ref)
        self._unstored += [(ref.sandbox_id, record) for record in taken]
        await self.store()

    async def catch_up_all(self) -> None:
        with contextlib.suppress(Outage):
            for record in await self._db.read(sandboxes.awake) if self._context.peers.alone else ():
                await self.catch_up(record)
        await self.store()

    async def page(
        self,
        caller: Caller,
        sandbox_id: str,
        cursor: str | None,
        limit: int,
        *,
        newest_first: bool = False,
    ) -> Page[Connection]:
        await self.catch_up(sandbox := await self._context.sandbox(caller, sandbox_id))
        return await self._db.read(
            lambda c: connections.page(c, sandbox.id, cursor, limit, newest_first)
        )

    async def report(self, ref: SandboxRef, since: float, *, failed: bool) -> str | None:
        """Describes the connections that were refused, in lines for a person or a model."""
        await self._fetch(ref)
        return await self._db.read(
            lambda c: network_report.since(c, ref.sandbox_id, since, failed=failed)
        )

    async def store(self) -> None:
        """Stores the pending connections, including those left over from an outage."""
        async with self._storing:
            batch, self._unstored = self._unstored, []
            try:
                if batch:
                    scope = list({sandbox_id for sandbox_id, _ in batch})
                    await self._db.write(lambda c: self._write(c, batch), scope, flush=False)
            except Unavailable as error:
                if not isinstance(error, Outage):
                    log.warning("connections will be stored later: %s", error)
                self._unstored = (batch + self._unstored)[:_MAX_UNSTORED]

    def _write(
        self, connection: sqlalchemy.Connection, batch: Sequence[tuple[str, Connection]]
    ) -> None:
        logs: dict[str, _SandboxLog] = {}
        for sandbox_id, record in batch:
            if sandbox_id not in logs and (sandbox := sandboxes.find(connection, sandbox_id)):
                logs[sandbox_id] = _SandboxLog(
                    connection, sandbox, self._context.limits.connections
                )
            if sandbox_id in logs:
                logs[sandbox_id].add(record)


class _SandboxLog:
    """Allowed and refused connections have separate budgets, so a flood of one cannot hide the other."""

    def __init__(
        self, connection: sqlalchemy.Connection, sandbox: SandboxRecord, budget: int
    ) -> None:
        self._connection, self._sandbox, self._budget = connection, sandbox, budget
        self._counts: dict[bool, int] = {}

    def _log(self, kind: str, record: Connection, *fields: str, **more: object) -> None:
        data = {name: getattr(record, name) for name in ("id", "host", "port", *fields)}
        events.append(self._connection, self._sandbox, SYSTEM, kind, **data, **more)

    def _has_room(self, allowed: bool) -> bool:
        if allowed not in self._counts:
            self._counts[allowed] = connections.count(
                self._connection, self._sandbox.id, allowed=allowed
            )
        self._counts[allowed] += 1
        return self._counts[allowed] <= self._budget

    def add(self, record: Connection) -> None:
        if before := connections.find(self._connection, record.id):
            if before.ended_at:
                return
            connections.update(self._connection, record)
        elif self._has_room(record.allowed):
            connections.insert(self._connection, self._sandbox.id, record)
            kind = "connection.opened" if record.allowed else "connection.refused"
            self._log(kind, record, "at", "protocol", "rule", "address")
        else:
            self._tally(record)
            return
        for name in record.secrets:
            if not before or name not in before.secrets:
                self._log("secret.used", record, name=name)
        if record.allowed and record.ended_at:
            self._log("connection.closed", record, "bytes_sent", "bytes_received", "error")

    def _tally(self, record: Connection) -> None:
        if not record.ended_at:
            return
        id = f"{'allowed' if record.allowed else 'refused'}{self._sandbox.id}"
        if not (tally := connections.find(self._connection, id)):
            rule = f"past the {self._budget} that are recorded one by one"
            tally = Connection(
                id, record.at, "*", 0, "tcp", record.allowed, rule, record.at, count=0
            )
            connections.insert(self._connection, self._sandbox.id, tally)
            self._log("connection.tallied", tally, "allowed", "rule")
        more = dataclasses.replace(
            tally,
            ended_at=record.ended_at,
            count=tally.count + 1,
            bytes_sent=tally.bytes_sent + record.bytes_sent,
            bytes_received=tally.bytes_received + record.bytes_received,
            secrets=sorted({*tally.secrets, *record.secrets}),
        )
        connections.update(self._connection, more)
