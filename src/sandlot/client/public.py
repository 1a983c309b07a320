"""The names that `import sandlot` offers. Programs rely on each of them in every later release."""

from sandlot.client.aio.artifacts import AsyncArtifact
from sandlot.client.aio.client import AsyncClient
from sandlot.client.aio.code import AsyncCellResult, AsyncCodeContext
from sandlot.client.aio.commands import AsyncCommand, AsyncResult
from sandlot.client.aio.debug import AsyncDebugSession
from sandlot.client.aio.forwarding import AsyncForward
from sandlot.client.aio.jobs import AsyncOutcome
from sandlot.client.aio.previews import AsyncPreview
from sandlot.client.aio.sandboxes import AsyncSandbox
from sandlot.client.aio.snapshots import AsyncSnapshot
from sandlot.client.aio.volumes import AsyncVolume
from sandlot.client.job import Job
from sandlot.client.sync.artifacts import Artifact
from sandlot.client.sync.client import Client
from sandlot.client.sync.code import CellResult, CodeContext
from sandlot.client.sync.commands import Command, Result
from sandlot.client.sync.debug import DebugSession
from sandlot.client.sync.forwarding import Forward
from sandlot.client.sync.jobs import Outcome
from sandlot.client.sync.previews import Preview
from sandlot.client.sync.sandboxes import Sandbox
from sandlot.client.sync.snapshots import Snapshot
from sandlot.client.sync.volumes import Volume
from sandlot.client.tool_result import Picture, ToolResult
from sandlot.model.access.team import KeyInfo, Limits, ProjectInfo, Revocation
from sandlot.model.agent import ModelFailed, NoModel
from sandlot.model.commands.command import Chunk, CommandInfo, Pty
from sandlot.model.errors import (
    BuildFailed,
    CommandFailed,
    Conflict,
    DiskFull,
    FileError,
    FileExists,
    FileNotFound,
    Forbidden,
    HostNotReady,
    InvalidRequest,
    InvalidSetting,
    IsADirectory,
    NoCapacity,
    NotADirectory,
    NotExecutable,
    NotFound,
    OutOfCredit,
    PermissionDenied,
    ProgramNotFound,
    PullFailed,
    QuotaExceeded,
    RateLimited,
    SandboxEnded,
    SandboxPaused,
    SandlotError,
    SaveFailed,
    ServiceFailed,
    SnapshotDamaged,
    TimedOut,
    TooLarge,
    TooManySandboxes,
    Unauthorized,
    Unavailable,
    Unsupported,
)
from sandlot.model.jobs.job import JobInfo, SavedJobInfo
from sandlot.model.jobs.webhook import Delivery, WebhookInfo
from sandlot.model.network.errors import EgressDenied
from sandlot.model.network.policy import Connection, Network
from sandlot.model.network.secret import SecretInfo
from sandlot.model.protocols.fleet import Drained, NodeInfo
from sandlot.model.records.changes import Changes, FileChange
from sandlot.model.records.events import Event
from sandlot.model.records.usage import Usage, UsageReport, UsageRow
from sandlot.model.sandboxes.files import CollectError, FileEvent, FileInfo
from sandlot.model.sandboxes.sandbox import Metrics, Resources, SandboxInfo
from sandlot.model.sandboxes.service import Entrypoint, HealthCheck, ServiceInfo
from sandlot.model.sandboxes.volume import VolumeInfo
from sandlot.model.status import RuntimeStatus, ServerStatus
from sandlot.model.templates.build import BuildInfo, Login
from sandlot.model.templates.template import TemplateInfo, TemplateVersion
from sandlot.model.tools.batch import BatchResult, Run, Search
from sandlot.model.tools.browser import (
    BrowserFailed,
    BrowserFrame,
    BrowserPage,
    ConsoleMessage,
    Dialog,
    Download,
    NavigationFailed,
    StaleReference,
)
from sandlot.model.tools.code import CellError, NoKernel, NotebookResult
from sandlot.model.tools.debug import DebugStop, StackFrame
from sandlot.model.tools.desktop import DesktopFailed, NoDesktop, Screen
from sandlot.model.tools.edit import Edit, EditConflict, EditResult, UnknownEditForm
from sandlot.model.tools.git import (
    GitAuthFailed,
    GitBranch,
    GitCommit,
    GitDiff,
    GitFailed,
    GitFile,
    GitFileDiff,
    GitHead,
    GitPull,
    GitPush,
    GitStatus,
    NothingToCommit,
    PushRejected,
)
from sandlot.model.tools.lsp import Diagnostic, Location, Symbol
from sandlot.model.tools.search import Hit, Hits, Paths

__all__ = [
    "Artifact",
    "AsyncArtifact",
    "AsyncCellResult",
    "AsyncClient",
    "AsyncCodeContext",
    "AsyncCommand",
    "AsyncDebugSession",
    "AsyncForward",
    "AsyncOutcome",
    "AsyncPreview",
    "AsyncResult",
    "AsyncSandbox",
    "AsyncSnapshot",
    "AsyncVolume",
    "BatchResult",
    "BrowserFailed",
    "BrowserFrame",
    "BrowserPage",
    "BuildFailed",
    "BuildInfo",
    "CellError",
    "CellResult",
    "Changes",
    "Chunk",
    "Client",
    "CodeContext",
    "CollectError",
    "Command",
    "CommandFailed",
    "CommandInfo",
    "Conflict",
    "Connection",
    "ConsoleMessage",
    "DebugSession",
    "DebugStop",
    "Delivery",
    "DesktopFailed",
    "Diagnostic",
    "Dialog",
    "DiskFull",
    "Download",
    "Drained",
    "Edit",
    "EditConflict",
    "EditResult",
    "EgressDenied",
    "Entrypoint",
    "Event",
    "FileChange",
    "FileError",
    "FileEvent",
    "FileExists",
    "FileInfo",
    "FileNotFound",
    "Forbidden",
    "Forward",
    "GitAuthFailed",
    "GitBranch",
    "GitCommit",
    "GitDiff",
    "GitFailed",
    "GitFile",
    "GitFileDiff",
    "GitHead",
    "GitPull",
    "GitPush",
    "GitStatus",
    "HealthCheck",
    "Hit",
    "Hits",
    "HostNotReady",
    "InvalidRequest",
    "InvalidSetting",
    "IsADirectory",
    "Job",
    "JobInfo",
    "KeyInfo",
    "Limits",
    "Location",
    "Login",
    "Metrics",
    "ModelFailed",
    "NavigationFailed",
    "Network",
    "NoCapacity",
    "NoDesktop",
    "NoKernel",
    "NoModel",
    "NodeInfo",
    "NotADirectory",
    "NotExecutable",
    "NotFound",
    "NotebookResult",
    "NothingToCommit",
    "OutOfCredit",
    "Outcome",
    "Paths",
    "PermissionDenied",
    "Picture",
    "Preview",
    "ProgramNotFound",
    "ProjectInfo",
    "Pty",
    "PullFailed",
    "PushRejected",
    "QuotaExceeded",
    "RateLimited",
    "Resources",
    "Result",
    "Revocation",
    "Run",
    "RuntimeStatus",
    "Sandbox",
    "SandboxEnded",
    "SandboxInfo",
    "SandboxPaused",
    "SandlotError",
    "SaveFailed",
    "SavedJobInfo",
    "Screen",
    "Search",
    "SecretInfo",
    "ServerStatus",
    "ServiceFailed",
    "ServiceInfo",
    "Snapshot",
    "SnapshotDamaged",
    "StackFrame",
    "StaleReference",
    "Symbol",
    "TemplateInfo",
    "TemplateVersion",
    "TimedOut",
    "TooLarge",
    "TooManySandboxes",
    "ToolResult",
    "Unauthorized",
    "Unavailable",
    "UnknownEditForm",
    "Unsupported",
    "Usage",
    "UsageReport",
    "UsageRow",
    "Volume",
    "VolumeInfo",
    "WebhookInfo",
]
