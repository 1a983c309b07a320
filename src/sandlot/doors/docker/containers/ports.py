"""Publishes a container's ports on the server's machine."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

from sandlot.doors.docker.bodies import Config, Host, PortBinding
from sandlot.doors.docker.errors import ignored
from sandlot.doors.docker.records import Published
from sandlot.model.errors import InvalidRequest, SandlotError
from sandlot.model.network.policy import ALL_PORTS
from sandlot.model.protocols.duplex import Duplex, relay
from sandlot.model.sandboxes.tunnel import check_port
from sandlot.model.tasks import Tasks
from sandlot.socket_stream import SocketStream

LOOPBACK = "127.0.0.1"
_MAX_PORTS = 1000

Dial = Callable[[int], AbstractAsyncContextManager[Duplex]]


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 5 and int(text) <= ALL_PORTS[-1]):
        raise InvalidRequest(f"invalid port specification: {text!r}", "give one port, or none")
    return int(text)


def _bindings(config: Config, host: Host) -> Iterator[tuple[str, PortBinding]]:
    given = {k if "/" in k else f"{k}/tcp": v for k, v in host.PortBindings.items()}
    for key in config.ExposedPorts if host.PublishAllPorts else ():
        given[key] = given.get(key) or [PortBinding()]
    for key, bindings in given.items():
        yield from ((key, binding) for binding in bindings or ())


def wanted(config: Config, host: Host, warnings: list[str]) -> list[Published]:
    """A `host_port` of 0 stands for any that is free."""
    found = []
    for key, binding in _bindings(config, host):
        port, _, protocol = key.partition("/")
        if protocol != "tcp":
            warnings.append(ignored(f"the published port {key}", "it carries only TCP"))
            continue
        try:
            address = str(ipaddress.ip_address(binding.HostIp or LOOPBACK))
        except ValueError:
            raise InvalidRequest(f"invalid host IP address: {binding.HostIp!r}") from None
        check_port(number := _number(port))
        host_port = _number(binding.HostPort or "0")
        found.append(Published(port=number, address=address, host_port=host_port))
    if len(found) > _MAX_PORTS:
        raise InvalidRequest(f"a container can publish at most {_MAX_PORTS} ports")
    return found


class Listeners:
    """Listens from when it is made, and accepts connections during `serve`."""

    def __init__(self, ports: Sequence[Published]) -> None:
        self._sockets: list[socket.socket] = []
        self.ports: list[Published] = []
        for each in ports:
            family = socket.AF_INET6 if ":" in each.address else socket.AF_INET
            try:
                bound = socket.create_server((each.address, each.host_port), family=family)
            except OSError as error:
                self.close()
                cause = os.strerror(error.errno or 0).lower()
                raise SandlotError(
                    f"Bind for {each.address}:{each.host_port} failed: {cause}"
                ) from None
            self._sockets.append(bound)
            self.ports.append(each.model_copy(update={"host_port": bound.getsockname()[1]}))

    def close(self) -> None:
        for bound in self._sockets:
            bound.close()

    async def serve(self, dial: Dial) -> None:
        """Runs until it is cancelled, and then drops its connections."""
        tasks = Tasks()

        async def carry(port: int, client: SocketStream) -> None:
            with contextlib.closing(client):
                try:
                    async with dial(port) as inside:
                        await relay(client, inside)
                except (OSError, SandlotError):
                    client.reset()

        def accept(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            tasks.start(carry(port, SocketStream(reader, writer)))

        with contextlib.ExitStack() as servers:
            try:
                for bound, each in zip(self._sockets, self.ports, strict=True):
                    server = await asyncio.start_server(
                        partial(accept, each.port), sock=bound.dup()
                    )
                    servers.callback(server.close)
                await asyncio.Future()
            finally:
                servers.close()
                await tasks.stop()
