"""Serves HTTP on one connection. ASGI cannot, since Docker takes a connection over for raw streams."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Protocol

import h11

from sandlot import http1
from sandlot.model.errors import SandlotError
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.tasks import together

API_VERSION, MIN_API_VERSION = "1.47", "1.24"
JSON, TAR = "application/json", "application/x-tar"
RAW, MULTIPLEXED = (f"application/vnd.docker.{kind}-stream" for kind in ("raw", "multiplexed"))
_HEADERS = {"Api-Version": API_VERSION, "Ostype": "linux", "Docker-Experimental": "false"}


class Connection(Duplex, Protocol):
    async def until_read(self) -> None:
        """Waits until the client has read what was written, as far as that can be known."""


@dataclass(frozen=True)
class Reply:
    status: int = 204
    body: bytes = b""
    media_type: str = JSON
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Streamed:
    """Its head is sent at once. An error in `chunks` cuts the connection, unless `on_error` words it."""

    chunks: AsyncGenerator[bytes]
    media_type: str = JSON
    headers: Mapping[str, str] = field(default_factory=dict)
    on_error: Callable[[SandlotError], bytes] | None = None


@dataclass(frozen=True)
class Hijacked:
    """Hands the connection to `converse`, and closes it afterwards."""

    converse: Callable[[Duplex], Awaitable[None]]
    media_type: str


Response = Reply | Streamed | Hijacked
# Gets the request, its body, and a stack that is closed once the response has been sent.
Handler = Callable[
    [h11.Request, AsyncGenerator[bytes], contextlib.AsyncExitStack], Awaitable[Response]
]


def json_line(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\r\n"


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(status, json_line(value))


def _head(status: int, media_type: str, headers: Mapping[str, str]) -> h11.Response:
    fields = {**_HEADERS, "Content-Type": media_type, **headers}
    return h11.Response(
        status_code=status, headers=list(fields.items()), reason=HTTPStatus(status).phrase
    )


async def serve(connection: Connection, handle: Handler) -> None:
    peer = http1.Peer(connection, h11.SERVER)
    with contextlib.suppress(OSError, h11.RemoteProtocolError):
        try:
            while (request := await peer.request()) and await _answer(
                peer, connection, request, handle
            ):
                peer.state.start_next_cycle()
        except h11.RemoteProtocolError as error:
            if peer.state.our_state in (h11.IDLE, h11.SEND_RESPONSE):
                await _send(peer, json_reply({"message": f"invalid HTTP: {error}"}, 400), False)


async def _answer(
    peer: http1.Peer, connection: Connection, request: h11.Request, handle: Handler
) -> bool:
    """Returns whether the connection can take another request."""
    if peer.state.they_are_waiting_for_100_continue:
        await peer.send(h11.InformationalResponse(status_code=100, headers=[]))
    async with contextlib.AsyncExitStack() as held:
        response = await handle(request, peer.body(), held)
        if peer.state.their_state is h11.SEND_BODY:  # clients read only once they have sent all
            async for _ in peer.body():
                pass
        if isinstance(response, Hijacked):
            await _hijack(peer, connection, request, response)
            return False
        if isinstance(response, Reply):
            await _send(peer, response, request.method == b"HEAD")
        else:
            await together(_stream(peer, response), _until_closed(peer), until_first=True)
    return peer.reusable


async def _send(peer: http1.Peer, reply: Reply, only_head: bool) -> None:
    size = {} if reply.status in (204, 304) else {"Content-Length": str(len(reply.body))}
    body = [h11.Data(reply.body)] if reply.body and not only_head else []
    head = _head(reply.status, reply.media_type, {**size, **reply.headers})
    await peer.send(head, *body, h11.EndOfMessage())


async def _stream(peer: http1.Peer, reply: Streamed) -> None:
    async with contextlib.aclosing(reply.chunks) as chunks:
        await peer.send(_head(200, reply.media_type, reply.headers))
        try:
            async for chunk in chunks:
                if chunk:
                    await peer.send(h11.Data(chunk))
        except SandlotError as error:
            if not reply.on_error:
                return
            await peer.send(h11.Data(reply.on_error(error)))
        await peer.send(h11.EndOfMessage())


async def _until_closed(peer: http1.Peer) -> None:
    if data := await peer.stream.read():  # the next request, which has to wait
        peer.state.receive_data(data)
        await asyncio.Future()


async def _hijack(
    peer: http1.Peer, connection: Connection, request: h11.Request, reply: Hijacked
) -> None:
    status = "200 OK"
    if http1.values(request.headers, b"upgrade"):
        status = "101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp"
    await connection.write(
        f"HTTP/1.1 {status}\r\nContent-Type: {reply.media_type}\r\n\r\n".encode()
    )
    # The Python client loses whatever it reads together with the head.
    await connection.until_read()
    with contextlib.suppress(SandlotError):  # a raw stream can only end
        await reply.converse(peer.switched())
