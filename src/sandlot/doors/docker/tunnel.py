"""Takes connections to the Engine API over WebSockets, from the relay of a remote client."""

from __future__ import annotations

import asyncio
import contextlib

import pydantic
from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from sandlot.doors.docker.door import DockerDoor
from sandlot.doors.http import routing
from sandlot.doors.http.dependencies import Caller
from sandlot.doors.http.key_recheck import until_key_invalid
from sandlot.model import codec
from sandlot.model.docker_relay import Listening, Publish
from sandlot.model.sandboxes.tunnel import END
from sandlot.model.tasks import together

_LISTENING = pydantic.TypeAdapter(Listening)


class _Tunnel:
    """A connection as `model.sandboxes.tunnel` describes it."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket, self._has_ended, self.is_closed = socket, False, False
        self._received: asyncio.Queue[bytes] = asyncio.Queue(1)
        self._listening: asyncio.Future[Listening] | None = None

    async def receive_all(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            if message.get("bytes") or message.get("text") == END:
                await self._received.put(message.get("bytes") or b"")
            elif text := message.get("text"):
                self._answer(text)

    def _answer(self, text: str) -> None:
        if self._listening and not self._listening.done():
            try:
                self._listening.set_result(_LISTENING.validate_json(text))
            except pydantic.ValidationError:
                self._listening.set_result(Listening([], "the relay did not publish the ports"))

    async def publish(self, wanted: Publish) -> Listening:
        self._listening = asyncio.Future()
        try:
            await self._socket.send_json(codec.dump(wanted))
        except (WebSocketDisconnect, RuntimeError):
            self._answer("")
        return await self._listening

    def close(self) -> None:
        self.is_closed = True
        self._answer("")
        with contextlib.suppress(asyncio.QueueFull):
            self._received.put_nowait(b"")

    async def read(self) -> bytes:
        if self._has_ended or (self.is_closed and self._received.empty()):
            return b""
        data = await self._received.get()
        self._has_ended = not data
        return data

    async def write(self, data: bytes) -> None:
        try:
            if not self.is_closed:
                return await self._socket.send_bytes(data)
        except (WebSocketDisconnect, RuntimeError):
            pass
        raise ConnectionResetError("the relay has left")

    async def write_eof(self) -> None:
        await self._socket.send_text(END)

    async def until_read(self) -> None:
        """The relay waits for that."""


def router(door: DockerDoor) -> APIRouter:
    routes = routing.router("/v1/docker", "docker")

    @routes.websocket("/tunnel")
    async def tunnel(socket: WebSocket, caller: Caller) -> None:
        await socket.accept()
        stream = _Tunnel(socket)

        async def serve() -> None:
            await asyncio.wait([door.serve(stream, caller.key_id, stream.publish)])
            await stream.write_eof()
            await asyncio.Future()  # the relay closes, once it has read everything

        with contextlib.suppress(WebSocketDisconnect, RuntimeError), contextlib.closing(stream):
            await together(
                serve(), stream.receive_all(), until_key_invalid(socket.scope), until_first=True
            )

    return routes
