"""The node's part in private networks. Control knows who is in a group, and relays between the nodes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sandlot.model.ids import new_id
from sandlot.model.network.peers import Peer, PeerQuery
from sandlot.model.protocols.duplex import Duplex
from sandlot.node.network.proxy.streams import Tcp

T = TypeVar("T")

_LOOKUP_SECONDS, _CONNECT_SECONDS = 5, 120  # the second has time for a resume


class LentStream:
    """A connection that control reads and writes, and that the node can cut at any moment."""

    def __init__(self, tcp: Tcp) -> None:
        self.tcp = tcp
        self.ended = asyncio.Event()
        self._has_read_all = self._has_written_all = False
        self._calls: set[asyncio.Future[Any]] = set()

    @property
    def is_complete(self) -> bool:
        return self._has_read_all and self._has_written_all

    def cut(self) -> None:
        self.ended.set()
        for call in self._calls:
            call.cancel()

    async def _unless_cut(self, work: Coroutine[Any, Any, T]) -> T:
        self._calls.add(call := asyncio.ensure_future(work))
        try:
            if self.ended.is_set():
                call.cancel()
            await asyncio.wait([call])
        finally:
            self._calls.discard(call)
            call.cancel()
        if call.cancelled():
            raise ConnectionResetError("the connection was cut")
        return call.result()

    async def connect(self, address: str, port: int) -> None:
        await self._unless_cut(self.tcp.connect(address, port))

    async def read(self) -> bytes:
        data = await self._unless_cut(self.tcp.read())
        self._has_read_all = not data
        return data

    async def write(self, data: bytes) -> None:
        await self._unless_cut(self.tcp.write(data))

    async def write_eof(self) -> None:
        await self._unless_cut(self.tcp.write_eof())
        self._has_written_all = True


@dataclass
class _Pending:
    query: PeerQuery
    stream: LentStream | None
    answer: asyncio.Future[Peer | None] = field(default_factory=asyncio.Future)


class PeerQueries:
    """Holds the sandboxes' questions until a server has fetched and answered them."""

    def __init__(self) -> None:
        self._pending: dict[str, _Pending] = {}
        self._unfetched: dict[str, PeerQuery] = {}
        self._arrived = asyncio.Event()

    @contextlib.contextmanager
    def _asking(
        self, query: PeerQuery, stream: LentStream | None
    ) -> Iterator[Awaitable[Peer | None]]:
        pending = self._pending[query.id] = _Pending(query, stream)
        self._unfetched[query.id] = query
        self._arrived.set()
        try:
            yield pending.answer
        finally:
            del self._pending[query.id]
            self._unfetched.pop(query.id, None)

    async def ask(
        self,
        sandbox_id: str,
        generation: int,
        host: str,
        connection: tuple[int, LentStream] | None = None,
    ) -> Peer | None:
        """None if no peer has that name or address. Raises OSError without an answer."""
        port, stream = connection or (None, None)
        query = PeerQuery(new_id("peer"), sandbox_id, generation, host, port)
        with self._asking(query, stream) as answer:
            async with asyncio.timeout(_CONNECT_SECONDS if stream else _LOOKUP_SECONDS):
                return await answer

    async def next(self) -> list[PeerQuery]:
        while not self._unfetched:
            self._arrived.clear()
            await self._arrived.wait()
        queries, self._unfetched = self._unfetched, {}
        return list(queries.values())

    def answer(self, query: PeerQuery, peer: Peer | None) -> LentStream | None:
        if not (pending := self._pending.get(query.id)) or pending.answer.done():
            return None
        pending.answer.set_result(peer)
        return pending.stream

    @contextlib.asynccontextmanager
    async def accept(self, query: PeerQuery, peer: Peer) -> AsyncIterator[Duplex]:
        if not (stream := self.answer(query, peer)):
            raise ConnectionResetError("the sandbox no longer waits for this connection")
        try:
            yield stream
        finally:
            stream.cut()
