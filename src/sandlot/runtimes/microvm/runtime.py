"""The `Runtime` with a Linux of its own for each sandbox, under QEMU."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import os
import platform
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sandlot import cache
from sandlot.model.errors import HostNotReady, SandlotError, Unsupported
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
from sandlot.runtimes.microvm import accelerator, images, install, options
from sandlot.runtimes.microvm.accelerator import EMULATED, Accelerator
from sandlot.runtimes.microvm.behind_wall import INSTALLED, Programs
from sandlot.runtimes.microvm.instance import Machine
from sandlot.system import apt, tap
from sandlot.system.children import Children

_KEPT_BOOTS = 16  # of about 100 MiB each
_QEMU_THREADS = 128  # besides one for each CPU


def _capabilities(folder: Path | None, *, emulated: bool) -> Capabilities:
    version = folder and install.version_of(folder) + f"+{EMULATED}" * emulated
    return Capabilities(
        f"a virtual machine, {'emulated' if emulated else 'with KVM'}",
        memory_snapshots=True,
        resizes_memory=False,
        version=version or None,
    )


def _unavailable(reason: str) -> Capabilities:
    return Capabilities("a virtual machine", reason)


def _check_host() -> None:
    if platform.machine() != "x86_64":
        raise HostNotReady("it needs an x86-64 machine")
    if not os.access(tap.DEVICE, os.R_OK | os.W_OK):
        raise HostNotReady(f"this user cannot open {tap.DEVICE}, whose usual mode is 666")
    apt.host_release()
    ext4.find_mkfs()
    for program in wall.PROGRAMS:
        wall.find_program(program)


def _without_kvm(sources: Sources, folder: Path | None, problem: str) -> Capabilities:
    if sources.settings["microvm_emulation"]:
        return _capabilities(folder, emulated=True)
    return _unavailable(f"{problem}; the setting microvm_emulation would run it, slowly")


async def _try_kvm(folder: Path, sources: Sources, try_out: TryOut) -> str | None:
    with tempfile.TemporaryDirectory(dir=sources.cache) as scratch:
        await asyncio.to_thread(cache.clone_tree, folder, trial := Path(scratch, "trial"))
        try:
            await try_out(trial / install.PROGRAM)
        except SandlotError as error:
            return f"a trial with KVM failed: {error.message}"
    return None


class Qemu:
    shares_host_kernel, has_standby, needs_tap = False, False, True

    def probe(self, sources: Sources) -> Capabilities:
        try:
            _check_host()
        except HostNotReady as error:
            return _unavailable(str(error))
        folder = install.find(sources.cache)
        if problem := accelerator.kvm_problem():
            return _without_kvm(sources, folder, problem)
        return _capabilities(folder, emulated=False)

    async def install(
        self, sources: Sources, try_out: TryOut, progress: cache.Progress
    ) -> Installation:
        if reason := self.probe(sources).reason:
            raise HostNotReady(f"microVMs cannot run here: {reason}")
        folder = await install.obtain(sources.cache, progress)
        beside = [folder / install.HOST, folder / install.GUEST]
        found = _capabilities(folder, emulated=False)
        if problem := accelerator.kvm_problem() or await _try_kvm(folder, sources, try_out):
            found = _without_kvm(sources, folder, problem)
            (marker := folder.with_name(EMULATED)).mkdir(exist_ok=True)
            beside.append(marker)
        program = folder / install.PROGRAM
        return Installation(program, install.PROGRAM, found.version or "", found, beside)

    def host_tasks(self, resources: Resources) -> int:
        return resources.cpus + _QEMU_THREADS

    @functools.cached_property
    def _children(self) -> Children:
        return Children()

    async def boot(self, plan: BootPlan, allocation: Allocation) -> Machine:
        cache.require_template(Path(plan.root))
        if plan.binds:
            raise Unsupported(
                "a microVM has no volumes: sharing a folder takes memory that a second program "
                "of the host's can write, and a microVM's is copied on write",
                "copy the files in, or choose the runtime gvisor or container",
            )
        programs, machines = Programs(self._children, plan.runtime, allocation), []
        try:
            await programs.open()
            runs_on = await asyncio.to_thread(Accelerator.of, plan.runtime, plan.tools)
            root = await images.root_image(programs, plan, allocation.folder)

            def new_machine() -> Machine:
                machines.append(Machine(programs, plan, allocation, runs_on, root))
                return machines[-1]

            if plan.checkpoint:
                await new_machine().boot_from(Path(plan.checkpoint))
            elif plan.root_is_draft:
                await new_machine().boot()
            else:
                entry = allocation.shared_folder / _name_of_boot(plan, runs_on, root.checksum)
                await _boot_once(entry, new_machine)
                await new_machine().boot_from(entry)
        except (OSError, SandlotError) as error:
            for machine in machines:
                await machine.discard()
            cause = "; ".join(filter(None, (str(error), await programs.close())))
            raise HostNotReady(f"a microVM could not start: {cause}", "sandlot doctor") from None
        return machines[-1]


def _name_of_boot(plan: BootPlan, runs_on: Accelerator, root_checksum: str) -> str:
    """Stands for all that a booted machine depends on."""
    rough = replace(runs_on, counter_khz=runs_on.counter_khz and round(runs_on.counter_khz, -3))
    argv = options.machine(INSTALLED, plan.resources, rough, [])
    argv += options.to_boot(INSTALLED, plan.resources, rough)
    host = plan.runtime, plan.tools, sorted(accelerator.cpu_flags()), images.boot_script()
    recipe = repr((argv, host, root_checksum, plan.resources.sizes))
    return hashlib.sha256(recipe.encode()).hexdigest()[:32]


async def _boot_once(entry: Path, new_machine: Callable[[], Machine]) -> None:
    """Saves a booted machine in `entry`, unless one is there. Every new sandbox is a copy of such a one."""

    async def make(scratch: Path) -> None:
        await (machine := new_machine()).boot()
        await machine.set_suspended(True)
        await machine.checkpoint(scratch / "result")
        await machine.discard()
        await asyncio.to_thread(_delete_oldest, entry.parent)

    os.utime(await cache.ensure(entry, make, lambda _: None))


def _delete_oldest(folder: Path) -> None:
    entries = [entry for entry in folder.iterdir() if not entry.suffix]
    for entry in sorted(entries, key=os.path.getmtime, reverse=True)[_KEPT_BOOTS - 1 :]:
        # Renamed first, so that a crash leaves no half that looks whole.
        shutil.rmtree(entry.rename(entry.with_suffix(".deleted")))
        entry.with_suffix(".lock").unlink(missing_ok=True)
