"""Describes a server, its runtimes and the nodes of its cluster."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from sandlot.model.errors import InvalidRequest
from sandlot.model.sandboxes.sandbox import DEFAULT_RUNTIME, Resources

NO_SECOND_WALL = (
    "sandboxes have no second wall, since an earlier release's keeper still starts them; "
    "`sandlot server stop` replaces it"
)


@dataclass(frozen=True)
class RuntimeStatus:
    """What one runtime can do on this server.

    `isolation` says what separates a sandbox from the host, and `reason` why the runtime is not
    `available`. `resizes_memory` says whether a resize can keep processes.
    """

    available: bool
    reason: str | None
    isolation: str
    memory_snapshots: bool
    gpus: int
    version: str | None = None
    shares_host_kernel: bool = False
    resizes_memory: bool = True


def require_known_runtime(known: Collection[str], name: str) -> None:
    if name not in known:
        hint = f"the runtimes are: {', '.join(known)}"
        raise InvalidRequest(f"there is no runtime {name!r}", hint)


@dataclass(frozen=True, kw_only=True)
class ServerStatus:
    """A server's version, isolation and load. In a cluster, the counts are sums over its nodes."""

    # A field with a default is in every reply too, which the OpenAPI file should say.
    __pydantic_config__ = {"json_schema_serialization_defaults_required": True}  # noqa: RUF012

    version: str
    runsc_version: str = ""  # taken from `runtimes`
    rootless: bool
    cgroup_version: int
    cgroup_controllers: list[str]
    running: int
    pool_ready: int
    pool_size: int
    warnings: list[str]
    uid_per_sandbox: bool = False  # each sandbox's kernel has a host uid of its own
    runtimes: dict[str, RuntimeStatus] = field(default_factory=dict)
    writable_volumes: bool = True

    def __post_init__(self) -> None:
        if gvisor := self.runtimes.get(DEFAULT_RUNTIME):
            object.__setattr__(self, "runsc_version", gvisor.version or "")


@dataclass(frozen=True)
class NodeInfo:
    """A machine of a cluster, and the ids of the `sandboxes` that run on it.

    `id` is kept in the machine's home. Until the machine first answers, Ray's id stands in for it.
    """

    id: str
    hostname: str
    address: str
    state: Literal["ready", "draining", "unreachable"]
    cpus: int = 0
    memory_mib: int = 0
    sandboxes: list[str] = field(default_factory=list)
    runsc_version: str | None = None
    problem: str | None = None


def with_versions(node: NodeInfo, status: ServerStatus) -> NodeInfo:
    return replace(node, runsc_version=status.runsc_version)


@dataclass(frozen=True)
class Drained:
    """The ids of the sandboxes that a drain `moved`, and of those it `left`, each with the reason."""

    moved: list[str]
    left: dict[str, str]


@dataclass(frozen=True)
class Discovery:
    """What a server offers. It can be read without a key.

    `isolation` is the name of the default runtime. `limits` are the server's, and a project's may be
    lower. `price` is in dollars per unit and hour.
    """

    version: str
    isolation: str
    abilities: list[str]
    templates: list[str]
    default_resources: Resources
    limits: dict[str, float]
    price: float
    evidence_key: str  # Ed25519, in PEM
    runtimes: dict[str, RuntimeStatus] = field(default_factory=dict)
