"""Describes a sandbox: its spec, its states, and the information reported about it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal

from sandlot.model.checks import Strict, check_env, check_flag, check_int, check_seconds, check_text
from sandlot.model.errors import InvalidRequest, SandboxEnded, SandboxPaused, TooLarge
from sandlot.model.network.policy import Network
from sandlot.model.network.secret import check_names
from sandlot.model.sandboxes.service import Entrypoint
from sandlot.model.sandboxes.volume import mounts

MIB = 1 << 20
MAX_METADATA_KEYS = 64
IDLE_PAUSE_SECONDS = 300.0  # for the sandboxes that Sandlot makes for a model
DEFAULT_RUNTIME = "gvisor"  # also the runtime of any stored record that names none
INIT_PORT = 4  # unassigned, so that no user's server wants it

_ID, _NAME = re.compile(r"sb[a-z2-7]{16}"), re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")

OnExpiry = Literal["kill", "pause"]


class State(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    PAUSING = "pausing"
    PAUSED = "paused"
    RESTORING = "restoring"  # from disk, for a resume or a rollback
    ENDING = "ending"
    ENDED = "ended"


TRANSITIONS: Mapping[State, frozenset[State]] = {
    State.STARTING: frozenset({State.RUNNING}),  # a failed start leaves no record
    # Straight to PAUSED is a recovery.
    State.RUNNING: frozenset(
        {State.PAUSING, State.PAUSED, State.RESTORING, State.ENDING, State.ENDED}
    ),
    State.PAUSING: frozenset({State.PAUSED, State.RUNNING}),  # runs on if the save fails
    State.PAUSED: frozenset(
        {State.RUNNING, State.PAUSING, State.RESTORING, State.ENDING, State.ENDED}
    ),
    State.RESTORING: frozenset(
        {State.RUNNING, State.PAUSED}
    ),  # a failure returns to the earlier state
    State.ENDING: frozenset({State.ENDED}),
    State.ENDED: frozenset(),
}


class EndReason(StrEnum):
    KILLED = "killed"
    EXPIRED = "expired"
    IDLE = "idle"
    OUT_OF_MEMORY = "out_of_memory"
    CRASHED = "crashed"
    NODE_LOST = "node_lost"
    VOLUME_FULL = "volume_full"
    OUT_OF_CREDIT = "out_of_credit"


UNEXPECTED_ENDS = frozenset(
    {EndReason.OUT_OF_MEMORY, EndReason.CRASHED, EndReason.NODE_LOST, EndReason.VOLUME_FULL}
)


def ended_error(sandbox_id: str, reason: EndReason | None) -> SandboxEnded:
    return SandboxEnded(f"sandbox {sandbox_id} has ended: {reason or EndReason.KILLED}")


def paused_error(sandbox_id: str) -> SandboxPaused:
    return SandboxPaused(f"sandbox {sandbox_id} is paused", f"sandlot resume {sandbox_id}")


@dataclass(frozen=True)
class Resources(Strict):
    """A sandbox's sizes. `processes` counts threads too.

    They are ceilings. With `reserved`, no other sandbox can take its CPUs and its memory.
    """

    cpus: int = 1
    memory_mib: int = 1024
    disk_mib: int = 4096
    processes: int = 512
    gpus: int = 0
    reserved: bool = False

    def __post_init__(self) -> None:
        check_int("cpus", self.cpus, 1, 1024)
        check_int("memory_mib", self.memory_mib, 64, 1 << 24)
        check_int("disk_mib", self.disk_mib, 16, 1 << 26)
        check_int("processes", self.processes, 16, 32768)
        check_int("gpus", self.gpus, 0, 64)
        check_flag("reserved", self.reserved)

    @property
    def sizes(self) -> Resources:
        """What the sandbox itself sees, and its saved memory depends on."""
        return dataclasses.replace(self, reserved=False)

    def can_keep_processes(self, other: Resources) -> bool:
        """Saved memory can be restored only if no size but `memory_mib` has changed."""
        return dataclasses.replace(self, memory_mib=other.memory_mib).sizes == other.sizes


def for_reading(resources: Resources) -> Resources:
    """For a copy whose disk is only read: it takes no GPU, and reserves nothing."""
    return dataclasses.replace(resources.sizes, gpus=0)


@dataclass(frozen=True)
class SandboxSpec(Strict):
    """How to create a sandbox. Times are in seconds.

    `template` and `resources` default to those of `snapshot`, else to `base` and the template's
    sizes. A snapshot passes on neither `network` nor `secrets`. `autosave` is on by default for a
    sandbox that has a `name`, has no `ttl`, or pauses at its expiry. `runtime` defaults to the
    snapshot's, else the template's, else the server's. With `entrypoint`, the image's ENTRYPOINT
    and CMD run as the sandbox's service, and the sandbox is ready once its HEALTHCHECK passes.
    """

    template: str | None = None
    ttl: float | None = 900
    idle_timeout: float | None = None
    on_expiry: OnExpiry = "kill"
    wait: float = 0
    resources: Resources | None = None
    env: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    snapshot: str | None = None
    auto_resume: bool = True
    network: Network = field(default_factory=Network)
    secrets: list[str] = field(default_factory=list)
    image: str | None = None
    volumes: dict[str, str] = field(default_factory=dict)
    name: str | None = None
    autosave: bool | None = None
    runtime: str | None = None
    entrypoint: Entrypoint | bool = False

    def __post_init__(self) -> None:
        for name, value in (
            ("template", self.template),
            ("snapshot", self.snapshot),
            ("image", self.image),
            ("runtime", self.runtime),
        ):
            if value is not None:
                check_text(name, value, 512 if name == "template" else 256)
        if self.name is not None:
            check_sandbox_name(self.name)
        if not isinstance(self.autosave, bool | None):
            raise InvalidRequest(f"autosave must be True, False or None, not {self.autosave!r}")
        if not isinstance(self.entrypoint, Entrypoint | bool):
            raise InvalidRequest(
                f"entrypoint must be True, False or an Entrypoint, not {self.entrypoint!r}",
                "another command is Entrypoint(cmd=[...])",
            )
        check_seconds("ttl", self.ttl)
        check_seconds("idle_timeout", self.idle_timeout)
        check_seconds("wait", self.wait, zero=True)
        if self.on_expiry not in ("kill", "pause"):
            raise InvalidRequest(f"on_expiry must be 'kill' or 'pause', not {self.on_expiry!r}")
        check_env(self.env)
        mounts(self.volumes)
        check_metadata(self.metadata)
        if not isinstance(self.network, Network):
            raise InvalidRequest(f"network must be a Network, not {type(self.network).__name__}")
        object.__setattr__(self, "secrets", check_names(self.secrets))
        check_not_in_env(self.secrets, self.env)


def is_sandbox_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def check_sandbox_name(name: str) -> None:
    check_text("name", name, 63)
    if not _NAME.fullmatch(name):
        raise InvalidRequest(
            f"the name {name!r} must be letters, digits, '.', '_' and '-', and begin with a letter or digit"
        )
    if is_sandbox_id(name) or name == "metrics":  # /v1/sandboxes/metrics is a route
        raise InvalidRequest(
            f"the name {name!r} could be taken for an id or a route", "choose another"
        )


def check_not_in_env(secrets: Sequence[str], env: Mapping[str, str]) -> None:
    if both := sorted(env.keys() & set(secrets)):
        raise InvalidRequest(f"{both[0]} is both a secret and a variable in env")


def check_metadata(metadata: Mapping[str, str]) -> None:
    if len(metadata) > MAX_METADATA_KEYS:
        raise TooLarge(f"metadata has {len(metadata)} keys; the limit is {MAX_METADATA_KEYS}")
    for key, value in metadata.items():
        check_text("a key in metadata", key, 256)
        if "=" in key:
            raise InvalidRequest(f"the key {key!r} in metadata must not contain '='")
        check_text(f"metadata[{key!r}]", value, 2048, empty=True)


@dataclass(frozen=True)
class SandboxInfo:
    """A sandbox and its state. `saved_at` is the time of the state that would survive a crash.

    While it is paused, `expires_at` is null, `kept_until` says when it will be deleted, if ever,
    and `stored_bytes` is the size of its saved state. If its memory was saved, `runsc_version` is
    then the version that will restore it.
    """

    id: str
    state: State
    template: str
    template_version: str
    resources: Resources
    metadata: dict[str, str]
    idle_timeout: float | None
    created_at: datetime
    expires_at: datetime | None
    ended_at: datetime | None
    end_reason: EndReason | None
    on_expiry: OnExpiry
    auto_resume: bool
    paused_at: datetime | None
    kept_until: datetime | None
    runsc_version: str | None
    parent_id: str | None  # the sandbox that this one was forked from
    snapshot_id: str | None  # the snapshot that it was made from
    network: Network
    secrets: list[str]
    volumes: dict[str, str]
    name: str | None = None
    autosave: bool = False
    saved_at: datetime | None = None
    stored_bytes: int | None = None
    runtime: str = DEFAULT_RUNTIME
    network_version: str = ""  # differs whenever `network` does


@dataclass(frozen=True)
class SandboxUpdate(Strict):
    """Changes to a sandbox. A null field is left as it is.

    `metadata` replaces all the metadata, and an empty `name` removes the name.
    """

    name: str | None = None
    metadata: dict[str, str] | None = None

    def __post_init__(self) -> None:
        if self.name is not None and self.name != "":
            check_sandbox_name(self.name)
        check_metadata(self.metadata or {})


@dataclass(frozen=True)
class SandboxQuery:
    """Filters a listing of sandboxes. Empty `states` match every state."""

    states: Sequence[State] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    template: str | None = None
    created_since: datetime | None = None
    newest_first: bool = True

    def __post_init__(self) -> None:
        check_metadata(self.metadata)


@dataclass(frozen=True)
class Metrics:
    """A sandbox's use of resources. The host measures memory, and the sandbox reports the rest."""

    at: datetime
    cpu_seconds: float
    memory_used_bytes: int
    disk_used_bytes: int
    processes: int
