"""Connections to one sandbox's init. Each carries one exchange at a time, and is then reused."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from sandlot.model.errors import SandlotError, Unavailable
from sandlot.node import wire
from sandlot.node.addresses import GUEST, INIT_PORT
from sandlot.node.wire import Garbled, Op, Reply

PATIENCE = 120.0
_CONNECT_PATIENCE = 30.0
_MAX_EXCHANGE_BYTES = 8 << 20
_MAX_SPARE = 4


class Cut(Unavailable):
    """The connection broke. The request may or may not have been carried out."""


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def exchange(self, requests: Sequence[bytes], patience: float | None) -> list[Reply]:
        """Sends all the requests at once, and returns their replies in order."""
        replies, budget = [], _MAX_EXCHANGE_BYTES
        try:
            if self._writer.is_closing():
                raise ConnectionResetError
            self._writer.writelines(requests)
            async with asyncio.timeout(patience):
                for _ in requests:
                    (size,) = wire.LENGTH.unpack(await self._reader.readexactly(wire.LENGTH.size))
                    budget -= size
                    if size > wire.MAX_FRAME_BYTES or budget < 0:
                        raise Garbled("an oversized reply")
                    replies.append(Reply(await self._reader.readexactly(size)))
        except TimeoutError:
            raise Unavailable("the sandbox did not answer in time") from None
        except (OSError, asyncio.IncompleteReadError):
            raise Cut("the connection to the sandbox broke") from None
        return replies

    def close(self) -> None:
        self._writer.transport.abort()


class Link:
    def __init__(self, new_socket: Callable[[], Awaitable[socket.socket]], token: str) -> None:
        self._new_socket = new_socket
        self.token = token
        self._spare: list[Connection] = []
        self._open: set[Connection] = set()
        self._connecting: set[asyncio.Timeout] = set()
        self._closed: Callable[[], SandlotError] | None = None

    async def exchange(
        self, requests: Sequence[bytes], *, patience: float | None = PATIENCE, repeat: bool = True
    ) -> list[Reply]:
        """`repeat` says that the requests may be sent again if the connection is cut."""
        if repeat:
            with contextlib.suppress(Cut):
                return await self.exchange(requests, patience=patience, repeat=False)
            self.drop_spares()
        async with self.connection() as connection:
            return await connection.exchange(requests, patience)

    async def call(self, op: Op, *fields: wire.Field, patience: float | None = PATIENCE) -> Reply:
        return (await self.exchange([wire.request(op, *fields)], patience=patience))[0]

    @contextlib.asynccontextmanager
    async def connection(self, *, reuse: bool = True) -> AsyncIterator[Connection]:
        connection, sound = None, False
        try:
            connection = self._spare.pop() if self._spare else await self._connect()
            yield connection
            sound = True
        except Unavailable:
            if self._closed:
                raise self._closed() from None
            raise
        finally:
            if connection and sound and reuse and len(self._spare) < _MAX_SPARE:
                self._spare.append(connection)
            elif connection:
                self._drop(connection)

    async def _connect(self) -> Connection:
        if self._closed:
            raise self._closed()
        try:
            async with asyncio.timeout(_CONNECT_PATIENCE) as timeout:
                self._connecting.add(timeout)
                return await self._greet(await self._dial())
        except OSError as error:
            raise Unavailable(f"the sandbox cannot be reached: {error!r}") from None
        finally:
            self._connecting.discard(timeout)

    async def _dial(self) -> Connection:
        while True:
            with contextlib.ExitStack() as undo, contextlib.suppress(ConnectionRefusedError):
                endpoint = undo.enter_context(await self._new_socket())
                endpoint.setblocking(False)
                endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await asyncio.get_running_loop().sock_connect(endpoint, (GUEST, INIT_PORT))
                streams = await asyncio.open_connection(sock=endpoint, limit=wire.MAX_FRAME_BYTES)
                undo.pop_all()
                return Connection(*streams)
            await asyncio.sleep(0.002)  # just after a boot, init may not be listening yet

    async def _greet(self, connection: Connection) -> Connection:
        self._open.add(connection)
        try:
            (reply,) = await connection.exchange(
                [wire.request(Op.HELLO, self.token.encode())], None
            )
            if reply.error or not reply.number(most=wire.PROTOCOL_VERSION):
                raise Garbled("a refused greeting")
        except BaseException:
            self._drop(connection)
            raise
        return connection

    def _drop(self, connection: Connection) -> None:
        self._open.discard(connection)
        connection.close()

    def drop_spares(self) -> None:
        """Each connection costs init a thread and its buffers."""
        while self._spare:
            self._drop(self._spare.pop())

    def close(self, error: Callable[[], SandlotError]) -> None:
        """A dead sandbox resets no connection, so whoever waits on one is given `error`."""
        self._closed = error
        self.drop_spares()
        for connection in list(self._open):
            self._drop(connection)
        for timeout in self._connecting:
            if not timeout.expired():
                timeout.reschedule(0)
