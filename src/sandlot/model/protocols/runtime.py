"""The interface to whatever isolates a sandbox. A runtime puts init on a root, on a network, within limits."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from sandlot.model.errors import HostNotReady
from sandlot.model.sandboxes.sandbox import DEFAULT_RUNTIME, Resources
from sandlot.model.status import RuntimeStatus

DERIVED_FILES = "derived"  # a folder beside a template's root, for what a runtime can make again

# Raises unless a program boots, saves and restores a sandbox.
TryOut = Callable[[Path], Awaitable[None]]


@dataclass(frozen=True)
class Capabilities:
    """What a runtime can do on this machine. Code above the runtimes asks this, and never a name."""

    isolation: str  # a few words for people
    reason: str | None = None  # why it cannot run here
    shares_host_kernel: bool = False  # so a project may use it only if its limits name it
    memory_snapshots: bool = False
    resizes_memory: bool = True  # saved memory can be restored with other sizes
    gpus: int = 0
    version: str | None = None  # None until its program is fetched
    warning: str | None = None  # of known flaws in that version

    def status(self) -> RuntimeStatus:
        return RuntimeStatus(
            available=not self.reason,
            reason=self.reason,
            isolation=self.isolation,
            memory_snapshots=self.memory_snapshots,
            gpus=self.gpus,
            version=self.version,
            shares_host_kernel=self.shares_host_kernel,
            resizes_memory=self.resizes_memory,
        )


@dataclass(frozen=True)
class Sources:
    """Where a runtime looks for its program."""

    settings: Mapping[str, Any]  # all of the server's; a runtime reads its own
    cache: Path
    pinned: Path  # the home's copies of earlier installations
    gpus: int = 0  # that the host has


@dataclass(frozen=True)
class Installation:
    """A runtime's files. Saved memory can be restored only with the same ones, so a home pins them."""

    program: Path
    name: str  # of the program, without a hyphen
    version: str
    capabilities: Capabilities
    folders: Sequence[Path] = ()  # that must lie beside the program
    exposure_hint: str | None = (
        None  # if set, it is for loopback alone, and this says how to insist
    )


@dataclass(frozen=True)
class Bind:
    """A volume's folder on the host, or an operator's folder or file, and where the sandbox has it."""

    path: str
    source: str
    read_only: bool
    limit_bytes: int
    from_host: bool = False  # so it has no limit, and a sandbox may have planted links on its path
    is_file: bool = False


@dataclass(frozen=True)
class BootPlan:
    runtime: str  # the path of the runtime's program
    tools: str  # the folder that holds init
    root: str  # the template's files
    resources: Resources
    checkpoint: str | None = None  # a folder to restore, in place of a boot
    standby: bool = False  # only the kernel starts, and waits for `Instance.restore`
    binds: list[Bind] = field(default_factory=list)
    runtime_name: str = DEFAULT_RUNTIME
    devices: dict[str, str] = field(default_factory=dict)  # of its GPUs: the host's, by path inside
    root_is_draft: bool = False  # a build will change those files for its next step

    @property
    def folders(self) -> list[Path]:
        """The host's folders that the sandbox's files come from."""
        return [Path(self.root), *(Path(bind.source) for bind in self.binds)]


@dataclass(frozen=True)
class Allocation:
    """The part of the machine that the keeper has set aside for one sandbox."""

    folder: Path
    network_namespace: int  # a file descriptor; its user namespace is the sandbox's wall
    cpus: Sequence[int]  # the cores that it may run on
    cgroup_entries: Sequence[Path]  # a process joins by writing 0 to each
    shared_folder: Path  # the runtime's own, on the same file system; it outlasts all sandboxes
    cgroups: Mapping[str, Path] = field(default_factory=dict)  # its folders, by controller
    # For a sandbox on the host's kernel: its root's id, which is the keeper's own 0 without root, and
    # a way to move its network into the namespace of the process with a given id.
    root_id: int = 0
    move_network: Callable[[int], Awaitable[None]] | None = None
    tap: int | None = None  # a descriptor, for a runtime that needs one


class RuntimeNotInstalled(HostNotReady):
    """Says nothing against the saved state that was to be restored."""


class Instance(Protocol):
    """One booted sandbox."""

    saves_memory: bool  # or else `set_suspended`, `checkpoint` and `restore` are never called

    def memory_bytes(self) -> int:
        """What the sandbox's processes use. Cheap enough to call every few milliseconds."""

    def overhead_bytes(self) -> int:
        """What its kernel uses on their behalf."""

    def cpu_seconds(self) -> float | None:
        """What the host has given it so far. None where its kernel's own count is right."""

    def disk_bytes(self) -> int:
        """What its writable layer takes on the host."""

    async def set_suspended(self, suspended: bool) -> None:
        """Stops all its processes where they are, in a way that they cannot notice."""

    def freeze(self) -> None:
        """Stops it from using CPU. Only while it is suspended, or init is its only process."""

    def thaw(self) -> None: ...

    async def checkpoint(self, folder: Path) -> None:
        """Saves its memory and disk in the folder. The sandbox lives on, also after SaveFailed."""

    async def restore(self, plan: BootPlan) -> bool:
        """For a standby kernel. False if the checkpoint does not fit; then, as after an error, kill it."""

    def kill(self) -> None: ...

    async def wait(self) -> str:
        """Returns once no process of it is left, with the error output of its kernel."""


class Runtime(Protocol):
    """One kind of isolation. Nothing outside its package knows its programs, flags or files."""

    shares_host_kernel: bool  # then each sandbox gets a range of ids, and a cgroup that counts CPU
    has_standby: bool  # its kernel can start ahead of a restore
    needs_tap: bool  # as its link to the gateway, in place of one in the network namespace

    def probe(self, sources: Sources) -> Capabilities:
        """Fetches and starts nothing."""

    async def install(
        self,
        sources: Sources,
        try_out: TryOut,
        progress: Callable[[str], None],
    ) -> Installation:
        """Fetches its program if need be."""

    def host_tasks(self, resources: Resources) -> int:
        """How many of the host's threads and processes a sandbox of these sizes may need."""

    async def boot(self, plan: BootPlan, allocation: Allocation) -> Instance:
        """Called in the keeper. A failure raises HostNotReady and leaves no process."""
