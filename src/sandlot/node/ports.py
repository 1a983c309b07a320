"""Servers inside a sandbox. Init dials them, since most listen on its loopback alone."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from sandlot.model.duplex import Duplex
from sandlot.model.errors import NoCapacity, PortClosed
from sandlot.node import wire
from sandlot.node.guest import Guest, Visit
from sandlot.node.wire import Op

_MAX_STREAMS = 256  # each costs init two threads


async def is_open(guest: Guest, port: int) -> bool:
    with guest.visit():
        reply = await guest.link.call(Op.PROBE_PORT, port)
    return not reply.error and bool(reply.number())


@contextlib.asynccontextmanager
async def dial(guest: Guest, port: int) -> AsyncIterator[Duplex]:
    if guest.streams_in >= _MAX_STREAMS:
        raise NoCapacity(f"sandbox {guest.name} has {_MAX_STREAMS} requests open already")
    guest.streams_in += 1
    try:
        with guest.visit(Visit.WAIT):
            async with guest.link.taken_over(wire.request(Op.DIAL, port)) as (reply, stream):
                if reply.error:
                    raise PortClosed(f"nothing listens on port {port} of sandbox {guest.name}")
                yield stream
    finally:
        guest.streams_in -= 1
