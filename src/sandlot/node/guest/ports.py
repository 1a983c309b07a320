"""Servers inside a sandbox. Init dials them for its owner, since most listen on its loopback alone."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator

from sandlot.model.errors import Forbidden, NoCapacity, PortClosed
from sandlot.model.network.addresses import GUEST
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.sandboxes.sandbox import INIT_PORT
from sandlot.node.guest.guest import Guest, Use
from sandlot.node.link import wire
from sandlot.node.link.wire import Op
from sandlot.node.network.proxy.peers import LentStream
from sandlot.node.network.proxy.streams import Tcp

_MAX_STREAMS = 256  # each costs init two threads
_CONNECT_SECONDS = 10


async def is_open(guest: Guest, port: int) -> bool:
    with guest.use():
        reply = await guest.link.call(Op.PROBE_PORT, port)
    return not reply.error and bool(reply.number())


@contextlib.asynccontextmanager
async def dial(guest: Guest, port: int, half_close: bool) -> AsyncIterator[Duplex]:
    if guest.streams_in >= _MAX_STREAMS:
        raise NoCapacity(f"sandbox {guest.name} has {_MAX_STREAMS} requests open already")
    guest.streams_in += 1
    try:
        with guest.use(Use.WAIT):
            request = wire.request(Op.DIAL, port, half_close)
            async with guest.link.open_stream(request) as (reply, stream):
                if reply.error:
                    raise PortClosed(f"nothing listens on port {port} of sandbox {guest.name}")
                yield stream
    finally:
        guest.streams_in -= 1


@contextlib.asynccontextmanager
async def dial_from(guest: Guest, group: str, port: int) -> AsyncIterator[Duplex]:
    """From the gateway, since the sandbox's tools trust whatever reaches their ports on loopback."""
    if port == INIT_PORT:
        raise Forbidden(f"port {port} is Sandlot's own")
    with guest.use(Use.WAIT), contextlib.ExitStack() as held:
        tcp = Tcp(await guest.ask_keeper("socket", kind=socket.SOCK_STREAM))
        stream, listener = LentStream(tcp), guest.proxy_listener
        held.callback(lambda: tcp.close(reset=not stream.is_complete))
        if not (listener and listener.is_in(group)):
            raise PortClosed(f"sandbox {guest.name} is not in the group {group} just now")
        if not listener.has_room_for_peer:
            raise NoCapacity(f"sandbox {guest.name} has too many connections (max_connections)")
        held.enter_context(listener.inbound(stream, group))
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                await stream.connect(GUEST, port)
        except OSError:
            closed = f"nothing listens on port {port} of sandbox {guest.name}"
            raise PortClosed(f"{closed}, or only on its 127.0.0.1") from None
        yield stream
