"""Holds the state that one sandbox's connections and DNS lookups share."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass, field

from sandlot.model.network.addresses import FAKE_NETWORK
from sandlot.model.network.peers import Peer
from sandlot.model.network.policy import Connection, Host, Rule
from sandlot.model.network.secret import ProxySecret
from sandlot.node.network.proxy.certificate_authority import CertificateAuthority
from sandlot.node.network.proxy.connection_log import ConnectionLog
from sandlot.node.network.proxy.dialer import Dialer
from sandlot.node.network.proxy.fake_addresses import FakeAddresses
from sandlot.node.network.proxy.header_rules import HeaderRules
from sandlot.node.network.proxy.peers import LentStream, PeerQueries
from sandlot.node.network.proxy.policy import Policy


@dataclass
class SandboxContext:
    sandbox_id: str
    dialer: Dialer
    authority: CertificateAuthority
    connection_log: ConnectionLog
    policy: Policy
    secrets: list[tuple[ProxySecret, list[Rule]]] = field(default_factory=list)  # with their hosts
    names: FakeAddresses = field(default_factory=FakeAddresses)
    rules: HeaderRules = field(default_factory=HeaderRules)
    quiet: bool = False
    generation: int = 0
    peer_queries: PeerQueries = field(default_factory=PeerQueries)

    async def ask_for_peer(
        self, host: str, connection: tuple[int, LentStream] | None = None
    ) -> Peer | None:
        return await self.peer_queries.ask(self.sandbox_id, self.generation, host, connection)

    def secrets_for(self, name: Host | None, port: int) -> list[ProxySecret]:
        return [
            secret
            for secret, hosts in self.secrets
            if isinstance(name, str) and any(rule.covers(name, port) for rule in hosts)
        ]

    def name_for(self, address: ipaddress.IPv4Address) -> str | None:
        if address in FAKE_NETWORK and not self.names.name_of(address):
            # The address may have come from an earlier server, or from before a fork.
            for name in self.policy.exact_names:
                self.names.address_of(name)
        return self.names.name_of(address)

    def log(self, connection: Connection) -> None:
        self.connection_log.add(self.sandbox_id, connection)
