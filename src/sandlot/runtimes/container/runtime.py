"""The `Runtime` on the host's kernel."""

from __future__ import annotations

import asyncio
import functools
import itertools
import os
import platform
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from sandlot import cache
from sandlot.model.errors import HostNotReady, SandlotError
from sandlot.model.protocols.runtime import (
    Allocation,
    BootPlan,
    Capabilities,
    Installation,
    Sources,
    TryOut,
)
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.runtimes import ext4, wall
from sandlot.runtimes.container import install, oci
from sandlot.runtimes.container.instance import Container
from sandlot.system import cgroups, loop_devices, subordinate_ids
from sandlot.system.children import Children

# Before it, inotify on an overlay's upper layer misses writes, and autosave would lose them.
_OLDEST_LINUX = 6, 6

_capabilities = functools.partial(
    Capabilities, "namespaces and seccomp, on the host's kernel", shares_host_kernel=True
)


def _check_host(sources: Sources) -> None:
    if tuple(map(int, re.findall(r"\d+", release := platform.release())[:2])) < _OLDEST_LINUX:
        raise HostNotReady(f"it needs Linux 6.6 or later, and this is {release}")
    wanted = [*cgroups.CONTROLLERS, cgroups.ACCOUNTING]
    usable = cgroups.find("sandlot", wanted) if sources.settings["cgroups"] else cgroups.NONE
    needed = wanted if usable.version == 1 else cgroups.CONTROLLERS
    if missing := [name for name in needed if name not in usable.folders]:
        raise HostNotReady(f"it needs cgroups, and lacks the controllers {', '.join(missing)}")
    if os.geteuid():
        if not subordinate_ids.are_available():
            raise HostNotReady(f"it needs root, or subordinate ids: {subordinate_ids.REMEDY}")
    elif not wall.allows_own_ids([sources.cache, sources.pinned]):
        raise HostNotReady("it needs a home and a cache that allow idmapped mounts")
    elif not os.access(loop_devices.CONTROL, os.W_OK):
        raise HostNotReady(f"it needs loop devices, and {loop_devices.CONTROL} cannot be opened")
    else:
        ext4.find_mkfs()
    for program in wall.PROGRAMS:
        wall.find_program(program)


def _may_save_memory(sources: Sources) -> bool:
    """Only a trial can tell for sure."""
    found = cgroups.find("sandlot", [*cgroups.CONTROLLERS, cgroups.UNIFIED])
    has_freezer = found.version == 2 or cgroups.UNIFIED in found.folders
    return sources.settings["criu"] and not os.geteuid() and has_freezer and install.can_get_criu()


async def _with_criu(
    crun: Installation, sources: Sources, try_out: TryOut, progress: cache.Progress
) -> Installation:
    criu = await install.obtain_criu(sources.cache, progress)
    folders, version = [*crun.folders, criu.path], f"{crun.version}+criu{criu.version}"
    with tempfile.TemporaryDirectory(dir=sources.cache) as trial:
        os.chmod(trial, 0o755)
        for folder in folders:
            await asyncio.to_thread(cache.clone_tree, folder, Path(trial, folder.name))
        await try_out(Path(shutil.copy(crun.program, Path(trial, crun.name))))
    capabilities = replace(crun.capabilities, version=version, memory_snapshots=True)
    return Installation(crun.program, crun.name, version, capabilities, folders)


class Crun:
    shares_host_kernel, has_standby, needs_tap = True, False, False

    def __init__(self) -> None:
        self._cores = itertools.cycle(sorted(os.sched_getaffinity(0)))  # for restored containers

    def probe(self, sources: Sources) -> Capabilities:
        try:
            _check_host(sources)
            found = install.find(sources.cache)
        except HostNotReady as error:
            return _capabilities(reason=str(error))
        return _capabilities(
            version=found.version if found else None,
            memory_snapshots=_may_save_memory(sources),
            gpus=sources.gpus,
        )

    async def install(
        self, sources: Sources, try_out: TryOut, progress: cache.Progress
    ) -> Installation:
        _check_host(sources)
        found = await install.obtain(sources.cache, progress)
        beside = [folder for folder in [found.path.parent / install.LIBRARIES] if folder.is_dir()]
        capabilities = _capabilities(version=found.version, gpus=sources.gpus)
        crun = Installation(found.path, "crun", found.version, capabilities, beside)
        if not _may_save_memory(sources):
            return crun
        try:
            return await _with_criu(crun, sources, try_out, progress)
        except SandlotError as error:
            warning = f"containers cannot save their memory: {error.message}"
            progress(warning)
            return replace(crun, capabilities=replace(capabilities, warning=warning))

    def host_tasks(self, resources: Resources) -> int:
        # Each account inside has a limit of its own, and this bounds their sum.
        return 2 * resources.processes + oci.INIT_THREADS

    @functools.cached_property
    def _children(self) -> Children:
        return Children()

    async def boot(self, plan: BootPlan, allocation: Allocation) -> Container:
        cache.require_template(Path(plan.root))
        if not wall.has_all_ids():
            raise HostNotReady(
                "containers need subordinate ids, and this process could not take them"
            )
        container = Container(self._children, plan, allocation)
        if plan.checkpoint:
            await container.boot_from_checkpoint(
                [*itertools.islice(self._cores, plan.resources.cpus)]
            )
        else:
            await container.boot()
        return container
