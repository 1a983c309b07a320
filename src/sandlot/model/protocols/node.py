"""The interface between control and a machine that runs sandboxes: plain values in, streams out.

A call that names a sandbox raises SandboxEnded once the sandbox is gone or its generation is stale,
and SandboxPaused while it is paused.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from sandlot.model.commands.command import Pty
from sandlot.model.network.peers import Peer, PeerQuery
from sandlot.model.network.policy import Connection
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.protocols.egress import EgressPolicy
from sandlot.model.records.changes import Difference
from sandlot.model.sandboxes.files import Account, FileEvent, FileInfo, Inspection
from sandlot.model.sandboxes.sandbox import DEFAULT_RUNTIME, EndReason, Metrics, Resources
from sandlot.model.sandboxes.snapshot import Checkpoint
from sandlot.model.sandboxes.volume import HostBind, Mount, Tmpfs
from sandlot.model.templates.template import Template

PIPE_BYTES = 1 << 20


@dataclass(frozen=True)
class SandboxRef:
    sandbox_id: str
    generation: int

    @property
    def autosave_id(self) -> str:
        """The id of the checkpoint with the sandbox's newest saved disk, until `forget`."""
        return f"auto-{self.sandbox_id}-{self.generation}"

    @property
    def shutdown_id(self) -> str:
        """The id of the checkpoint that the sandbox's machine makes as it shuts down."""
        return f"shutdown-{self.sandbox_id}-{self.generation}"


@dataclass(frozen=True)
class Placement:
    """What a node needs to start a sandbox."""

    template: Template
    resources: Resources
    ttl: float | None
    idle_timeout: float | None = None
    wait: float = 0
    pauses: bool = False  # when its time is up, it is reported as due instead of being ended
    checkpoint_id: str | None = None  # to start from
    replaces: SandboxRef | None = None  # the generation whose room it takes over
    mounts: list[Mount] = field(default_factory=list)
    runtime: str = DEFAULT_RUNTIME
    persistent: bool = False  # the state that it starts from is kept for `recover`
    autosave: bool = False
    tmpfs: list[Tmpfs] = field(default_factory=list)


@dataclass(frozen=True)
class Termination:
    reason: EndReason
    at: float


class RunState(StrEnum):
    RUNNING = "moving"
    SUSPENDED = "suspended"  # for a moment: calls wait, and it moves again if the server dies
    PAUSED = "parked"  # stored: the node may drop it from memory without a word


@dataclass(frozen=True)
class SandboxReport:
    ref: SandboxRef
    expires_at: float | None
    ending: Termination | None = None
    run_state: RunState = RunState.RUNNING
    due: EndReason | None = None  # why it should be paused now
    runtime_version: str | None = field(default=None, compare=False)  # only from `start`
    needs_policy: bool = False  # its connections wait for an egress policy
    autosave: bool = False
    saved_at: float | None = field(default=None, compare=False)
    save_error: str | None = field(default=None, compare=False)  # of an autosave since then


@dataclass(frozen=True)
class Survey:
    """`reports` has every one that calls for action, and in turn the others."""

    reports: list[SandboxReport]
    present: set[SandboxRef] | None  # all sandboxes; None in most of a large cluster's surveys


@dataclass(frozen=True)
class RecoveredState:
    checkpoint: Checkpoint
    saved_at: float
    from_shutdown: bool  # it was saved at a shutdown, and nothing ran afterwards


@dataclass(frozen=True)
class LaunchSpec:
    command_id: str
    argv: list[str]
    user: str
    cwd: str
    env: dict[str, str]
    output_limit: int
    stdin: bool = False
    pty: Pty | None = None
    timeout: float | None = None
    cpu_time: float | None = None


class Limit(StrEnum):
    WALL_TIME = "wall_time"
    CPU_TIME = "cpu_time"
    MEMORY = "memory"
    VOLUME = "volume"


@dataclass(frozen=True)
class CommandExit:
    code: int
    signal: int | None
    limit: Limit | None  # the one that ended the command, or one of its processes
    output_open: bool = False  # processes that it left still hold its streams
    filter_left: bool = False  # one of them seemed to filter its output, and had not finished


@dataclass(frozen=True)
class OutputBatch:
    """Output from `start` to `end`, as the records that `split_records` reads."""

    start: int
    end: int
    records: bytes
    truncated: bool
    exit: CommandExit | None


class Files(Protocol):
    """A sandbox's files, as one of its users sees them. Paths are absolute."""

    async def stat(self, path: str, *, follow: bool = False) -> FileInfo: ...

    async def entries(self, path: str) -> list[FileInfo]: ...

    def read(self, path: str) -> AsyncGenerator[bytes]: ...

    async def write(
        self, path: str, content: AsyncIterable[bytes], mode: int | None, *, exclusive: bool = False
    ) -> int:
        """Makes missing parents, and returns the size. A failure leaves the old content.

        With `exclusive`, raises FileExists if anything is at `path`, unless init is of release 0.1.
        """

    async def mkdir(self, path: str, *, exist_ok: bool) -> None: ...

    async def move(self, source: str, target: str) -> None: ...

    async def remove(self, path: str, *, recursive: bool) -> None: ...

    def pack(self, path: str) -> AsyncGenerator[bytes]:
        """A folder's contents as a tar archive."""

    async def unpack(
        self, path: str, archive: AsyncIterable[bytes], *, keep_owners: bool = False
    ) -> int:
        """Returns how many entries were written. `keep_owners` is for root, in a sandbox."""

    async def set_owner_and_mode(
        self, path: str, owner: tuple[int, int] | None, mode: int | None
    ) -> None: ...


class SandboxFiles(Files, Protocol):
    def watch(self, path: str, *, recursive: bool) -> AsyncGenerator[list[FileEvent]]:
        """The first list is empty, and comes once the watch is in place."""

    async def open_watch(self, path: str, *, recursive: bool) -> int:
        """Opens a watch to be polled. A restart of the server or a restore from disk ends it."""

    async def poll_watch(self, watch_id: int) -> tuple[str, list[FileEvent]]:
        """Returns the watched folder, and the events since the last poll. Raises NotFound."""

    async def close_watch(self, watch_id: int) -> None: ...

    async def inspect(self, paths: Sequence[str], prefix: str) -> list[Inspection | None]:
        """Resolves paths and reads their extended attributes under `prefix`. None if missing."""

    async def take_ownership(self, path: str, prefix: str, attributes: Mapping[str, str]) -> None:
        """Makes the file the user's, with exactly these extended attributes under `prefix`."""

    async def account(self, user: str) -> Account:
        """`user` is a name or a number, and perhaps `:GROUP`."""


class Disk(Protocol):
    """Compares a sandbox's files with its template's. Paths are absolute, and follow no link."""

    async def differences(self, below: str) -> tuple[list[Difference], bool]:
        """Returns the differences, perhaps without contents, and whether the list was truncated."""

    async def with_contents(self, differences: Sequence[Difference]) -> list[Difference]:
        """Fills in the contents that can be read."""

    async def read(self, paths: Sequence[str], max_bytes: int) -> dict[str, bytes]:
        """Reads whole files, skipping missing ones, as far as they fit in `max_bytes` together."""


class Lifecycle(Protocol):
    """Starts, saves and ends sandboxes, and reports on them."""

    async def start(self, ref: SandboxRef, placement: Placement) -> SandboxReport:
        """Returns when the sandbox is ready. A failure leaves nothing."""

    async def check_sizes(self, resources: Resources) -> None:
        """Raises InvalidRequest if the node could never run a sandbox of these sizes."""

    async def set_pool(self, pool: str, like: Placement | None, size: int) -> None:
        """Replaces the pool of that name."""

    async def save(
        self, ref: SandboxRef, checkpoint_id: str, *, memory: bool, pausing: bool = False
    ) -> None:
        """Writes a checkpoint, from which sandboxes can start at once. It is not yet durable.

        The sandbox may be left suspended, also after a failure. With `pausing` it always is, and
        transfers that are under way get a moment to finish first.
        """

    async def mark_paused(self, ref: SandboxRef, *, keep: bool) -> None:
        """For a suspended sandbox whose checkpoint is durable. Drops its expiry and deadlines.

        With `keep` the sandbox stays in memory while there is room.
        """

    async def unsuspend(self, ref: SandboxRef) -> bool:
        """Lets a suspended or paused sandbox run again. False if it is no longer in memory."""

    async def end(self, ref: SandboxRef, reason: EndReason) -> Termination:
        """Returns when nothing of the sandbox is left. An earlier termination takes precedence."""

    async def end_keeping_disk(self, ref: SandboxRef, reason: EndReason) -> Termination:
        """As `end`, but tries to keep the disk for a minute or until `discard_disk`, as an expiry does."""

    async def discard_disk(self, ref: SandboxRef) -> None: ...

    def open_disk(
        self, ref: SandboxRef, template: Template, is_use: bool = False
    ) -> AbstractAsyncContextManager[Disk]:
        """The disk of a sandbox that runs, or that has ended keeping its disk.

        With `is_use`, the sandbox is not idle meanwhile.
        """

    def open_saved_disk(self, placement: Placement) -> AbstractAsyncContextManager[Disk]:
        """The disk in a checkpoint. Its processes run for a moment, without a network."""

    async def recover(
        self, ref: SandboxRef, template: Template, checkpoint_id: str, *, persistent: bool
    ) -> RecoveredState | None:
        """Makes a durable checkpoint of an ended sandbox's newest saved state, if it has one.

        Unless the sandbox is `persistent`, only a state saved at a shutdown counts.
        """

    async def forget(self, ref: SandboxRef) -> None:
        """The termination is stored, so the node may stop reporting it, and delete the autosave."""

    async def survey(self) -> Survey: ...

    async def report(self, ref: SandboxRef) -> SandboxReport | None: ...

    async def last_heard(self, ref: SandboxRef) -> float | None:
        """When the sandbox's node last answered, if that node has been lost."""

    async def wait_for_change(self) -> None:
        """Returns once a sandbox has ended by itself, or become due, since the last return."""


class RunningSandbox(Protocol):
    """One sandbox: its commands, files and ports."""

    async def set_expiry(self, expires_at: float | None) -> None: ...

    async def start_autosave(self) -> None: ...

    async def restart_idle_time(self, *, even_if_due: bool) -> bool:
        """False if it was left idle, so that a pause may be on its way."""

    async def suspend(self) -> None:
        """Stops its processes between two requests, until `Lifecycle.unsuspend`."""

    def read_disk(self) -> AsyncGenerator[bytes]:
        """Streams the changes from the template as disk records. Leaves the sandbox suspended."""

    async def metrics(self) -> Metrics: ...

    async def port_is_open(self, port: int) -> bool: ...

    def dial(self, port: int, *, half_close: bool = False) -> AbstractAsyncContextManager[Duplex]:
        """Connects to a server inside. Raises PortClosed. A save or a pause breaks the stream.

        `write_eof` ends both directions, unless `half_close` is set.
        """

    def dial_from(self, group: str, port: int) -> AbstractAsyncContextManager[Duplex]:
        """As `dial`, for a peer: it reaches no server that listens on loopback alone."""

    def files(self, user: str, *, override_modes: bool = False) -> SandboxFiles:
        """With `override_modes`, the user may touch any file, as root may."""

    async def spawn(self, launch: LaunchSpec, input: bytes | None = None) -> int:
        """Returns the process id. Repeating it with the same command id starts nothing new.

        `input`, of at most PIPE_BYTES, is given in the same step, and stdin is then closed.
        """

    async def set_deadline(self, command_id: str, at: float) -> None: ...

    def follow(
        self, command_id: str, start: int, limit: int, late: bool = False
    ) -> AsyncGenerator[OutputBatch]:
        """Output up to the exit. Asking for the next batch says that the last one is stored.

        With `late`, the output after an exit with `output_open`, until the streams close; the sandbox
        may be idle meanwhile. Raises NotFound if the command never started.
        """

    async def release(self, command_id: str) -> None:
        """The exit is stored, so the sandbox need not remember it."""

    async def write_stdin(
        self, command_id: str, data: bytes, *, offset: int | None, close: bool
    ) -> None:
        """With an offset, what the command has already been given is skipped."""

    async def resize_terminal(self, command_id: str, size: Pty) -> None: ...

    async def signal(self, command_id: str, signal: int, *, descendants: bool = True) -> None:
        """An init of an earlier release always reaches the descendants too."""


class Storage(Protocol):
    """Checkpoints, and the files of templates."""

    async def make_durable(self, checkpoint_id: str) -> Checkpoint:
        """Makes a checkpoint durable, along with all that restoring it needs."""

    async def copy_checkpoint(self, source_id: str, target_id: str) -> None: ...

    async def copy_disk(self, source: Checkpoint, target_id: str) -> Checkpoint | None:
        """Copies a checkpoint without its memory. None if its disk is only part of its memory."""

    async def delete_checkpoint(self, checkpoint_id: str) -> None:
        """Also deletes what a failed save left. A missing checkpoint is no error."""

    async def checkpoint_ids(self) -> list[str]: ...

    async def boot_files(self, template: Template) -> dict[str, bytes]:
        """The files that this machine puts into each sandbox of the template."""

    async def template_digest(self, template: Template) -> str | None:
        """The SHA-256 of the template's files, unless they are gone."""


class Volumes(Protocol):
    async def make(self, volume: str, size_mib: int) -> None: ...

    async def delete(self, volume: str) -> None: ...

    async def used_bytes(self, volume: str) -> int: ...

    def files(self, volume: str) -> Files: ...

    async def resolve_bind(self, bind: HostBind) -> str:
        """Returns the path of its source without links, or refuses what no sandbox may have."""


class Egress(Protocol):
    """Outgoing traffic: the sandboxes', and the server's own on a user's behalf."""

    async def set_policy(self, ref: SandboxRef, policy: EgressPolicy) -> None:
        """Returns once connections that the policy forbids have stopped. An unknown `ref` is fine.

        After a start, a resume or a restart of the server, a sandbox's traffic waits for this.
        """

    async def next_connections(self) -> dict[str, list[Connection]]:
        """Waits for records that are new or have changed, and gives them once, by sandbox."""

    async def take_connections(self, ref: SandboxRef) -> list[Connection]:
        """The same for one sandbox, without waiting, and with its open connections."""

    async def next_peer_queries(self) -> list[PeerQuery]:
        """Waits for what sandboxes in private networks ask. Each query is given once, to one server."""

    async def answer_peer_query(self, query: PeerQuery, peer: Peer | None) -> None:
        """For a look-up, or a connection that cannot be made. None says that no peer is meant."""

    def accept(self, query: PeerQuery, peer: Peer) -> AbstractAsyncContextManager[Duplex]:
        """Answers a connection's query, and gives the asker's end. Raises OSError if that is gone."""

    async def check_url(self, url: str, addresses: Sequence[str] = ()) -> None:
        """Raises InvalidRequest if the URL leads where no policy could let a sandbox go.

        With `addresses`, those are judged, and the name is not looked up again.
        """

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> int:
        """Returns the status, and follows no redirect. Raises as `check_url` does, or Unavailable."""


class Node(Protocol):
    """One machine, or a cluster that looks like one."""

    @property
    def lifecycle(self) -> Lifecycle: ...

    @property
    def storage(self) -> Storage: ...

    @property
    def volumes(self) -> Volumes: ...

    @property
    def egress(self) -> Egress: ...

    def sandbox(self, ref: SandboxRef) -> RunningSandbox: ...
