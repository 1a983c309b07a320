"""Tracks one outgoing connection: its policy checks, its upstream socket and its log record."""

from __future__ import annotations

import dataclasses
import ipaddress
import time
from collections.abc import Sequence
from typing import Any

from sandlot.model import codec
from sandlot.model.ids import new_id
from sandlot.model.network.addresses import FAKE_NETWORK
from sandlot.model.network.policy import Address, Connection, Host
from sandlot.model.network.secret import ProxySecret
from sandlot.node.network.proxy.connection_log import record_of
from sandlot.node.network.proxy.context import SandboxContext
from sandlot.node.network.proxy.dialer import Upstream
from sandlot.node.network.proxy.header_rules import RuleHeaders
from sandlot.node.network.proxy.peers import LentStream
from sandlot.node.network.proxy.policy import Refusal
from sandlot.node.network.proxy.sniffing import Malformed, Protocol, Sniffed

_MAX_NAMES = 32
_GIT_PORTS = (22, 9418)


class Outbound:
    def __init__(self, context: SandboxContext, dialled: ipaddress.IPv4Address, port: int) -> None:
        self.context, self.port = context, port
        self.host: Host = context.name_for(dialled) or dialled
        self.sniffed: Sniffed | None = None
        self.upstream: Upstream | None = None
        self.is_intercepted = False
        self.cut_reason: str | None = None
        self._began = codec.moment(time.time())
        self._names: set[Host] = set()  # from SNI and Host
        self._earlier_bytes = 0, 0  # of upstream connections that are closed
        self._record: Connection | None = None
        self._refused = False
        self._peer: tuple[str, LentStream] | None = None  # with the group that it is reached in

    @property
    def protocol(self) -> Protocol:
        return self.sniffed.protocol if self.sniffed else Protocol.TCP

    @property
    def sni(self) -> Host | None:
        return self.sniffed.name if self.sniffed and self.protocol == Protocol.TLS else None

    @property
    def secrets(self) -> list[ProxySecret]:
        return self.context.secrets_for(self.sni, self.port)

    @property
    def rule_headers(self) -> RuleHeaders | None:
        return self.context.rules.headers_for(self.sni, self.port)

    @property
    def is_web_only(self) -> bool:
        """A preset's host shares its CDN with anybody's sites, so each request's Host must be seen."""
        if self.port in _GIT_PORTS or (self.sniffed and self.sniffed.is_ssh):
            return False
        return self.context.policy.only_a_preset_allows(self.host, self.port)

    @property
    def must_be_intercepted(self) -> bool:
        return bool(self.secrets or self.rule_headers or self.is_web_only)

    @property
    def is_admitted(self) -> bool:
        return bool(self._record)

    @property
    def has_stale_address(self) -> bool:
        """True if the fake address was handed out before a fork or a restart, and its name is unknown."""
        return not isinstance(self.host, str) and self.host in FAKE_NETWORK

    @property
    def may_be_to_peer(self) -> bool:
        policy, is_named = self.context.policy, isinstance(self.host, str) or self.has_stale_address
        return bool(policy.groups) and is_named and not policy.denies(self.host, self.port)

    async def connect_peer(self, stream: LentStream) -> bool:
        """Lends the client's connection to control. False if no peer has the name."""
        try:
            peer = await self.context.ask_for_peer(str(self.host), (self.port, stream))
        except OSError:
            raise Refusal(self.host, "peers: the server did not answer", "try again") from None
        if not peer:
            return False
        self.host, self._peer = peer.name, (peer.group, stream)
        self._admit(f"peers: {peer.group}")
        self.report(address=peer.sandbox_id)
        if peer.error or self.must_end():  # the policy may have changed meanwhile
            raise ConnectionAbortedError(peer.error or self.cut_reason)
        return True

    def check(self, *names: Host) -> str:
        """Returns the policy entry that allows the connection, or raises Refusal."""
        tls, policy = self.protocol == Protocol.TLS, self.context.policy
        if self.has_stale_address:
            raise Refusal(self.host, "stale address", "look the name up again")
        rule = policy.check(self.host, self.port, tls=tls)
        for name in names:
            policy.check(name, self.port, tls=tls)
        if len(self._names.union(names)) > _MAX_NAMES:
            raise Malformed("requests for too many hosts on one connection")
        self._names.update(names)
        return rule

    def _check_address(self, address: Address) -> None:
        self.context.policy.check_address(self.host, address, self.port)

    def must_end(self) -> bool:
        """Checks the connection again, after a change of the policy or the secrets."""
        if not self._record:
            return False  # `connect` has yet to check it
        if self._peer:
            policy = self.context.policy
            if self._peer[0] not in policy.groups or policy.denies(self.host, self.port):
                self.cut_reason = "cut by a change of policy"
            return bool(self.cut_reason)
        rule_headers = self.rule_headers
        held = {secret.name for secret in self.secrets}
        held.update(secret.name for secret in (rule_headers.secrets if rule_headers else ()))
        try:
            self.check(*self._names)
            if self.upstream and self.upstream.address:
                self._check_address(self.upstream.address)
        except Refusal as refusal:
            self.cut_reason = f"cut by a change of policy ({refusal.rule})"
        if not held.issuperset(self._record.secrets):
            self.cut_reason = "cut, since a secret that it used was revoked"
        elif (held or rule_headers) and not self.is_intercepted:
            self.cut_reason = "cut, so that a new secret applies"
        elif self.must_be_intercepted and not self.is_intercepted:
            self.cut_reason = "cut by a change of policy (only a preset allows it)"
        return bool(self.cut_reason)

    async def connect(self) -> Upstream:
        if not self.upstream:
            rule, http = self.check(), self.protocol == Protocol.HTTP
            self.upstream = await self.context.dialer.connect(
                self.host, self.port, self._check_address, http=http
            )
            self._admit(rule)
            self.report(address=self.upstream.address and str(self.upstream.address))
            if self.must_end():  # the policy may have changed while connecting
                raise ConnectionAbortedError(self.cut_reason)
        return self.upstream

    def disconnect(self, *, reset: bool = False) -> None:
        if self.upstream:
            self._earlier_bytes = self.transferred()
            self.upstream.tcp.close(reset=reset)
            self.upstream = None

    def transferred(self) -> tuple[int, int]:
        if self._peer:
            return self._peer[1].tcp.received, self._peer[1].tcp.sent
        sent, received = self._earlier_bytes
        if self.upstream:
            return sent + self.upstream.tcp.sent, received + self.upstream.tcp.received
        return sent, received

    def _admit(self, rule: str) -> None:
        facts = str(self.host), self.port, self.protocol, True, rule
        self._record = self._record or Connection(new_id("conn"), self._began, *facts)

    def report(self, **changes: Any) -> None:
        if self._record:
            sent, received = self.transferred()
            changes.update(protocol=self.protocol, bytes_sent=sent, bytes_received=received)
            self._record = dataclasses.replace(self._record, **changes)
            self.context.log(self._record)

    def record_secrets(self, secrets: Sequence[str]) -> None:
        if self._record and not set(secrets) <= set(self._record.secrets):
            self.report(secrets=sorted({*self._record.secrets, *secrets}))

    def refuse(self, cause: Refusal | Malformed) -> Refusal:
        refusal = cause if isinstance(cause, Refusal) else Refusal(self.host, f"malformed: {cause}")
        self.disconnect(reset=True)
        self._refused = True
        self.context.log(record_of(refusal, self.port, self.protocol))
        return refusal

    def end(self, error: str | None) -> None:
        if not self._record and not self._refused:  # it never connected, but is logged anyway
            try:
                self._admit("peers" if self.may_be_to_peer and self.cut_reason else self.check())
            except Refusal as refusal:
                self.refuse(refusal)
        self.report(ended_at=codec.moment(time.time()), error=self.cut_reason or error)
