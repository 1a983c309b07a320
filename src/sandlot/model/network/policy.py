"""Parses the rules for what a sandbox may reach, and describes the record of each connection."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass, field
from datetime import datetime

from sandlot.model.checks import Strict, check_text, check_texts
from sandlot.model.errors import InvalidRequest, TooLarge

PRESETS = ("@pypi", "@npm", "@apt", "@cargo", "@go", "@maven", "@gems", "@github", "@docker")
SERVERS_LOOPBACK = "host.sandlot.internal"  # in a sandbox, `localhost` is the sandbox
LOCAL_DOMAIN = "sbx.localhost"  # under which E2B's clients reach a server on their own machine
MAX_RULES = 1000
_MAX_GROUPS = _MAX_ALIASES = 32
ALL_PORTS = range(1, 65536)
DEFAULT_PORTS = {"http": 80, "https": 443}

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Block = ipaddress.IPv4Network | ipaddress.IPv6Network
Host = str | Address  # a name is in lower case, without a final dot

_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*(?![0-9]+\Z)[a-z0-9_-]{1,63}\Z")
_WITH_PORTS = re.compile(r"(\[.*\]|[^:]*)(?::([0-9]{1,5})(?:-([0-9]{1,5}))?)?\Z", re.DOTALL)
_FORMS = "give a name, *.name, an address, a CIDR or *, each perhaps with :PORT or after https://"


def as_host(text: str) -> Host | None:
    """None if it is neither a name nor an address."""
    name = text.lower().removesuffix(".")
    if text.isascii() and len(name) <= 253 and _NAME.match(name):
        return name
    try:
        return None if "%" in text else ipaddress.ip_address(text.strip("[]"))
    except ValueError:
        return None


def split_authority(text: str) -> tuple[Host, int | None] | None:
    """Parses `HOST[:PORT]`, as in a Host header. Returns None if it is invalid."""
    match = _WITH_PORTS.match(text)
    if not match or match[3] or not (host := as_host(match[1])):
        return None
    return host, int(match[2]) if match[2] else None


def is_loopback(host: Host) -> bool:
    return f".{host}".endswith(".localhost") if isinstance(host, str) else host.is_loopback


def authority(host: Host, port: int) -> str:
    return f"[{host}]:{port}" if isinstance(host, ipaddress.IPv6Address) else f"{host}:{port}"


@dataclass(frozen=True)
class Rule:
    text: str
    hosts: str | Block  # a name, `*.name` or `*`
    ports: range = ALL_PORTS
    tls_only: bool = False

    @staticmethod
    def parse(text: str) -> Rule:
        rest = text.lower().removeprefix("https://")
        tls_only = len(rest) < len(text)
        match = _WITH_PORTS.match(rest.removesuffix("/") if tls_only else rest)
        pattern, first, last = match.groups() if match else (rest, None, None)
        ports = range(443, 444) if tls_only else ALL_PORTS
        if first:
            ports = range(int(first), int(last or first) + 1)
        if not ports or ports[0] not in ALL_PORTS or ports[-1] not in ALL_PORTS:
            raise InvalidRequest(f"the ports in {text!r} must be from 1 to 65535, the lower first")
        if not (hosts := _hosts(pattern)):
            raise InvalidRequest(f"{text!r} is not a host", _FORMS)
        return Rule(text, hosts, ports, tls_only)

    def covers(self, host: Host, port: int | None) -> bool:
        if port is not None and port not in self.ports:
            return False
        if not isinstance(self.hosts, str):
            return not isinstance(host, str) and host in self.hosts
        if self.hosts.startswith("*."):
            return isinstance(host, str) and host.endswith(self.hosts[1:])
        return self.hosts in ("*", host)


def _hosts(pattern: str) -> str | Block | None:
    name = pattern.removeprefix("*.")
    try:
        if isinstance(
            host := as_host(name if name.isascii() else name.encode("idna").decode()), str
        ):
            return pattern.removesuffix(name) + host
        return (
            pattern if pattern == "*" else ipaddress.ip_network(pattern.strip("[]"), strict=False)
        )
    except ValueError:
        return None


@dataclass(frozen=True)
class Network(Strict):
    """A sandbox's network policy. Whatever `allow` does not name is refused, and `deny` wins.

    `peers` is a group: a project's sandboxes of one group reach each other's TCP ports by their
    names and ids. It may also map several groups to the further names that the sandbox has in each.
    """

    allow: list[str] = field(default_factory=list)
    deny: list[str] = field(default_factory=list)
    peers: str | dict[str, list[str]] | None = None

    @property
    def groups(self) -> dict[str, list[str]]:
        """The sandbox's aliases, by group."""
        return {self.peers: []} if isinstance(self.peers, str) else self.peers or {}

    def _check_peers(self) -> None:
        if not isinstance(self.peers, str | dict | None):
            raise InvalidRequest("peers must be a group's name, or a dict of groups and aliases")
        if len(self.groups) > _MAX_GROUPS:
            raise TooLarge(f"peers has {len(self.groups)} groups; the limit is {_MAX_GROUPS}")
        for group, aliases in self.groups.items():
            check_text("a group in peers", group, 128)
            for alias in check_texts(f"peers[{group!r}]", aliases, _MAX_ALIASES):
                if not isinstance(as_host(alias), str):
                    raise InvalidRequest(f"the alias {alias!r} is not a host name")

    def __post_init__(self) -> None:
        self._check_peers()
        for name in "allow", "deny":
            entries = check_texts(name, getattr(self, name), MAX_RULES)
            object.__setattr__(self, name, entries)
            for entry in entries:
                if not entry.startswith("@"):
                    Rule.parse(entry)
                elif entry not in PRESETS:
                    raise InvalidRequest(
                        f"there is no preset {entry!r}", f"there are: {', '.join(PRESETS)}"
                    )


@dataclass(frozen=True)
class Connection:
    """One outgoing connection or attempt. A refused look-up of a name has the protocol `dns`.

    `rule` is the entry of `allow` that let it pass, or the reason why it was refused. For a peer
    it names the group, and `address` is the peer's id. `allow_with`
    is an entry that would let it pass. Past a sandbox's limit of records, one record with the host
    `*` counts the rest.
    """

    id: str
    at: datetime
    host: str
    port: int
    protocol: str  # dns, http, tls or tcp
    allowed: bool
    rule: str
    ended_at: datetime | None = None
    hint: str | None = None
    allow_with: str | None = None
    address: str | None = None
    error: str | None = None
    bytes_sent: int = 0
    bytes_received: int = 0
    secrets: list[str] = field(default_factory=list)
    count: int = 1

    @property
    def place(self) -> str:
        if self.protocol == "dns":
            return f"a look-up of {self.host}"
        return f"{self.count} more" if self.host == "*" else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Mirrors:
    """A machine's package mirrors, and the files and variables that point a sandbox at them."""

    hosts: dict[str, list[str]] = field(default_factory=dict)  # rules, by preset
    mirrored: list[str] = field(default_factory=list)  # presets whose tools are sent to a mirror
    files: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    apt_files: dict[str, str] = field(default_factory=dict)  # for any template with apt
    # By `Template.debian_release`
    apt_sources: dict[str | None, dict[str, str]] = field(default_factory=dict)
