"""Configures a machine's proxy from the operator's settings, and applies each sandbox's policy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from sandlot.model.network.policy import Mirrors, Rule
from sandlot.model.protocols.egress import EgressPolicy
from sandlot.model.protocols.node import SandboxRef
from sandlot.model.templates.template import Template
from sandlot.node.network.proxy import java_trust, trust
from sandlot.node.network.proxy.certificate_authority import CertificateAuthority
from sandlot.node.network.proxy.connection_log import ConnectionLog
from sandlot.node.network.proxy.context import SandboxContext
from sandlot.node.network.proxy.dialer import CompanyProxy, Dialer, HostNetwork
from sandlot.node.network.proxy.guarded_client import GuardedClient
from sandlot.node.network.proxy.header_rules import HeaderRules
from sandlot.node.network.proxy.listener import ProxyListener
from sandlot.node.network.proxy.peers import PeerQueries
from sandlot.node.network.proxy.policy import MachinePolicy, Policy

_CACHED_TEMPLATES = 32


@dataclass(frozen=True)
class EgressSettings:
    opened: Sequence[str]
    company_proxy: CompanyProxy
    max_connections: int  # per sandbox
    own_ports: Callable[[], Collection[int]]


class Proxy:
    def __init__(self, folder: Path, settings: EgressSettings, mirrors: Mirrors) -> None:
        self.connection_log = ConnectionLog()
        self.peer_queries = PeerQueries()
        self._settings = settings
        self._authority = CertificateAuthority(folder / "authority.pem")
        self._host_network = HostNetwork(settings.company_proxy)
        self._trust_files = functools.lru_cache(_CACHED_TEMPLATES)(trust.files)
        self._java_files = functools.lru_cache(_CACHED_TEMPLATES)(java_trust.files)
        self.set_mirrors(mirrors)

    def set_mirrors(self, mirrors: Mirrors) -> None:
        self.machine_policy = MachinePolicy(
            self._settings.opened, mirrors, self._settings.own_ports
        )
        self.env = {**trust.ENV, **mirrors.env}
        self._mirrors = mirrors

    def guarded_client(self) -> GuardedClient:
        return GuardedClient(self._host_network, self.machine_policy)

    def close(self) -> None:
        self._host_network.threads.shutdown(wait=False, cancel_futures=True)

    def files_for(self, template: Template, root: Path) -> dict[str, bytes]:
        """The files that a new sandbox needs for its tools to work through the proxy."""
        texts = self._trust_files(root, self._authority.pem) | self._mirrors.files
        texts |= self._mirrors.apt_files if template.uses_host_apt or template.apt_hosts else {}
        if template.uses_host_apt:
            texts |= self._mirrors.apt_sources.get(template.debian_release, {})
        stores = self._java_files(root, template.env.get("JAVA_HOME"), self._authority.pem)
        return {path: text.encode() for path, text in texts.items()} | stores

    async def apply(
        self, proxy_listener: ProxyListener, ref: SandboxRef, access: EgressPolicy
    ) -> None:
        sandbox_id = ref.sandbox_id
        own = {p: h for p, h in access.tool_hosts.items() if p not in self._mirrors.mirrored}
        policy = Policy(
            sandbox_id, access.network, self.machine_policy, own | {"@apt": access.apt_hosts}
        )
        context = proxy_listener.context or SandboxContext(
            sandbox_id, Dialer(self._host_network), self._authority, self.connection_log, policy
        )
        context.policy, context.quiet = policy, access.quiet
        context.generation, context.peer_queries = ref.generation, self.peer_queries
        context.rules = HeaderRules(access.rules, access.rule_secrets)
        context.secrets = [
            (secret, list(map(Rule.parse, secret.spec.hosts))) for secret in access.secrets
        ]
        await proxy_listener.open(context, self._settings.max_connections)
