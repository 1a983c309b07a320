"""Forwards one HTTP request and its reply. Bodies are streamed, and the request's is never changed."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, AsyncIterator

import h11

from sandlot.http1 import MAX_HEAD_BYTES, Headers, Peer, body_size, headers_of, values, without
from sandlot.model.network.policy import Host, split_authority
from sandlot.model.protocols.blobs import once
from sandlot.model.protocols.duplex import Duplex, pump
from sandlot.model.tasks import together
from sandlot.node.network.proxy.secret_masking import Mask, gzip_has_echo, masked, masked_gzip
from sandlot.node.network.proxy.sniffing import Malformed

_SMALL_BYTES = 1 << 20
_WHOLE_URL = re.compile(rb"[A-Za-z][A-Za-z0-9+.-]*://([^/?#]*)")


def names_in(request: h11.Request) -> list[Host]:
    """Every name by which a server might choose the site. Raises Malformed."""
    texts = values(request.headers, b"host")
    if request.method == b"CONNECT":
        texts.append(request.target)
    elif url := _WHOLE_URL.match(request.target):
        texts.append(url[1])
    elif not request.target.startswith(b"/") and request.target != b"*":
        raise Malformed("an HTTP request whose target is neither a path nor a URL")
    names = []
    for text in texts:
        if not (found := split_authority(text.decode("latin-1"))):
            raise Malformed("an HTTP request whose host is not a valid name")
        names.append(found[0])
    return names


def onward_headers(request: h11.Request, host: str, *, readable_reply: bool) -> Headers:
    headers = headers_of(request)
    if not values(headers, b"host"):
        headers.insert(0, (b"Host", host.encode()))
    if b"h2c" in b"".join(values(headers, b"upgrade")).lower():  # later requests would go unseen
        headers = without(headers, b"upgrade", b"http2-settings", b"connection")
    if readable_reply:
        headers = without(headers, b"accept-encoding", b"sec-websocket-extensions")
        headers.append((b"Accept-Encoding", b"identity"))
    return headers


def whole_url(site: str, request: h11.Request) -> bytes:
    """Builds the request target for a company's proxy, which must go to the site that was checked."""
    path = (
        _WHOLE_URL.sub(b"", request.target, 1)
        if _WHOLE_URL.match(request.target)
        else request.target
    )
    if request.method == b"CONNECT" or path[:1] not in b"/?":
        raise Malformed("an HTTP request that the server's proxy cannot take")
    return b"http://" + site.encode() + path


class Exchange:
    def __init__(self, client: Peer, server: Peer, mask: Mask, *, is_proxy: bool = False) -> None:
        """`is_proxy` says that `server` is a company's proxy, whose error pages must not pass for content."""
        self._is_proxy = is_proxy
        self._client, self._server, self._mask = client, server, mask
        self._request_sent = asyncio.Event()

    async def run(self, request: h11.Request) -> None:
        await self._server.send(request)
        await together(self._send_body(), self._send_reply(), until_first=True)
        if self._server.state.their_state is h11.SWITCHED_PROTOCOL:
            client, server = self._client.switched(), self._server.switched()
            await together(pump(client, server), self._pump_masked(server, client))

    async def _send_body(self) -> None:
        """Never returns, since it is the reply that ends the exchange."""
        async for data in self._client.body():
            if not await self._try_send(h11.Data(data)):
                break
        else:
            await self._try_send(h11.EndOfMessage(headers=self._client.trailers))
            self._request_sent.set()
            await self._forward_eof()
        await asyncio.Future()

    async def _try_send(self, event: h11.Event) -> bool:
        """Returns False if the server has stopped reading. It may still have answered."""
        try:
            await self._server.send(event)
        except OSError:
            return False
        return True

    async def _forward_eof(self) -> None:
        """Passes on the client's close, so that the server stops working for a client that gave up."""
        state = self._client.state
        while len((waiting := state.trailing_data)[0]) < MAX_HEAD_BYTES and not waiting[1]:
            state.receive_data(await self._client.stream.read())
        if waiting == (b"", True):
            await self._server.stream.write_eof()

    def _masked_headers(self, headers: Headers) -> Headers:
        return [(self._mask.whole(name), self._mask.whole(value)) for name, value in headers]

    async def _send_reply(self) -> None:
        while True:
            head = await self._server.response()
            if self._is_proxy and (
                head.status_code == 407 or values(head.headers, b"x-squid-error")
            ):
                raise OSError(f"the server's proxy answered with HTTP {head.status_code}")
            switches = self._server.state.their_state is h11.SWITCHED_PROTOCOL
            if switches:
                await self._request_sent.wait()
            headers, reason = self._masked_headers(headers_of(head)), self._mask.whole(head.reason)
            if isinstance(head, h11.Response) and not switches:
                break
            await self._client.send(
                type(head)(status_code=head.status_code, headers=headers, reason=reason)
            )
            if switches:
                return
        body = self._server.body(body_size(head))
        if self._mask:
            headers, body = await self._masked_body(headers, body)
        await self._client.send(
            h11.Response(status_code=head.status_code, headers=headers, reason=reason)
        )
        async with contextlib.aclosing(body):
            async for data in body:
                if data:
                    await self._client.send(h11.Data(data))
        await self._client.send(
            h11.EndOfMessage(headers=self._masked_headers(self._server.trailers))
        )

    async def _masked_body(
        self, headers: Headers, body: AsyncIterator[bytes]
    ) -> tuple[Headers, AsyncGenerator[bytes]]:
        gzipped = [value.lower() for value in values(headers, b"content-encoding")] == [b"gzip"]
        if not gzipped or values(headers, b"content-range"):
            return headers, masked(body, self._mask)
        if any(int(size) <= _SMALL_BYTES for size in values(headers, b"content-length")):
            # The client may check the file's hash, which recompressing would change.
            whole = b"".join([data async for data in body])
            body = once(whole)
            if not await gzip_has_echo(once(whole), self._mask):
                return headers, once(whole)
        return without(headers, b"content-length"), masked_gzip(body, self._mask)

    async def _pump_masked(self, source: Duplex, target: Duplex) -> None:
        """A server's WebSocket frames have no XOR mask, so echoes can be found. They must not be delayed."""
        while data := await source.read():
            await target.write(self._mask.feed(data) + self._mask.flush())
        await target.write_eof()
