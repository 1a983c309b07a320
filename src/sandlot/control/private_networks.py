"""Answers the nodes' questions about private networks, and relays each connection between two peers."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import random
import time

from sqlalchemy import Connection

from sandlot.control.context import Context
from sandlot.control.sandboxes.resuming import Resuming
from sandlot.control.services import Services
from sandlot.model.access.team import Caller
from sandlot.model.errors import PortClosed, SandlotError, ServiceFailed
from sandlot.model.network.peers import Peer, PeerQuery
from sandlot.model.protocols.duplex import Duplex, relay
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import State
from sandlot.model.tasks import Tasks
from sandlot.store import peer_names, sandboxes
from sandlot.store.sandboxes import SandboxRecord

# The proxy accepts a connection before it is known whether anything listens, so a script that waits
# for a port goes on too early. What it starts is kept waiting instead, while the peer is this new.
_STARTING_SECONDS = 30.0
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.05, 1.0


def _choose(connection: Connection, query: PeerQuery) -> tuple[Peer, SandboxRecord | None] | None:
    """One of those that have the name: a running one, or else one that a connection may resume."""
    found = peer_names.find(connection, query.sandbox_id, query.host)
    random.shuffle(found)
    asleep = None
    for peer in found:
        record = sandboxes.find(connection, peer.sandbox_id)
        if not record or record.state in (State.STARTING, State.ENDING):
            continue
        if not record.pause:
            return peer, record
        asleep = (peer, record) if record.spec.auto_resume else asleep
    if asleep or not found:
        return asleep
    return dataclasses.replace(found[0], error="that sandbox is not running"), None


class PrivateNetworks:
    def __init__(self, context: Context, resuming: Resuming, services: Services) -> None:
        self._services = services
        self._db, self._node, self._resuming = context.db, context.node, resuming

    async def forever(self) -> None:
        tasks = Tasks()
        try:
            while True:
                for query in await self._node.egress.next_peer_queries():
                    tasks.start(self._serve(query))
        finally:
            await tasks.stop()

    async def _serve(self, query: PeerQuery) -> None:
        egress = self._node.egress
        # Either end may leave at any moment. A node that gets no answer refuses.
        with contextlib.suppress(SandlotError, OSError):
            peer, record = await self._db.read(lambda c: _choose(c, query)) or (None, None)
            if not (peer and record and query.port):
                await egress.answer_peer_query(query, peer)
                return
            async with contextlib.AsyncExitStack() as held:
                try:
                    server = await self._connect(held, record, peer.group, query.port)
                except SandlotError as error:
                    failed = dataclasses.replace(peer, error=error.message)
                    await egress.answer_peer_query(query, failed)
                    return
                await relay(await held.enter_async_context(egress.accept(query, peer)), server)

    async def _connect(
        self, held: contextlib.AsyncExitStack, record: SandboxRecord, group: str, port: int
    ) -> Duplex:
        began, delay = record.created_at, _FIRST_RETRY_SECONDS
        if record.state != State.RUNNING:
            record = await self._resuming.wake(
                caller := Caller(record.project_id, SYSTEM), record.id
            )
            if record.spec.entrypoint:  # which may be starting anew
                with contextlib.suppress(ServiceFailed):
                    await self._services.start(caller, record.id, again=False)
            began = time.time()
        while True:
            try:
                return await held.enter_async_context(
                    self._node.sandbox(record.ref).dial_from(group, port)
                )
            except PortClosed:
                if time.time() > began + _STARTING_SECONDS:
                    raise
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
