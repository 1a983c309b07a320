"""What one sandbox holds of the host: a folder, a cgroup, cores, a network and perhaps user ids."""

from __future__ import annotations

import asyncio
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from sandlot.model.protocols.runtime import Allocation, BootPlan, Runtime
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.node.network.namespaces import SandboxNetwork
from sandlot.runtimes.id_ranges import IdRange
from sandlot.system import linux
from sandlot.system.cgroups import Cgroup

log = logging.getLogger(__name__)


class HostShare:
    network: SandboxNetwork
    _ids: IdRange | None = None

    def __init__(
        self, folder: Path, cgroup: Cgroup, cpus: Sequence[int], runtime: Runtime, *, rootless: bool
    ) -> None:
        self.folder, self.cgroup, self.cpus = folder, cgroup, cpus
        self._runtime, self._rootless = runtime, rootless
        self.shares_kernel = runtime.shares_host_kernel

    def disk_in_memory_bytes(self, plan: BootPlan) -> int:
        """Without root, no file system but tmpfs can be given a size."""
        return plan.resources.disk_mib * MIB if self.shares_kernel and self._rootless else 0

    async def allocate(self, plan: BootPlan, memory_bytes: int) -> Allocation:
        self.folder.mkdir()
        self.cgroup.create(
            memory_bytes=memory_bytes, tasks=self._runtime.host_tasks(plan.resources)
        )
        ids = self._ids = IdRange() if self.shares_kernel and not self._rootless else None
        folders: list[Path | str] = [self.folder, *plan.folders]
        with_tap = self._runtime.needs_tap
        self.network = await linux.in_own_thread(lambda: SandboxNetwork(folders, ids, tap=with_tap))
        return Allocation(
            self.folder,
            self.network.guest,
            self.cpus,
            self.cgroup.entries,
            self.folder.parent.with_name("shared"),
            self.cgroup.folders,
            ids.first if ids else 0,
            self._move,
            self.network.tap,
        )

    async def _move(self, pid: int) -> None:
        await linux.in_own_thread(lambda: self.network.move_guest(pid))

    async def release(self) -> None:
        """Also after an `allocate` that failed halfway."""
        if hasattr(self, "network"):
            self.network.close()
        if self._ids:
            self._ids.close()
        await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)
        for _ in range(500):
            if self.cgroup.remove():
                return
            await asyncio.sleep(0.01)
        log.error("the cgroup of %s is still in use", self.folder.name)
