"""Carries a local stream to a sandbox over a WebSocket, as `model.sandboxes.tunnel` says.

Both SDKs use asyncio here. The library's threaded client stops receiving while a send is blocked,
which deadlocks with a server that echoes.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import ssl
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from websockets.asyncio import client
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from sandlot.client.endpoint import Endpoint
from sandlot.client.replies import ServerUnreachable, error_from
from sandlot.model.errors import SandlotError
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.sandboxes.tunnel import END
from sandlot.model.tasks import together

READ_BYTES = 1 << 20
_MAX_MESSAGE_BYTES = 8 << 20
_OPEN_SECONDS = 300  # the sandbox may have to be restored first


@functools.cache
def _trusted() -> ssl.SSLContext:
    import httpx2  # slow, and a local server needs no TLS

    return httpx2.create_ssl_context()  # the authorities that the SDK's other calls trust


@contextlib.asynccontextmanager
async def connect(endpoint: Endpoint, path: str) -> AsyncIterator[client.ClientConnection]:
    parts = urlsplit(endpoint.url)
    is_tls, is_local = parts.scheme == "https", parts.hostname in ("localhost", "127.0.0.1", "::1")
    try:
        socket = await client.connect(
            f"{parts._replace(scheme='wss' if is_tls else 'ws').geturl()}/v1{path}",
            additional_headers={"Authorization": f"Bearer {endpoint.api_key}".strip()},
            ssl=_trusted() if is_tls else None,
            proxy=None if is_local else True,
            compression=None,
            open_timeout=_OPEN_SECONDS,
            # A pong or a close waits behind data that its reader is slow to take.
            ping_timeout=None,
            close_timeout=None,
            max_size=_MAX_MESSAGE_BYTES,
            max_queue=2,
        )
    except InvalidStatus as refusal:
        raise error_from(refusal.response.status_code, bytes(refusal.response.body)) from None
    except (OSError, ImportError, WebSocketException) as error:
        raise ServerUnreachable(f"no answer from {endpoint.url}: {error}") from None
    try:
        yield socket
        await socket.close()
    finally:
        socket.transport.abort()


async def relay(socket: client.ClientConnection, local: Duplex) -> None:
    """Returns once both sides have ended their streams. Raises OSError if `local` breaks."""
    has_sent, has_received = asyncio.Event(), asyncio.Event()

    async def send() -> None:
        with contextlib.suppress(ConnectionClosed):  # `receive` finds out why
            while data := await local.read():
                await socket.send(data)
            await socket.send(END)
            has_sent.set()
        await has_sent.wait()
        await has_received.wait()

    async def receive() -> None:
        with contextlib.suppress(ConnectionClosed):
            async for message in socket:
                if isinstance(message, bytes):
                    await local.write(message)
                elif message == END:
                    await local.write_eof()
                    has_received.set()
                else:
                    raise SandlotError.from_json(json.loads(message)["error"])
        raise ServerUnreachable("the connection to the server broke")

    await together(send(), receive(), until_first=True)
