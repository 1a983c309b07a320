"""One TCP connection from a sandbox, from its first bytes to its record."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import ipaddress
import time
import zlib

import h11

from sandlot.http1 import Peer
from sandlot.model import codec
from sandlot.model.duplex import Duplex
from sandlot.model.ids import new_id
from sandlot.model.network import Address, Connection, Host, authority
from sandlot.model.tasks import together
from sandlot.node.egress import exchange, replies
from sandlot.node.egress.dialer import Upstream, describe
from sandlot.node.egress.injection import inject
from sandlot.node.egress.journal import record_of
from sandlot.node.egress.masking import Mask
from sandlot.node.egress.names import STAND_INS
from sandlot.node.egress.opening import Malformed, Opening, Protocol, classify, may_be_tls
from sandlot.node.egress.policy import Refusal
from sandlot.node.egress.scope import Scope
from sandlot.node.egress.streams import Tcp, Tls, pump, relay

# How long a client may be silent before the server is taken to speak first. Nothing is decided by
# this: late first bytes are checked all the same.
_WEB_PORTS, _WEB_GRACE, _OTHER_GRACE = (80, 443), 1.0, 0.02
_EXPLAIN_SECONDS = 0.5
_PATIENCE = 10.0
_MAX_NAMES = 32
_FAILURES = (OSError, h11.ProtocolError, zlib.error)


class _SpokeLate(Exception):
    pass


class Session:
    def __init__(
        self, scope: Scope, client: Tcp, dialled: ipaddress.IPv4Address, port: int
    ) -> None:
        self._scope, self._client, self._port = scope, client, port
        self._host: Host = dialled
        if dialled in STAND_INS:
            self._host = _name_behind(scope, dialled) or dialled
        self._began = codec.moment(time.time())
        self._first = b""  # read from the client, and not passed on
        self._opening: Opening | None = None
        self._names: set[Host] = set()  # from SNI and Host
        self._peer: Peer | None = None  # the client, once the proxy speaks HTTP with it
        self._request: h11.Request | None = None
        self._upstream: Upstream | None = None
        self._earlier_bytes = 0, 0  # of upstream connections that are closed
        self._record: Connection | None = None
        self._cut_because: str | None = None

    @property
    def _protocol(self) -> Protocol:
        return self._opening.protocol if self._opening else Protocol.TCP

    @property
    def _sni(self) -> Host | None:
        return self._opening.name if self._opening and self._protocol == Protocol.TLS else None

    async def run(self) -> None:
        error, clean = None, False
        try:
            try:
                await self._serve()
                clean = True
            except Malformed as problem:
                clean = await self._refuse(Refusal(self._host, f"malformed: {problem}"))
            except Refusal as refusal:
                clean = await self._refuse(refusal)
            except _FAILURES as failure:
                # h11 quotes what it could not read or send, which may hold a secret.
                error = describe(failure) if isinstance(failure, OSError) else "broken HTTP"
                if self._request:
                    where = authority(self._host, self._port)
                    message = f"Sandlot got no answer from {where}: {error}"
                    clean = await self._tell(502, "upstream_failed", message)
        finally:
            self._drop_upstream(reset=not clean)
            self._client.close(reset=not clean)
            self._amend(ended_at=codec.moment(time.time()), error=self._cut_because or error)

    # The policy

    def _check(self, *names: Host) -> str:
        tls, policy = self._protocol == Protocol.TLS, self._scope.policy
        rule = policy.check(self._host, self._port, tls=tls)
        for name in names:
            policy.check(name, self._port, tls=tls)
        self._names.update(names)
        if len(self._names) > _MAX_NAMES:
            raise Malformed("requests for too many hosts on one connection")
        return rule

    def _check_address(self, address: Address) -> None:
        if address in STAND_INS and address == self._host:
            raise Refusal(address, "stale address", "look the name up again")
        self._scope.policy.check_address(self._host, address, self._port)

    def must_end(self) -> bool:
        """Looks again, after a change of the policy or the secrets."""
        if not self._record:
            return False
        held = {grant.name for grant in self._scope.secrets_for(self._sni, self._port)}
        try:
            self._check(*self._names)
            if self._upstream and self._upstream.address:
                self._check_address(self._upstream.address)
        except Refusal as refusal:
            return self.note_cut(f"cut by a change of policy ({refusal.rule})")
        if not held.issuperset(self._record.secrets):
            return self.note_cut("cut, since a secret that it used was revoked")
        return bool(held and not self._peer) and self.note_cut("cut, so that a new secret applies")

    def note_cut(self, why: str) -> bool:
        self._cut_because = why
        return True

    # The record

    def report(self) -> None:
        self._amend()

    def _amend(self, **changes: object) -> None:
        if self._record:
            sent, received = self._bytes()
            facts = {"protocol": self._protocol, "bytes_sent": sent, "bytes_received": received}
            self._record = dataclasses.replace(self._record, **facts, **changes)  # type: ignore[arg-type]
            self._scope.note(self._record)

    def _bytes(self) -> tuple[int, int]:
        sent, received = self._earlier_bytes
        if self._upstream:
            return sent + self._upstream.tcp.sent, received + self._upstream.tcp.received
        return sent, received

    def _admit(self, rule: str) -> None:
        facts = str(self._host), self._port, self._protocol, True, rule
        self._record = self._record or Connection(new_id("conn"), self._began, *facts)

    # The way there

    async def _connect(self) -> Upstream:
        if not self._upstream:
            rule, http = self._check(), self._protocol == Protocol.HTTP
            try:
                self._upstream = await self._scope.dialer.connect(
                    self._host, self._port, self._check_address, http=http
                )
            except OSError:
                self._admit(rule)
                raise
            self._admit(rule)
            self._amend(address=self._upstream.address and str(self._upstream.address))
            if self.must_end():  # the policy changed meanwhile
                raise ConnectionAbortedError(self._cut_because)
        return self._upstream

    def _drop_upstream(self, *, reset: bool = False) -> None:
        if self._upstream:
            self._earlier_bytes = self._bytes()
            self._upstream.tcp.close(reset=reset)
            self._upstream = None

    async def _read_more(self) -> None:
        data = await self._client.read()
        self._first += data
        if not data and may_be_tls(self._first):
            raise ConnectionAbortedError("the client left in the middle of its hello")
        self._opening = classify(self._first) if data else Opening(Protocol.TCP)

    async def _await_opening(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self._opening:
                    await self._read_more()

    async def _serve(self) -> None:
        await self._await_opening(_WEB_GRACE if self._port in _WEB_PORTS else _OTHER_GRACE)
        if not isinstance(self._host, str) and self._host in STAND_INS:
            await self._await_opening(_WEB_GRACE)  # given out before a fork or a restart
            self._host = (self._opening and self._opening.name) or self._host
        if not self._opening:
            self._scope.policy.check(self._host, self._port)
            try:
                self._check()
            except Refusal:  # it is allowed for TLS alone
                await self._await_opening(_PATIENCE)
        if not self._opening and await self._let_server_speak():
            return
        self._check(*([self._sni] if self._sni else []))
        if self._protocol == Protocol.HTTP or self._scope.secrets_for(self._sni, self._port):
            await self._serve_http()
        else:
            upstream = await self._connect()
            await relay(self._rewound(), upstream.stream)

    def _rewound(self) -> Tcp:
        self._client.unread, self._first = self._first, b""
        return self._client

    async def _let_server_speak(self) -> bool:
        """Relays to the end, or returns False once the client begins with TLS or HTTP after all."""
        server = (await self._connect()).stream

        async def from_client() -> None:
            passed = 0
            while not self._opening:
                if not may_be_tls(self._first):  # half a line chooses no site yet
                    await server.write(self._first[passed:])
                    passed = len(self._first)
                await self._read_more()
            if self._protocol != Protocol.TCP:
                raise Malformed("an HTTP request line in slow pieces") if passed else _SpokeLate
            self._first = self._first[passed:]
            await pump(self._rewound(), server)

        try:
            await together(from_client(), pump(server, self._client))
        except _SpokeLate:
            return False
        return True

    # HTTP

    async def _speak_http(self) -> Peer:
        if not self._peer:
            stream: Duplex = self._rewound()
            if self._protocol == Protocol.TLS:
                context = self._scope.authority.context_for(self._sni or self._host)
                stream = await Tls.start(stream, context)
            self._peer = Peer(stream, h11.SERVER)
        return self._peer

    async def _serve_http(self) -> None:
        try:
            client = await self._speak_http()
        except OSError:
            self._admit(self._check())
            raise OSError("the client did not accept the proxy's certificate or HTTP/1.1") from None
        server: Peer | None = None
        while request := await self._next_request(client):
            names = exchange.names_in(request)
            self._check(*names)
            if self._sni and (stranger := next((n for n in names if n != self._sni), None)):
                raise Refusal(stranger, f"Host differs from SNI, which is {self._sni}")
            if server and server.reusable and self._upstream and self._upstream.tcp.is_quiet():
                server.state.start_next_cycle()
            else:
                if server:
                    self._drop_upstream()
                server = await self._reach_server()
            await self._forward(client, server, request)
            if not client.reusable:
                break
            client.state.start_next_cycle()
        await self._part(client)

    async def _next_request(self, client: Peer) -> h11.Request | None:
        self._request = None
        try:
            self._request = await client.request()
        except h11.RemoteProtocolError:
            raise Malformed("not a valid HTTP/1 request") from None
        return self._request

    async def _reach_server(self) -> Peer:
        stream = (await self._connect()).stream
        if self._sni:
            stream = await Tls.start(stream, self._scope.dialer.outside.trust, str(self._sni))
        return Peer(stream, h11.CLIENT)

    async def _forward(self, client: Peer, server: Peer, request: h11.Request) -> None:
        assert self._upstream and self._record
        grants = self._scope.secrets_for(self._sni, self._port)
        site = authority(self._sni or self._host, self._port)
        headers = exchange.onward_headers(request, site, readable_reply=bool(grants))
        onward = inject(request.target, headers, grants)
        if not set(onward.used) <= set(self._record.secrets):
            self._amend(secrets=sorted({*self._record.secrets, *onward.used}))
        if self._upstream.proxy_headers is not None:
            onward.target = exchange.whole_url(site, request)
            onward.headers += self._upstream.proxy_headers
        await exchange.Exchange(client, server, Mask(onward.echoes)).carry_out(
            h11.Request(method=request.method, target=onward.target, headers=onward.headers)
        )

    async def _part(self, client: Peer) -> None:
        """Closing with a body unread would reset the connection, and take the reply with it."""
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_PATIENCE):
                self._drop_upstream()
                await client.stream.write_eof()
                while await self._client.read():
                    pass

    # Refusals

    async def _refuse(self, refusal: Refusal) -> bool:
        self._drop_upstream(reset=True)
        record = record_of(refusal, self._port, self._protocol)
        self._scope.note(record)
        if not self._opening and not self._record:
            with contextlib.suppress(Malformed, OSError):
                await self._await_opening(_EXPLAIN_SECONDS)
        if self._protocol == Protocol.TCP:
            return False
        message = f"Sandlot refused {authority(refusal.host, self._port)} ({refusal.rule})"
        remedy = f". Remedy: {refusal.hint}" if refusal.hint else ""
        return await self._tell(403, "egress_denied", message + remedy)

    async def _tell(self, status: int, code: str, message: str) -> bool:
        """False if that is no longer possible."""
        try:
            async with asyncio.timeout(_PATIENCE):
                client = await self._speak_http()
                if client.state.their_state is h11.IDLE:
                    self._request = await client.request()
                await replies.explain(client, self._request, status, code, message)
        except _FAILURES:
            return False
        await self._part(client)
        return True


def _name_behind(scope: Scope, address: ipaddress.IPv4Address) -> str | None:
    if not scope.names.name_of(address):
        for name in scope.policy.exact_names:  # a process may remember what this server never said
            scope.names.address_of(name)
    return scope.names.name_of(address)
