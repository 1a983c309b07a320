"""The names that `import sandlot` offers. Programs rely on each of them in every later release."""

from sandlot.client.aio.artifact import AsyncArtifact
from sandlot.client.aio.client import AsyncClient
from sandlot.client.aio.command import AsyncCommand, AsyncResult
from sandlot.client.aio.preview import AsyncPreview
from sandlot.client.aio.sandbox import AsyncSandbox
from sandlot.client.aio.snapshot import AsyncSnapshot
from sandlot.client.aio.volume import AsyncVolume
from sandlot.client.sync.artifact import Artifact
from sandlot.client.sync.client import Client
from sandlot.client.sync.command import Command, Result
from sandlot.client.sync.preview import Preview
from sandlot.client.sync.sandbox import Sandbox
from sandlot.client.sync.snapshot import Snapshot
from sandlot.client.sync.volume import Volume
from sandlot.model.build import BuildInfo, Login
from sandlot.model.command import Chunk, CommandInfo, Pty
from sandlot.model.errors import (
    BuildFailed,
    CommandFailed,
    Conflict,
    DiskFull,
    FileError,
    FileExists,
    FileNotFound,
    HostNotReady,
    InvalidRequest,
    InvalidSetting,
    IsADirectory,
    NoCapacity,
    NotADirectory,
    NotExecutable,
    NotFound,
    PermissionDenied,
    ProgramNotFound,
    PullFailed,
    SandboxEnded,
    SandboxPaused,
    SandlotError,
    SaveFailed,
    ServiceFailed,
    SnapshotDamaged,
    TimedOut,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from sandlot.model.events import Event
from sandlot.model.files import CollectError, FileEvent, FileInfo
from sandlot.model.network import Connection, Network
from sandlot.model.sandbox import Metrics, Resources, SandboxInfo
from sandlot.model.secret import SecretInfo
from sandlot.model.status import ServerStatus
from sandlot.model.template import TemplateInfo, TemplateVersion
from sandlot.model.volume import VolumeInfo

__all__ = [
    "Artifact",
    "AsyncArtifact",
    "AsyncClient",
    "AsyncCommand",
    "AsyncPreview",
    "AsyncResult",
    "AsyncSandbox",
    "AsyncSnapshot",
    "AsyncVolume",
    "BuildFailed",
    "BuildInfo",
    "Chunk",
    "Client",
    "CollectError",
    "Command",
    "CommandFailed",
    "CommandInfo",
    "Conflict",
    "Connection",
    "DiskFull",
    "Event",
    "FileError",
    "FileEvent",
    "FileExists",
    "FileInfo",
    "FileNotFound",
    "HostNotReady",
    "InvalidRequest",
    "InvalidSetting",
    "IsADirectory",
    "Login",
    "Metrics",
    "Network",
    "NoCapacity",
    "NotADirectory",
    "NotExecutable",
    "NotFound",
    "PermissionDenied",
    "Preview",
    "ProgramNotFound",
    "Pty",
    "PullFailed",
    "Resources",
    "Result",
    "Sandbox",
    "SandboxEnded",
    "SandboxInfo",
    "SandboxPaused",
    "SandlotError",
    "SaveFailed",
    "SecretInfo",
    "ServerStatus",
    "ServiceFailed",
    "Snapshot",
    "SnapshotDamaged",
    "TemplateInfo",
    "TemplateVersion",
    "TimedOut",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Volume",
    "VolumeInfo",
]
