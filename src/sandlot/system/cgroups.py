"""Limits a sandbox's CPU, memory and tasks with cgroups, on v1 and v2.

Sandlot makes cgroups only below the one that it was started in.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

CONTROLLERS = ("cpu", "memory", "pids")
ACCOUNTING = "cpuacct"  # on v1, CPU time may be counted in a hierarchy of its own
UNIFIED = "unified"  # stands for the hierarchy of v2, where that is mounted beside those of v1
_OWN_LEAF = "sandlot-self"
_PERIOD_US = 100_000
_RESERVED = "-reserved-"


@dataclass(frozen=True)
class Delegation:
    """Per usable controller, the folder that holds the sandboxes' cgroups."""

    version: int
    folders: dict[str, str]


NONE = Delegation(0, {})


def _own_cgroups(controllers: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """Yields this process's cgroup folder for each v1 controller, and for v2 under the name ""."""
    memberships = [
        line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()
    ]
    own = {name: path for _, names, path in memberships for name in names.split(",")}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        root, mount_point, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        names = {"cgroup": options.split(","), "cgroup2": [""]}.get(kind, [])
        for name in names:
            if name in ("", *controllers) and name in own and Path(own[name]).is_relative_to(root):
                yield name, Path(mount_point, Path(own[name]).relative_to(root))


def find(name: str, controllers: Sequence[str] = CONTROLLERS) -> Delegation:
    """Finds the usable controllers, with `name` as the sandboxes' folder. Changes nothing."""
    own = dict(_own_cgroups(controllers))
    unified = own.pop("", None)
    if own or unified is None:
        own |= {UNIFIED: unified} if unified and UNIFIED in controllers else {}
        return Delegation(1, {c: str(f / name) for c, f in own.items() if os.access(f, os.W_OK)})
    if unified.name == _OWN_LEAF:
        unified = unified.parent
    # Below the true root, which has no type, a cgroup holds either processes or controllers.
    other_processes = set((unified / "cgroup.procs").read_text().split()) - {str(os.getpid())}
    if not os.access(unified, os.W_OK) or (other_processes and (unified / "cgroup.type").exists()):
        return Delegation(2, {})
    offered = (unified / "cgroup.controllers").read_text().split()
    return Delegation(2, {c: str(unified / name) for c in CONTROLLERS if c in offered})


def take(name: str, controllers: Sequence[str] = CONTROLLERS) -> Delegation:
    """Makes the folders that `find` names, and leaves out those that cannot be made."""
    found = find(name, controllers)
    taken = {}
    for controller, folder in found.folders.items():
        with contextlib.suppress(OSError):
            Path(folder).mkdir(exist_ok=True)
            if found.version == 2:
                _enable(controller, Path(folder))
            taken[controller] = folder
    return Delegation(found.version, taken)


def _enable(controller: str, folder: Path) -> None:
    if (folder.parent / "cgroup.type").exists():
        leaf = folder.parent / _OWN_LEAF
        leaf.mkdir(exist_ok=True)
        (leaf / "cgroup.procs").write_text("0")
    for level in folder.parent, folder:
        (level / "cgroup.subtree_control").write_text(f"+{controller}")


def _remove(folder: Path, *, itself: bool = True) -> None:
    """Removes the cgroups that no process is in, innermost first."""
    for inner, _, _ in os.walk(folder, topdown=False):
        if itself or inner != str(folder):
            with contextlib.suppress(OSError):
                os.rmdir(inner)


def clear(delegation: Delegation, *, and_folders: bool = False) -> None:
    for folder in set(delegation.folders.values()):
        for reserved in Path(folder).parent.glob(f"{Path(folder).name}{_RESERVED}*"):
            _remove(reserved)
        _remove(Path(folder), itself=and_folders)


def members(folder: Path) -> Iterator[int]:
    """The processes of a cgroup, and of those below it."""
    for listing in folder.glob("**/cgroup.procs"):
        with contextlib.suppress(OSError):
            yield from filter(
                None, map(int, listing.read_text().split())
            )  # 0 is one that we cannot see


def move(pid: int, folder: Path) -> None:
    with contextlib.suppress(ProcessLookupError):
        (folder / "cgroup.procs").write_text(str(pid))


class Cgroup:
    def __init__(self, delegation: Delegation, name: str, *, reserved: bool = False) -> None:
        self._v2, self._reserved = delegation.version == 2, reserved
        # A weight counts only among siblings, so a reserved one lies beside the folders of all runtimes.
        joint = _RESERVED if reserved else "/"
        self.folders = {c: Path(folder + joint + name) for c, folder in delegation.folders.items()}

    def create(self, *, memory_bytes: int, tasks: int) -> None:
        for folder in self.folders.values():
            folder.mkdir(exist_ok=True)
        self._set("pids", "pids.max", tasks)
        self._set_memory(memory_bytes)
        if self._v2:
            self._set("memory", "memory.oom.group", 1)
            self._set_swap("memory.swap.max", 0)

    def set_cpus(self, cpus: int | None) -> None:
        quota = cpus and cpus * _PERIOD_US
        if self._reserved:  # the highest weight, but only while a quota bounds it
            file, usual, most = (
                ("cpu.weight", 100, 10_000) if self._v2 else ("cpu.shares", 1024, 1 << 18)
            )
            self._set("cpu", file, most if quota else usual)
        if self._v2:
            self._set("cpu", "cpu.max", f"{quota or 'max'} {_PERIOD_US}")
        else:
            # v1 refuses a quota above the parent's. The parent's quota then applies.
            with contextlib.suppress(OSError):
                self._set("cpu", "cpu.cfs_quota_us", quota or -1)

    def rank_for_oom(self) -> None:
        """When the host runs out of memory, Linux kills in the unreserved sandboxes before anywhere else."""
        for pid in members(self.folders["cpu"]) if "cpu" in self.folders else ():
            with contextlib.suppress(OSError):
                Path(f"/proc/{pid}/oom_score_adj").write_text("0" if self._reserved else "1000")

    def set_memory_limit(self, memory_bytes: int) -> None:
        """v1 refuses a limit below the current usage. The previous limit then stays."""
        with contextlib.suppress(OSError):
            self._set_memory(memory_bytes)

    def _set_memory(self, memory_bytes: int) -> None:
        if self._v2:
            self._set("memory", "memory.max", memory_bytes)
        else:
            # The limit that includes swap may never be the lower of the two.
            self._set_swap("memory.memsw.limit_in_bytes", -1)
            self._set("memory", "memory.limit_in_bytes", memory_bytes)
            self._set_swap("memory.memsw.limit_in_bytes", memory_bytes)

    def _set_swap(self, file: str, value: int) -> None:
        with contextlib.suppress(FileNotFoundError, PermissionError):  # no swap accounting
            self._set("memory", file, value)

    def _set(self, controller: str, file: str, value: int | str) -> None:
        if controller in self.folders:
            (self.folders[controller] / file).write_text(str(value))

    @property
    def entries(self) -> list[Path]:
        # The files by which to join. On v1, moving a single thread avoids a kernel lock that takes
        # milliseconds.
        file = "cgroup.procs" if self._v2 else "tasks"
        return [*{folder / file for name, folder in self.folders.items() if name != UNIFIED}]

    def memory_left_above(self) -> int | None:
        """The smallest headroom among the ancestor cgroups, counting reclaimable memory as free."""
        if "memory" not in self.folders:
            return None
        limit_file = "memory.max" if self._v2 else "memory.limit_in_bytes"
        counted = ("anon", "shmem") if self._v2 else ("total_rss", "total_shmem")
        left = []
        for folder in self.folders["memory"].parents:
            with contextlib.suppress(OSError, ValueError):  # no cgroup, or no limit
                limit = int((folder / limit_file).read_text())
                usage = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                left.append(limit - sum(int(usage.get(name, 0)) for name in counted))
        return min(left, default=None)

    def ran_out_of_memory(self) -> bool:
        if "memory" not in self.folders:
            return False
        counters = self.folders["memory"] / ("memory.events" if self._v2 else "memory.oom_control")
        lines = counters.read_text().splitlines()
        return any(line.startswith("oom_kill ") and line != "oom_kill 0" for line in lines)

    def remove(self) -> bool:
        """Returns False while a dying process is still in the cgroup."""
        for folder in self.folders.values():
            try:
                folder.rmdir()
            except OSError:
                _remove(folder)
        return not any(folder.exists() for folder in self.folders.values())
