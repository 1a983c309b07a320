"""Sandbox settings beyond `SandboxSpec`, which E2B's and Docker's doors use and the REST API does not offer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sandlot.model.checks import check_seconds, check_text
from sandlot.model.errors import InvalidRequest, TooLarge
from sandlot.model.network.policy import Rule
from sandlot.model.network.secret import MAX_HOSTS, check_header, check_value
from sandlot.model.sandboxes.volume import HostBind, Tmpfs

SECRET_REFERENCE = re.compile(r"\$\{secret:([^{}]+)\}")
_MAX_HEADERS = 32


@dataclass(frozen=True)
class Ingress:
    """Serves a sandbox's ports under the host name PORT-ID.

    `host` is the Host header that its servers receive, and may contain `${PORT}`.
    """

    public: bool = False  # open to anyone with the whole address, which contains a secret
    host: str | None = None
    by_id: bool = False  # also open to anyone who knows only the sandbox's id

    def __post_init__(self) -> None:
        if self.host is not None and not re.fullmatch(
            r"([\w.:\[\]-]|\$\{PORT\}){1,300}", self.host, re.ASCII
        ):
            raise InvalidRequest(f"{self.host!r} cannot stand in a Host header")


@dataclass(frozen=True)
class HeaderRule:
    """Headers that the proxy sets in each TLS request to `host`, a name or `*.name`.

    A rule allows no traffic by itself. A value may refer to secrets, as `${secret:NAME}`.
    """

    host: str
    headers: dict[str, str] = field(repr=False)

    def __post_init__(self) -> None:
        check_text("a rule's host", self.host, 300)
        if (hosts := Rule.parse(self.host).hosts) == "*" or not isinstance(hosts, str):
            raise InvalidRequest(f"a rule's host is a name or *.name, and {self.host!r} is not")
        if len(self.headers) > _MAX_HEADERS:
            raise TooLarge(f"a rule can set at most {_MAX_HEADERS} headers")
        for name, value in self.headers.items():
            check_header(name)
            check_value(value, f"the header {name}")

    @property
    def secrets(self) -> set[str]:
        return {n for value in self.headers.values() for n in SECRET_REFERENCE.findall(value)}


@dataclass(frozen=True)
class SealedRules:
    """Header rules in encrypted form, since a header's value may itself be a credential."""

    hosts: list[str]
    secrets: list[str]
    sealed: str = field(repr=False)


def check_rules(rules: Sequence[HeaderRule]) -> None:
    if len(rules) > MAX_HOSTS:
        raise TooLarge(f"there are rules for {len(rules)} hosts; the limit is {MAX_HOSTS}")


@dataclass(frozen=True)
class Options:
    """Forks inherit these options, and snapshots do not."""

    pause_memory: bool = True  # whether a pause at expiry saves the memory
    paused_retention: float | None = None  # applies if shorter than the project's and the server's
    ingress: Ingress | None = None
    quiet_refusals: bool = False  # a refused connection is reset, with no explanation
    rules: SealedRules | None = None
    keeps_changes: bool = True  # whether the changed files are stored when the sandbox ends
    binds: list[HostBind] = field(default_factory=list)  # for an operator alone
    tmpfs: list[Tmpfs] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_seconds("the retention", self.paused_retention)

    @property
    def has_mounts(self) -> bool:
        """If so, saved memory fits only this sandbox and its forks."""
        return bool(self.binds or self.tmpfs)

    def facts(self) -> dict[str, object]:
        """The part that an event records: who can connect, where headers are set, and what is mounted."""
        rules = self.rules and {"hosts": self.rules.hosts, "secrets": self.rules.secrets}
        found = {
            "ingress": self.ingress,
            "header_rules": rules,
            "binds": self.binds,
            "tmpfs": self.tmpfs,
        }
        return {name: value for name, value in found.items() if value}
