"""Carries Docker's clients from a Unix socket to a remote server, and publishes their ports here.

`sandlot env docker` starts it in the background. It exits when its socket is deleted.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import sys
from pathlib import Path

import httpx2
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from sandlot.client import tunnels
from sandlot.client.endpoint import Endpoint, ServerLocator
from sandlot.client.port_listener import PortListener
from sandlot.model import codec
from sandlot.model.docker_relay import Listening, Publish
from sandlot.model.errors import SandlotError
from sandlot.model.sandboxes.tunnel import END
from sandlot.model.tasks import Tasks, together
from sandlot.socket_stream import SocketStream, bind_private

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0


def _refusal(error: SandlotError) -> bytes:
    body = json.dumps({"message": str(error)})
    head = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close"
    return f"HTTP/1.1 {error.http_status} Refused\r\n{head}\r\n\r\n{body}".encode()


class _Relay:
    def __init__(self, endpoint: Endpoint, path: Path) -> None:
        self._endpoint, self._path, self._tasks = endpoint, path, Tasks()
        self._published: dict[str, list[PortListener]] = {}  # by container
        self._publishing = asyncio.Lock()

    async def run(self) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._tasks.start(self._carry(SocketStream(reader, writer)))

        await asyncio.start_unix_server(accept, sock=bind_private(self._path), backlog=1024)
        with contextlib.suppress(FileNotFoundError):
            inode = self._path.stat().st_ino
            while self._path.stat().st_ino == inode:
                await asyncio.sleep(_CHECK_SECONDS)
                async with self._publishing:
                    await self._close_stopped()

    async def _carry(self, client: SocketStream) -> None:
        with contextlib.suppress(OSError, ConnectionClosed), contextlib.closing(client):
            try:
                async with tunnels.connect(self._endpoint, "/docker/tunnel") as tunnel:
                    work = self._send(client, tunnel), self._receive(tunnel, client)
                    await together(*work, until_first=True)
            except SandlotError as error:
                await client.read()
                await client.write(_refusal(error))

    async def _send(self, client: SocketStream, tunnel: ClientConnection) -> None:
        while data := await client.read():
            await tunnel.send(data)
        await tunnel.send(END)
        await asyncio.Future()

    async def _receive(self, tunnel: ClientConnection, client: SocketStream) -> None:
        while (message := await tunnel.recv()) != END:
            if isinstance(message, str):
                reply = await self._publish(codec.load(Publish, json.loads(message)))
                await tunnel.send(json.dumps(codec.dump(reply)))
                continue
            await client.write(message)
            if message.startswith(b"HTTP/1.1 101 "):
                await client.until_read()

    async def _publish(self, wanted: Publish) -> Listening:
        def listen(port: int, local_port: int) -> PortListener:
            path = f"/sandboxes/{wanted.sandbox_id}/ports/{port}/tunnel"
            return PortListener(lambda: self._endpoint, path, local_port, log.debug)

        async with self._publishing:
            await self._close(wanted.container_id)
            await self._close_stopped()
            listeners = self._published[wanted.container_id] = []
            try:
                for ports in wanted.ports:
                    listeners.append(await asyncio.to_thread(listen, *ports))
            except SandlotError as error:
                await self._close(wanted.container_id)
                return Listening([], error.message)
            return Listening([listener.port for listener in listeners])

    async def _close(self, container_id: str) -> None:
        for listener in self._published.pop(container_id, ()):
            await asyncio.to_thread(listener.close)

    async def _close_stopped(self) -> None:
        if not self._published:
            return
        transport = httpx2.AsyncHTTPTransport(uds=str(self._path))
        query = {"filters": json.dumps({"id": list(self._published)})}
        with contextlib.suppress(httpx2.HTTPError):  # the server may be restarting
            async with httpx2.AsyncClient(transport=transport, trust_env=False) as http:
                reply = await http.get("http://docker/containers/json", params=query)
            running = {each["Id"] for each in reply.raise_for_status().json()}
            for container_id in self._published.keys() - running:
                await self._close(container_id)


if __name__ == "__main__":
    asyncio.run(_Relay(ServerLocator().find(), Path(sys.argv[1])).run())
