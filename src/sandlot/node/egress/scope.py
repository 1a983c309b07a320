"""What the connections and look-ups of one sandbox share."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass, field

from sandlot.model.network import Connection, Host, Rule
from sandlot.model.secret import Grant
from sandlot.node.egress.authority import Authority
from sandlot.node.egress.dialer import Dialer
from sandlot.node.egress.journal import Journal
from sandlot.node.egress.names import STAND_INS, Names
from sandlot.node.egress.policy import Policy
from sandlot.node.egress.rules import HeaderRules


@dataclass
class Scope:
    sandbox_id: str
    dialer: Dialer
    authority: Authority
    journal: Journal
    policy: Policy
    secrets: list[tuple[Grant, list[Rule]]] = field(default_factory=list)  # each with its hosts
    names: Names = field(default_factory=Names)
    rules: HeaderRules = field(default_factory=HeaderRules)
    quiet: bool = False

    def secrets_for(self, name: Host | None, port: int) -> list[Grant]:
        return [
            grant
            for grant, hosts in self.secrets
            if isinstance(name, str) and any(rule.covers(name, port) for rule in hosts)
        ]

    def name_behind(self, address: ipaddress.IPv4Address) -> str | None:
        if address in STAND_INS and not self.names.name_of(address):
            for name in self.policy.exact_names:  # a process may know what this server never said
                self.names.address_of(name)
        return self.names.name_of(address)

    def note(self, connection: Connection) -> None:
        self.journal.note(self.sandbox_id, connection)
