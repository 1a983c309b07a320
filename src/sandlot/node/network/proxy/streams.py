"""Implements `Duplex` over TCP and TLS. Nothing is buffered, so a slow reader slows the writer."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
import struct

from sandlot.model.protocols.duplex import Duplex

_PIECE_BYTES = 256 * 1024
_RECORD_BYTES = 16 * 1024
_HANDSHAKE_SECONDS = 30


class Tcp:
    def __init__(self, endpoint: socket.socket) -> None:
        endpoint.setblocking(False)
        endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        endpoint.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._socket, self._loop = endpoint, asyncio.get_running_loop()
        self.unread = b""  # pushed back for the next `read`
        self.sent = self.received = 0

    async def connect(self, address: str, port: int) -> None:
        await self._loop.sock_connect(self._socket, (address, port))

    async def read(self) -> bytes:
        """Unlike the event loop's `sock_recv`, it loses nothing if it is cancelled."""
        if data := self.unread:
            self.unread = b""
            return data
        await asyncio.sleep(0)  # or a fast stream would keep the event loop to itself
        while True:
            try:
                data = self._socket.recv(_PIECE_BYTES)
            except BlockingIOError:
                await self._readable()
            else:
                self.received += len(data)
                return data

    async def _readable(self) -> None:
        ready = asyncio.Event()
        self._loop.add_reader(self._socket.fileno(), ready.set)
        try:
            await ready.wait()
        finally:
            self._stop_watching()

    def _stop_watching(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket.fileno())

    async def write(self, data: bytes) -> None:
        self.sent += len(data)
        await self._loop.sock_sendall(self._socket, data)

    async def write_eof(self) -> None:
        with contextlib.suppress(OSError):  # the other side may have closed already
            self._socket.shutdown(socket.SHUT_WR)

    def is_quiet(self) -> bool:
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self, *, reset: bool = False) -> None:
        """A reset drops unsent data, and the peer cannot mistake it for a normal end."""
        self._stop_watching()
        if reset:
            with contextlib.suppress(OSError):
                self._socket.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
        self._socket.close()


class Tls:
    """TLS over a `Duplex`, since asyncio's cannot start from a hello that has already been read."""

    def __init__(self, inner: Duplex, context: ssl.SSLContext, server_name: str | None) -> None:
        self._inner, self._in, self._out = inner, ssl.MemoryBIO(), ssl.MemoryBIO()
        self._ssl = context.wrap_bio(self._in, self._out, server_name is None, server_name)
        self._writing = asyncio.Lock()
        self._ended = False

    @classmethod
    async def start(
        cls, inner: Duplex, context: ssl.SSLContext, server_name: str | None = None
    ) -> Tls:
        """Does the handshake as the server or, if `server_name` is given, as the client."""
        tls = cls(inner, context, server_name)
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            while True:
                try:
                    tls._ssl.do_handshake()
                    break
                except ssl.SSLWantReadError:
                    await tls._flush()
                    await tls._fill()
        await tls._flush()
        return tls

    async def _fill(self) -> None:
        if data := await self._inner.read():
            self._in.write(data)
        else:
            self._in.write_eof()

    async def _flush(self) -> None:
        async with self._writing:
            if data := self._out.read():
                await self._inner.write(data)

    async def read(self) -> bytes:
        pieces: list[bytes] = []
        while not self._ended:
            try:
                pieces.append(self._ssl.read(_RECORD_BYTES))
                self._ended = not pieces[-1]
            except ssl.SSLWantReadError:
                if pieces:
                    break
                if self._out.pending and not self._writing.locked():
                    await self._flush()
                await self._fill()
            except (ssl.SSLZeroReturnError, ssl.SSLEOFError):  # many send no close_notify
                self._ended = True
        return b"".join(pieces)

    async def write(self, data: bytes) -> None:
        self._ssl.write(data)
        await self._flush()

    async def write_eof(self) -> None:
        with contextlib.suppress(ssl.SSLError):  # do not wait for the peer's close_notify
            self._ssl.unwrap()
        await self._flush()
        await self._inner.write_eof()
