"""Checks names and addresses against a sandbox's `Network` and the operator's settings."""

from __future__ import annotations

import contextlib
import ipaddress
import shlex
import socket
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from sandlot.model.network.policy import Address, Host, Mirrors, Network, Rule, authority
from sandlot.model.templates.build import PACKAGES

_GITHUB = ("github.com", "*.github.com", "*.githubusercontent.com")
# The public registries of images, and the hosts to which they redirect downloads.
_REGISTRIES = (
    *("registry-1.docker.io", "index.docker.io", "auth.docker.io"),
    *("production.cloudflare.docker.com", "production.cloudfront.docker.com"),
    "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com",
    *("ghcr.io", "pkg-containers.githubusercontent.com"),
    *("quay.io", "*.quay.io", "mcr.microsoft.com", "*.data.mcr.microsoft.com"),
)
# Written out, since `is_global` differs between releases of Python.
_NOT_PUBLIC = [
    ipaddress.ip_network(block)
    for block in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
        *("172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16"),
        *("198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
        "168.63.129.16/32",  # Azure's agent for its machines
        *("::/3", "4000::/2", "8000::/1", "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"),
    )
]
_HOLDS_IPV4 = (ipaddress.ip_network("::ffff:0:0/96"), ipaddress.ip_network("64:ff9b::/96"))


class Refusal(Exception):
    def __init__(
        self, host: Host, rule: str, hint: str | None = None, allow_with: str | None = None
    ) -> None:
        super().__init__(rule)
        self.host, self.rule, self.hint, self.allow_with = host, rule, hint, allow_with


def _unwrap_ipv4(address: Address) -> Address:
    holds = any(address in block for block in _HOLDS_IPV4)
    return ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if holds else address


def _is_this_machine(address: Address) -> bool:
    """A route to a local address has that same address as its source. No packet is sent."""
    if address.is_loopback or address.is_unspecified:
        return True
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((str(address), 9))
        return ipaddress.ip_address(probe.getsockname()[0]) == address
    return False


def _first(rules: Iterable[Rule], host: Host, port: int | None) -> Rule | None:
    return next((rule for rule in rules if rule.covers(host, port)), None)


class MachinePolicy:
    """The presets and the opened private addresses, which apply to every sandbox of a machine."""

    def __init__(
        self, opened: Sequence[str], mirrors: Mirrors, own_ports: Callable[[], Collection[int]]
    ) -> None:
        self._presets = {
            preset: [replace(Rule.parse(host), text=preset) for host in hosts]
            for preset, hosts in {
                **mirrors.hosts,
                "@github": _GITHUB,
                "@docker": _REGISTRIES,
            }.items()
        }
        self._opened = [Rule.parse(entry) for entry in opened]
        self._opened += [rule for preset in mirrors.hosts for rule in self._presets[preset]]
        self._own_ports = own_ports

    def rules(self, entries: Iterable[str]) -> list[Rule]:
        return [
            rule
            for entry in entries
            for rule in (self._presets.get(entry, []) if entry[0] == "@" else [Rule.parse(entry)])
        ]

    def entry_for(self, host: Host, port: int | None) -> str:
        rule = _first((rule for rules in self._presets.values() for rule in rules), host, port)
        if rule:
            return rule.text
        return str(host) if port in (None, 80, 443) else authority(host, port or 0)

    def check(self, host: Host, address: Address, port: int) -> None:
        local = _is_this_machine(address)
        if not local and not any(address in block for block in _NOT_PUBLIC):
            return
        opened, what = self._opened, "is not a public address"
        if local and port in self._own_ports():
            # Opening loopback for a database must not hand over the API with it.
            opened, what = [rule for rule in opened if len(rule.ports) == 1], "is Sandlot's server"
        if not (_first(opened, address, port) or _first(opened, host, port)):
            remedy = "only the operator can open it, with SANDLOT_EGRESS_PRIVATE"
            raise Refusal(host, f"private: {authority(address, port)} {what}", remedy)


class Policy:
    """One sandbox's policy. A check that fails raises Refusal."""

    def __init__(
        self,
        sandbox_id: str,
        network: Network,
        machine_policy: MachinePolicy,
        template_hosts: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`template_hosts` extend the presets. Unlike the machine's, they open no private address."""
        self._sandbox_id, self._machine_policy = sandbox_id, machine_policy
        self.groups = set(network.groups)
        self._template_rules = [
            replace(Rule.parse(host), text=preset)
            for preset, hosts in (template_hosts or {}).items()
            for host in hosts
        ]
        self._allow, self._deny = (
            machine_policy.rules(entries)
            + [rule for rule in self._template_rules if rule.text in entries]
            for entries in (network.allow, network.deny)
        )
        known = {rule.text for rule in self._allow}
        self._empty_presets = [e for e in network.allow if e not in known and e not in PACKAGES]

    @property
    def exact_names(self) -> list[str]:
        return [r.hosts for r in self._allow if isinstance(r.hosts, str) and r.hosts[0] != "*"]

    def _check_denied(self, host: Host, rule: Rule | None) -> None:
        if rule:
            remedy = f"sandlot network {self._sandbox_id} --remove {shlex.quote(rule.text)}"
            raise Refusal(host, f"deny: {rule.text}", remedy)

    def denies(self, host: Host, port: int) -> bool:
        return bool(_first(self._deny, host, port))

    def is_for_peers(self, host: Host) -> bool:
        """In a group, a name without a dot is never looked up outside: its peer may be yet to start."""
        is_plain = isinstance(host, str) and "." not in host
        return bool(self.groups) and is_plain and host not in self.exact_names

    def check(self, host: Host, port: int | None, *, tls: bool = True) -> str:
        """Returns the entry that allows the host. Without a port, it checks whether the name may be
        looked up.
        """
        # A name that is denied on some ports must still resolve, for the others.
        denials = self._deny if port else (r for r in self._deny if len(r.ports) == 65535)
        self._check_denied(host, _first(denials, host, port))
        if self.is_for_peers(host):
            raise Refusal(host, f"no sandbox of {' or '.join(sorted(self.groups))} has this name")
        if rule := _first((r for r in self._allow if tls or not r.tls_only), host, port):
            return rule.text
        own = _first(self._template_rules, host, port)
        entry = own.text if own else self._machine_policy.entry_for(host, port)
        remedy = f"sandlot network {self._sandbox_id} --allow {shlex.quote(entry)}"
        if rule := _first(self._allow, host, port):
            raise Refusal(host, f"TLS only: {rule.text}", remedy, entry)
        why = "not in the allow list"
        if self._empty_presets:
            why += f"; {' and '.join(self._empty_presets)} found no tool to take hosts from"
        raise Refusal(host, why, remedy, entry)

    def needs_tls(self, host: Host, port: int) -> bool:
        rules = [rule for rule in self._allow if rule.covers(host, port)]
        return bool(rules) and all(rule.tls_only for rule in rules)

    def only_a_preset_allows(self, host: Host, port: int) -> bool:
        rules = [rule for rule in self._allow if rule.covers(host, port)]
        return bool(rules) and all(rule.text.startswith("@") for rule in rules)

    def check_address(self, host: Host, address: Address, port: int) -> None:
        """Checks the address that is about to be dialled, whatever name led to it."""
        address = _unwrap_ipv4(address)
        self._check_denied(host, _first(self._deny, address, port))
        self._machine_policy.check(host, address, port)
