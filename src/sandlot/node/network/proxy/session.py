"""Serves one TCP connection from a sandbox: as a plain stream, or request by request."""

from __future__ import annotations

import asyncio
import contextlib
import zlib

import h11

from sandlot.http1 import Peer
from sandlot.model.network.policy import authority
from sandlot.model.protocols.duplex import Duplex, pump, relay
from sandlot.model.tasks import together
from sandlot.node.network.proxy import error_replies, forwarding
from sandlot.node.network.proxy.dialer import describe
from sandlot.node.network.proxy.outbound import Outbound
from sandlot.node.network.proxy.peers import LentStream
from sandlot.node.network.proxy.policy import Refusal
from sandlot.node.network.proxy.secret_injection import inject
from sandlot.node.network.proxy.secret_masking import Mask
from sandlot.node.network.proxy.sniffing import Malformed, Protocol, Sniffed, classify, may_be_tls
from sandlot.node.network.proxy.streams import Tcp, Tls

# After a client has been silent this long, the server is assumed to speak first. This allows
# nothing: first bytes that come later are still checked.
_WEB_PORTS, _WEB_GRACE, _OTHER_GRACE = (80, 443), 1.0, 0.02
_EXPLAIN_SECONDS = 0.5
_CLIENT_TIMEOUT = 10.0
_FAILURES = (OSError, h11.ProtocolError, zlib.error)


class _LateHello(Exception):
    pass


class Session:
    def __init__(self, outbound: Outbound, client: Tcp) -> None:
        self._outbound, self._context, self._client = outbound, outbound.context, client
        self._first = b""  # read from the client, and not yet forwarded
        self._peer: Peer | None = None  # the client, once the proxy speaks HTTP with it
        self._request: h11.Request | None = None

    async def run(self) -> None:
        outbound, error, clean = self._outbound, None, False
        try:
            await self._serve()
            clean = True
        except (Refusal, Malformed) as cause:
            clean = await self._explain(outbound.refuse(cause))
        except _FAILURES as failure:
            # h11 quotes what it could not read or send, which may hold a secret.
            error = describe(failure) if isinstance(failure, OSError) else "broken HTTP"
            if self._request:
                message = f"Sandlot got no answer from {authority(outbound.host, outbound.port)}"
                clean = await self._send_error(502, "upstream_failed", f"{message}: {error}")
        finally:
            outbound.disconnect(reset=not clean)
            self._client.close(reset=not clean)
            outbound.end(error)

    async def _serve(self) -> None:
        outbound = self._outbound
        if outbound.may_be_to_peer and await self._serve_peer():
            return
        await self._sniff(_WEB_GRACE if outbound.port in _WEB_PORTS else _OTHER_GRACE)
        if outbound.has_stale_address:
            await self._sniff(_WEB_GRACE)
            outbound.host = (outbound.sniffed and outbound.sniffed.name) or outbound.host
        while not outbound.sniffed and outbound.is_web_only:
            await self._read_more()
        if not outbound.sniffed and self._context.policy.needs_tls(outbound.host, outbound.port):
            await self._sniff(_CLIENT_TIMEOUT)
        if not outbound.sniffed and await self._let_server_speak():
            return
        outbound.check(*([outbound.sni] if outbound.sni else []))
        if outbound.protocol == Protocol.HTTP or outbound.must_be_intercepted:
            await self._serve_http()
        else:
            upstream = await outbound.connect()
            await relay(self._rewound(), upstream.stream)

    async def _serve_peer(self) -> bool:
        """False if no peer is meant. Nothing is parsed, and no secret is put in."""
        stream = LentStream(self._client)
        try:
            if not await self._outbound.connect_peer(stream):
                return False
            await stream.ended.wait()
        finally:
            stream.cut()
        if not stream.is_complete:
            raise ConnectionResetError("the connection to the peer broke")
        return True

    async def _read_more(self) -> None:
        data = await self._client.read()
        self._first += data
        if not data and may_be_tls(self._first):
            raise ConnectionAbortedError("the client left in the middle of its hello")
        self._outbound.sniffed = classify(self._first) if data else Sniffed(Protocol.TCP)

    async def _sniff(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self._outbound.sniffed:
                    await self._read_more()

    def _rewound(self) -> Tcp:
        self._client.unread, self._first = self._first, b""
        return self._client

    async def _let_server_speak(self) -> bool:
        """Relays to the end, or returns False once the client begins with TLS or HTTP after all."""
        server = (await self._outbound.connect()).stream

        async def from_client() -> None:
            passed = 0
            while not self._outbound.sniffed:
                if not may_be_tls(self._first):  # half a line chooses no site yet
                    await server.write(self._first[passed:])
                    passed = len(self._first)
                await self._read_more()
            if self._outbound.protocol != Protocol.TCP:
                raise Malformed("an HTTP request line in slow pieces") if passed else _LateHello
            self._first = self._first[passed:]
            await pump(self._rewound(), server)

        try:
            await together(from_client(), pump(server, self._client))
        except _LateHello:
            return False
        return True

    async def _intercept(self) -> Peer:
        if not self._peer:
            outbound = self._outbound
            stream: Duplex = self._rewound()
            outbound.is_intercepted = True
            if outbound.protocol == Protocol.TLS:
                context = self._context.authority.context_for(outbound.sni or outbound.host)
                try:
                    stream = await Tls.start(stream, context)
                except OSError:
                    raise OSError("the client did not accept the proxy's certificate") from None
            self._peer = Peer(stream, h11.SERVER)
        return self._peer

    async def _serve_http(self) -> None:
        outbound, client, server = self._outbound, await self._intercept(), None
        while request := await self._next_request(client):
            outbound.check(*(names := forwarding.names_in(request)))
            site = outbound.sni or outbound.host
            if outbound.protocol == Protocol.TLS and (others := [n for n in names if n != site]):
                raise Refusal(others[0], f"Host differs from SNI, which is {site}")
            await self._forward(client, server := await self._connect_server(server), request)
            if not client.reusable:
                break
            client.state.start_next_cycle()
        await self._close_gracefully(client)

    async def _next_request(self, client: Peer) -> h11.Request | None:
        self._request = None
        try:
            self._request = await client.request()
        except h11.RemoteProtocolError:
            raise Malformed("not a valid HTTP/1 request") from None
        return self._request

    async def _connect_server(self, last: Peer | None) -> Peer:
        outbound = self._outbound
        if last and last.reusable and outbound.upstream and outbound.upstream.tcp.is_quiet():
            last.state.start_next_cycle()
            return last
        if last:
            outbound.disconnect()
        stream = (await outbound.connect()).stream
        if outbound.protocol == Protocol.TLS:
            site = str(outbound.sni or outbound.host)
            stream = await Tls.start(stream, self._context.dialer.host_network.trust, site)
        return Peer(stream, h11.CLIENT)

    async def _forward(self, client: Peer, server: Peer, request: h11.Request) -> None:
        outbound, secrets, rule_headers = (
            self._outbound,
            self._outbound.secrets,
            self._outbound.rule_headers,
        )
        site = authority(outbound.sni or outbound.host, outbound.port)
        may_echo = bool(secrets or (rule_headers and rule_headers.secrets))
        headers = forwarding.onward_headers(request, site, readable_reply=may_echo)
        onward = inject(request.target, headers, secrets, rule_headers)
        outbound.record_secrets(onward.used)
        if outbound.upstream and outbound.upstream.proxy_headers is not None:
            onward.target = forwarding.whole_url(site, request)
            onward.headers += outbound.upstream.proxy_headers
        is_proxy = bool(outbound.upstream and outbound.upstream.proxy_headers is not None)
        await forwarding.Exchange(client, server, Mask(onward.echoes), is_proxy=is_proxy).run(
            h11.Request(method=request.method, target=onward.target, headers=onward.headers)
        )

    async def _close_gracefully(self, client: Peer) -> None:
        """Drains the client first: closing with unread data would send a reset, and lose the reply."""
        self._outbound.disconnect()
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_CLIENT_TIMEOUT):
                await client.stream.write_eof()
                while await self._client.read():
                    pass

    async def _explain(self, refusal: Refusal) -> bool:
        if self._context.quiet:
            return False
        if not self._outbound.is_admitted:
            with contextlib.suppress(Malformed, OSError):
                await self._sniff(_EXPLAIN_SECONDS)
        if self._outbound.protocol == Protocol.TCP:
            return False
        message = f"Sandlot refused {authority(refusal.host, self._outbound.port)} ({refusal.rule})"
        remedy = f". Remedy: {refusal.hint}" if refusal.hint else ""
        return await self._send_error(403, "egress_denied", message + remedy)

    async def _send_error(self, status: int, code: str, message: str) -> bool:
        """Returns False if the client cannot be sent an error, and must be reset instead."""
        try:
            async with asyncio.timeout(_CLIENT_TIMEOUT):
                client = await self._intercept()
                if client.state.their_state is h11.IDLE:
                    with contextlib.suppress(Malformed):
                        await self._next_request(client)
                if not self._request or not error_replies.fails_on_status(self._request):
                    return False
                await error_replies.explain(client, self._request, status, code, message)
        except _FAILURES:
            return False
        await self._close_gracefully(client)
        return True
