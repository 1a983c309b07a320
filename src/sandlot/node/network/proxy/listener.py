"""Accepts one sandbox's redirected connections and DNS queries, within limits on their rate and number."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sandlot.model.network.addresses import GATEWAY, PROXY_PORT
from sandlot.model.tasks import Tasks
from sandlot.node.network.proxy import dns_server
from sandlot.node.network.proxy.connection_log import record_of
from sandlot.node.network.proxy.context import SandboxContext
from sandlot.node.network.proxy.outbound import Outbound
from sandlot.node.network.proxy.peers import LentStream
from sandlot.node.network.proxy.policy import Refusal
from sandlot.node.network.proxy.session import Session
from sandlot.node.network.proxy.sniffing import Protocol
from sandlot.node.network.proxy.streams import Tcp

_SO_ORIGINAL_DST = 80
_MAX_LOOKUPS = 64
# Beyond a burst, arrivals wait in the kernel, so that one sandbox cannot occupy the server.
_PER_SECOND, _BURST_SECONDS = 250, 2.0


class _RateLimitedReader:
    def __init__(self, endpoint: socket.socket, take_one: Callable[[], None]) -> None:
        endpoint.setblocking(False)
        self._socket, self._take_one = endpoint, take_one
        self._loop = asyncio.get_running_loop()
        self._due = 0.0
        self._resuming: asyncio.TimerHandle | None = None

    def open(self) -> None:
        self._loop.add_reader(self._socket.fileno(), self._on_ready)

    def shut(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        if self._resuming:
            self._resuming.cancel()

    def _on_ready(self) -> None:
        with contextlib.suppress(OSError):
            self._take_one()
        now = time.monotonic()
        self._due = max(self._due, now - _BURST_SECONDS) + 1 / _PER_SECOND
        if self._due > now:
            self.shut()
            self._resuming = self._loop.call_later(self._due - now, self.open)


class ProxyListener:
    """Connections and queries wait in the kernel until `open` is called."""

    def __init__(self, listener: socket.socket, datagrams: socket.socket) -> None:
        self._listener, self._datagrams = listener, datagrams
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        for endpoint in listener, datagrams:
            endpoint.bind((GATEWAY, PROXY_PORT))
        listener.listen(512)
        self._readers = (
            _RateLimitedReader(listener, self._accept),
            _RateLimitedReader(datagrams, self._receive),
        )
        self._tasks = Tasks()
        self._sessions: dict[asyncio.Task[None], Outbound | None] = {}
        self._lookups: set[asyncio.Task[None]] = set()
        self._inbound: dict[LentStream, str] = {}  # from peers, with their groups
        self.is_open = False
        self._ended_bytes = self._max_connections = 0
        self.context: SandboxContext | None = None

    def transferred_bytes(self) -> int:
        """The total in both directions, over the listener's lifetime."""
        return self._ended_bytes + sum(sum(o.transferred()) for o in self._sessions.values() if o)

    def _on_session_done(self, task: asyncio.Task[None]) -> None:
        if outbound := self._sessions.pop(task):
            self._ended_bytes += sum(outbound.transferred())

    async def open(self, context: SandboxContext, max_connections: int) -> None:
        """Call it again after `context` changes. Returns once connections that are now forbidden have ended."""
        self.context, self._max_connections = context, max_connections
        if not self.is_open and self._listener.fileno() >= 0:
            self.is_open = True
            for reader in self._readers:
                reader.open()
        for stream, group in self._inbound.items():
            if not self.is_in(group):
                stream.cut()
        await _cancel([task for task, o in self._sessions.items() if o and o.must_end()])

    def is_in(self, group: str) -> bool:
        return bool(self.is_open and self.context and group in self.context.policy.groups)

    @property
    def has_room_for_peer(self) -> bool:
        return len(self._inbound) < self._max_connections

    @contextlib.contextmanager
    def inbound(self, stream: LentStream, group: str) -> Iterator[None]:
        """Cuts a peer's connection when the sandbox's own are cut, or when it leaves the group."""
        self._inbound[stream] = group
        try:
            yield
        finally:
            del self._inbound[stream]
            stream.cut()

    def _shut(self) -> None:
        if self.is_open:
            self.is_open = False
            for reader in self._readers:
                reader.shut()

    async def cut(self, why: str, *, and_shut: bool = False) -> None:
        if and_shut:
            self._shut()
        self._begin_cut(why)
        await _cancel([*self._sessions, *self._lookups])

    def _begin_cut(self, why: str) -> None:
        for outbound in filter(None, self._sessions.values()):
            outbound.cut_reason = why
        for stream in self._inbound:
            stream.cut()

    def close(self, why: str) -> None:
        self._shut()
        self._listener.close()
        self._datagrams.close()
        self._begin_cut(why)
        self._tasks.cancel()

    def report(self) -> None:
        for outbound in filter(None, self._sessions.values()):
            outbound.report()

    def _accept(self) -> None:
        assert self.context
        endpoint, _ = self._listener.accept()
        with contextlib.ExitStack() as undo:
            undo.callback(endpoint.close)
            original = endpoint.getsockopt(socket.SOL_IP, _SO_ORIGINAL_DST, 16)
            client = Tcp(endpoint)
            undo.pop_all()
        address, port = ipaddress.IPv4Address(original[4:8]), int.from_bytes(original[2:4])
        if len(self._sessions) >= self._max_connections:
            rule = f"limit: {self._max_connections} connections at once"
            host = self.context.names.name_of(address) or address
            refusal = Refusal(host, rule, "close some, or raise the setting max_connections")
            self.context.log(record_of(refusal, port, Protocol.TCP))
            client.close(reset=True)
            return
        outbound = None if port == dns_server.PORT else Outbound(self.context, address, port)
        task = self._tasks.start(
            Session(outbound, client).run() if outbound else self._serve_lookups(client)
        )
        self._sessions[task] = outbound
        task.add_done_callback(self._on_session_done)
        task.add_done_callback(lambda _: client.close())  # a cancelled task may never have run

    async def _serve_lookups(self, client: Tcp) -> None:
        assert self.context
        with contextlib.suppress(OSError):
            await dns_server.serve_stream(self.context, client)

    def _receive(self) -> None:
        packet, sender = self._datagrams.recvfrom(dns_server.MAX_QUERY_BYTES)
        if len(self._lookups) < _MAX_LOOKUPS:
            task = self._tasks.start(self._answer(packet, sender))
            self._lookups.add(task)
            task.add_done_callback(self._lookups.discard)

    async def _answer(self, packet: bytes, sender: Any) -> None:
        assert self.context
        if reply := await dns_server.answer(self.context, packet):
            with contextlib.suppress(OSError):
                self._datagrams.sendto(reply, sender)


async def _cancel(tasks: Iterable[asyncio.Task[None]]) -> None:
    if stopping := [task for task in tasks if task.cancel()]:
        await asyncio.wait(stopping)
