"""What the connections and look-ups of one sandbox share."""

from __future__ import annotations

from dataclasses import dataclass, field

from sandlot.model.network import Connection, Host, Rule
from sandlot.model.secret import Grant
from sandlot.node.egress.authority import Authority
from sandlot.node.egress.dialer import Dialer
from sandlot.node.egress.journal import Journal
from sandlot.node.egress.names import Names
from sandlot.node.egress.policy import Policy


@dataclass
class Scope:
    sandbox_id: str
    dialer: Dialer
    authority: Authority
    journal: Journal
    policy: Policy
    secrets: list[tuple[Grant, list[Rule]]] = field(default_factory=list)  # each with its hosts
    names: Names = field(default_factory=Names)

    def secrets_for(self, name: Host | None, port: int) -> list[Grant]:
        return [
            grant
            for grant, hosts in self.secrets
            if isinstance(name, str) and any(rule.covers(name, port) for rule in hosts)
        ]

    def note(self, connection: Connection) -> None:
        self.journal.note(self.sandbox_id, connection)
