"""The `Instance` on the host's kernel: init, in the namespaces that crun has made."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import shutil
from pathlib import Path

from sandlot.model.errors import HostNotReady, SaveFailed, Unsupported
from sandlot.model.protocols.runtime import Allocation, BootPlan
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.runtimes import ext4
from sandlot.runtimes.container import (
    affinity,
    checkpoint,
    commands_cgroup,
    disk,
    install,
    oci,
    watches,
)
from sandlot.runtimes.container.criu import Criu
from sandlot.runtimes.container.freezer import Freezer
from sandlot.runtimes.container.host_view import HostView
from sandlot.runtimes.oci import VIEW
from sandlot.runtimes.oci import shares as shares_of
from sandlot.runtimes.wall import Share, Wall
from sandlot.system import linux
from sandlot.system.children import Children

_LOG, _STATE = "crun.log", "state"
_TIMEOUT = 120
_LIBRARIES = "/usr", "/lib", "/lib64", "/etc/ld.so.cache"
_PROGRAM = f"{VIEW}/crun"
_RUN = (
    *("/usr/bin/env", f"LD_LIBRARY_PATH={_PROGRAM}/{install.LIBRARIES}", f"{_PROGRAM}/crun"),
    *(f"--root={VIEW}/{_STATE}", "--cgroup-manager=disabled"),
    *("run", "--detach", "--no-new-keyring", f"--bundle={oci.BUNDLE}"),
    *(f"--pid-file={VIEW}/{_STATE}/init.pid", "sandbox"),
)
# Of memory.stat on cgroup v1, and on v2. The rest is cache, which Linux frees by itself.
_IN_USE = {"total_rss", "total_shmem"}, {"anon", "shmem"}


class Container:
    """When init dies, Linux ends the others."""

    _view: HostView | None = None
    _disk_in_memory: int | None = None  # a descriptor

    def __init__(self, children: Children, plan: BootPlan, allocation: Allocation) -> None:
        self._children, self._plan, self._allocation = children, plan, allocation
        self._folder, self._wall = allocation.folder, Wall(children, allocation)
        self._loop, self._freezer = asyncio.get_running_loop(), Freezer(allocation.cgroups)
        self._criu = Criu(children, plan, allocation)
        self.saves_memory = self._criu.is_installed and not plan.devices

    async def boot(self) -> None:
        try:
            (self._folder / _STATE).mkdir()
            await self._wall.open()
            pid, exited = await linux.in_own_thread(self._spawn)
            await asyncio.wait([exited], timeout=_TIMEOUT)
            self._children.kill(pid)
            if code := await exited:
                raise HostNotReady(f"it exited with {code}")
            init = await self._find_init()
            if not self._allocation.root_id:
                await watches.limit(init, self._children)
            self._init = linux.Process(init)
        except (OSError, ValueError, HostNotReady) as error:
            await self._close()
            cause = self._error_output() or str(error)
            raise HostNotReady(
                f"crun could not boot a sandbox: {cause}", "sandlot doctor"
            ) from None

    async def boot_from_checkpoint(self, cores: list[int]) -> None:
        try:
            arguments = self._children, self._plan, self._allocation, cores, self._write_bundle
            self._init = linux.Process(await checkpoint.restore(self._criu, *arguments))
        except (OSError, ValueError, HostNotReady) as error:
            await self._close()
            raise HostNotReady(f"CRIU could not restore a sandbox: {error}") from None

    async def _find_init(self) -> int:
        """It becomes the wall's child once crun's last process has exited, a moment after the first."""
        inside = int((self._folder / _STATE / "init.pid").read_text())
        for attempt in range(100):
            with contextlib.suppress(KeyError, FileNotFoundError, ProcessLookupError):
                return self._wall.pids()[inside]
            await asyncio.sleep(attempt / 1000)
        raise HostNotReady("init has exited")

    def _spawn(self) -> tuple[int, asyncio.Future[int]]:
        shares = [
            *(Share(path, path) for path in _LIBRARIES if os.path.exists(path)),
            *(Share(f"/dev/{name}", f"/dev/{name}") for name in oci.DEVICES),
            Share(os.path.dirname(self._plan.runtime), _PROGRAM),
            Share(self._folder / _STATE, f"{VIEW}/{_STATE}", writable=True),
            Share(commands_cgroup.make(self._allocation), oci.CGROUP, writable=True),
            *shares_of(self._plan),
        ]
        # From the loop, since a thread that starts here would have the filter too.
        cpus = self._plan.resources.cpus
        self._loop.call_soon_threadsafe(affinity.serve, affinity.intercept(), cpus)
        return self._wall.spawn(_RUN, shares, self._prepare_root, self._folder / _LOG)

    def _prepare_root(self, root: Path) -> None:
        (root / "sys/fs/cgroup").mkdir(parents=True)  # crun looks at it, though it makes none
        self._write_bundle(root)
        size_mib, target = self._plan.resources.disk_mib, Path(f"{root}{oci.DISK}")
        if self._allocation.root_id:
            ext4.create(self._folder / disk.IMAGE, size_mib)
            disk.mount_image(self._allocation, target)
        else:
            self._disk_in_memory = disk.mount_in_memory(size_mib, target)

    def _write_bundle(self, root: Path) -> None:
        # In memory, since /proc/self/mountinfo shows where on its file system a mount comes from.
        (bundle := root / oci.BUNDLE.lstrip("/")).mkdir()
        linux.mount("tmpfs", str(bundle), "tmpfs", options="mode=755")
        (bundle / "config.json").write_text(json.dumps(oci.spec(self._plan)))
        self._view = HostView(bundle, self._plan.resources)
        shutil.copytree(self._plan.tools, bundle / "tools")
        # Through a second mount, since the view keeps a file of the first open for writing.
        linux.mount(str(bundle), str(bundle), flags=linux.MS_BIND)
        linux.remount_read_only(str(bundle))
        linux.mount(str(bundle / "tools"), f"{root}{VIEW}/tools", flags=linux.MS_BIND)

    def _error_output(self) -> str:
        with contextlib.suppress(OSError), open(self._folder / _LOG, errors="replace") as log:
            return log.read(2000).strip()
        return ""

    def memory_bytes(self) -> int:
        if self._init.exited or not self._view:
            return 0
        lines = (self._allocation.cgroups["memory"] / "memory.stat").read_text().splitlines()
        counters = dict(map(str.split, lines))
        names = next(names for names in _IN_USE if names <= counters.keys())
        used = sum(int(counters[name]) for name in names)
        if self._disk_in_memory is not None:
            used = max(0, used - self.disk_bytes())
        self._view.show_memory(used // MIB)
        return used

    def cpu_seconds(self) -> None:
        return None

    def overhead_bytes(self) -> int:
        return 0  # the cgroup's own limit covers what Linux takes for it

    def disk_bytes(self) -> int:
        if self._disk_in_memory is None:
            return (self._folder / disk.IMAGE).stat().st_blocks * 512
        sizes = os.fstatvfs(self._disk_in_memory)
        return (sizes.f_blocks - sizes.f_bfree) * sizes.f_frsize

    def freeze(self) -> None:
        """Linux spends nothing on processes that are stopped or asleep."""

    def thaw(self) -> None:
        pass

    async def set_suspended(self, suspended: bool) -> None:
        if suspended:
            await self._freezer.freeze()
        else:
            self._freezer.thaw()

    async def checkpoint(self, folder: Path) -> None:
        arguments = self._plan, self._allocation, self._init.pid, self._freezer.folder, folder
        try:
            await checkpoint.save(self._criu, *arguments)
        except (OSError, HostNotReady) as error:
            hint = "memory=False saves the disk alone"
            raise SaveFailed(f"CRIU could not save the sandbox: {error}", hint) from None

    async def restore(self, plan: BootPlan) -> bool:
        raise Unsupported("a container has no kernel that could stand by")

    def kill(self) -> None:
        self._init.kill()

    async def wait(self) -> str:
        await self._init.wait()
        await self._close()
        return self._error_output()

    async def _close(self) -> None:
        await self._wall.close()
        if self._view:
            self._view.close()
        if self._disk_in_memory is not None:
            # The last holder frees the pages, which takes a while.
            await asyncio.to_thread(os.close, self._disk_in_memory)
