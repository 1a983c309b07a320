"""Describes the JSON that clients send. Fields have Docker's own names."""

from __future__ import annotations

import functools
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

# Docker takes a single string for a list of one.
Words = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Count = Annotated[int, Field(ge=0, lt=1 << 63)]
Signed = Annotated[int, Field(ge=-(1 << 63), lt=1 << 63)]


@functools.cache
def _spellings(model: type[BaseModel]) -> dict[str, str]:
    return {name.lower(): name for name in model.model_fields}


class Body(BaseModel):
    """As in Go, a name's case does not matter and null is a field's default. Unknown fields are kept."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _as_go_reads(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        names = _spellings(cls)
        return {names.get(k.lower(), k): v for k, v in given.items() if v is not None}

    def unknown(self) -> dict[str, Any]:
        """The unknown fields that ask for something. Clients send all others too, as zeros."""
        return {name: value for name, value in (self.model_extra or {}).items() if _is_set(value)}


def _is_set(value: object) -> bool:
    return any(map(_is_set, value.values())) if isinstance(value, dict) else bool(value)


class Probing(Body):
    """Times are in nanoseconds, and zero keeps the image's value."""

    Test: list[str] = []
    Interval: Count = 0
    Timeout: Count = 0
    Retries: Count = 0
    StartPeriod: Count = 0
    StartInterval: Count = 0


class Config(Body):
    Image: str = ""
    Hostname: str = ""
    Domainname: str = ""
    User: str = ""
    WorkingDir: str = ""
    Env: list[str] = []
    Entrypoint: Words | None = None
    Cmd: Words | None = None
    Labels: dict[str, str] = {}
    ExposedPorts: dict[str, Any] = {}
    Volumes: dict[str, Any] = {}
    AttachStdin: bool = False
    AttachStdout: bool = False
    AttachStderr: bool = False
    Tty: bool = False
    OpenStdin: bool = False
    StdinOnce: bool = False
    NetworkDisabled: bool = False
    ArgsEscaped: bool = False  # has a meaning only on Windows
    StopSignal: str = ""
    StopTimeout: Signed | None = None
    Healthcheck: Probing | None = None


class PortBinding(Body):
    HostIp: str = ""
    HostPort: str = ""


class Restarts(Body):
    Name: str = ""
    MaximumRetryCount: Count = 0


class Logging(Body):
    Type: str = ""
    Config: dict[str, str] = {}


class MountOptions(Body):
    Propagation: str = ""
    CreateMountpoint: bool = False
    NoCopy: bool = False
    Labels: dict[str, str] = {}
    Subpath: str = ""
    SizeBytes: Count = 0
    Mode: Count = 0


class Mount(Body):
    Type: str = "volume"
    Source: str = ""
    Target: str = ""
    ReadOnly: bool = False
    Consistency: str = ""  # has a meaning only on macOS
    BindOptions: MountOptions = MountOptions()
    VolumeOptions: MountOptions = MountOptions()
    TmpfsOptions: MountOptions = MountOptions()


class DeviceRequest(Body):
    Count: int = 0
    DeviceIDs: list[str] = []
    Capabilities: list[list[str]] = []


class Host(Body):
    """`HostConfig`. `containers/host_config.py` says what becomes of the fields that are not here."""

    AutoRemove: bool = False
    NetworkMode: str = ""
    PortBindings: dict[str, list[PortBinding] | None] = {}
    PublishAllPorts: bool = False
    ExtraHosts: list[str] = []
    Binds: list[str] = []
    Mounts: list[Mount] = []
    Tmpfs: dict[str, str] = {}
    RestartPolicy: Restarts = Restarts()
    LogConfig: Logging = Logging()
    ConsoleSize: tuple[Count, Count] = (0, 0)
    Runtime: str = ""
    Memory: Count = 0
    NanoCpus: Count = 0
    CpuQuota: Signed = 0
    CpuPeriod: Count = 0
    PidsLimit: int | None = None
    StorageOpt: dict[str, str] = {}
    DeviceRequests: list[DeviceRequest] = []


class Endpoint(Body):
    Aliases: list[str] = []
    NetworkID: str = ""


class Networking(Body):
    EndpointsConfig: dict[str, Endpoint | None] = {}


class NewContainer(Config):
    HostConfig: Host = Host()
    NetworkingConfig: Networking = Networking()


class NewExec(Body):
    Cmd: Words = []
    Env: list[str] = []
    User: str = ""
    WorkingDir: str = ""
    Tty: bool = False
    AttachStdin: bool = False
    AttachStdout: bool = False
    AttachStderr: bool = False
    Privileged: bool = False
    DetachKeys: str = ""
    ConsoleSize: tuple[Count, Count] = (0, 0)


def variables(pairs: list[str]) -> dict[str, str]:
    return {name: value for name, equals, value in (p.partition("=") for p in pairs) if equals}
