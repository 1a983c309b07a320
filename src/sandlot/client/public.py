"""The names that `import sandlot` offers. Programs rely on each of them in every later release."""

from sandlot.client.aio.artifact import AsyncArtifact
from sandlot.client.aio.client import AsyncClient
from sandlot.client.aio.command import AsyncCommand, AsyncResult
from sandlot.client.aio.preview import AsyncPreview
from sandlot.client.aio.sandbox import AsyncSandbox
from sandlot.client.aio.snapshot import AsyncSnapshot
from sandlot.client.sync.artifact import Artifact
from sandlot.client.sync.client import Client
from sandlot.client.sync.command import Command, Result
from sandlot.client.sync.preview import Preview
from sandlot.client.sync.sandbox import Sandbox
from sandlot.client.sync.snapshot import Snapshot
from sandlot.model.command import Chunk, CommandInfo, Pty
from sandlot.model.errors import (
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
    SandboxEnded,
    SandboxPaused,
    SandlotError,
    SaveFailed,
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

__all__ = [
    "Artifact",
    "AsyncArtifact",
    "AsyncClient",
    "AsyncCommand",
    "AsyncPreview",
    "AsyncResult",
    "AsyncSandbox",
    "AsyncSnapshot",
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
    "Snapshot",
    "SnapshotDamaged",
    "TimedOut",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
]
