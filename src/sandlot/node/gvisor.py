"""The `Runtime` on gVisor. It runs inside the keeper."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import random
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from sandlot import seccomp
from sandlot.model.errors import HostNotReady, SaveFailed
from sandlot.model.runtime import Berth, BootPlan, Instance
from sandlot.node import linux, oci
from sandlot.node.children import Children
from sandlot.node.sentry import Sentry, last_words

_CONTAINER = "sandbox"  # each has a state folder of its own
_PATIENCE = 120
_SLOWEST_MIB_PER_SECOND = 10
_SPEC = "config.json"
_IMAGE = f"--image-path={oci.VIEW}/checkpoint"
BOOT = ("run", "--detach", f"--bundle={oci.VIEW}/berth")
_CREATE = ("create", BOOT[2])
RESTORE = ("restore", *BOOT[1:], _IMAGE)
# Without --leave-running, a failed checkpoint kills the sandbox.
CHECKPOINT = ("checkpoint", "--leave-running", "--compression=none", _IMAGE)
# Never --platform=kvm: /dev/kvm can exist and still hang it.
_FLAGS = (
    f"--root={oci.VIEW}/berth/state",
    f"--panic-log={oci.VIEW}/berth/runsc.log",
    "--network=sandbox",
    "--net-disconnect-ok",
    "--overlay2=none",
    "--ignore-cgroups",
)
# An unknown flag is fatal, so each of these is passed only to a runsc that lists it.
_FLAGS_IF_KNOWN = ("--allow-suid", "--gofer-network-namespace=new")
# On one core, a kernel that spins while it waits only keeps its guest from running.
_ONE_CORE_FLAG = "--systrap-disable-fast-path"
_MEMBARRIER, _REGISTER_PRIVATE_EXPEDITED = (324, 283), 16


def _boot_cpus(plan: BootPlan, berth: Berth) -> list[int]:
    """gVisor counts the cores that it boots on. guest/cpus.c says why one is too few."""
    if not os.path.exists("/proc/thread-self/children"):
        return random.sample(berth.cpus, plan.resources.cpus)  # it could not be moved afterwards
    others = os.sched_getaffinity(os.getpid()) - set(berth.cpus)
    return [*random.sample(berth.cpus, len(berth.cpus)), *others][: max(2, plan.resources.cpus)]


def _move_tree(pid: int, cpus: Sequence[int]) -> None:
    """A thread that starts meanwhile may inherit the old affinity, so it looks again."""
    moved: set[str] = set()
    while threads := set(os.listdir(f"/proc/{pid}/task")) - moved:
        for thread in threads:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                os.sched_setaffinity(int(thread), cpus)
                for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split():
                    _move_tree(int(child), cpus)
        moved |= threads


def lay_out(plan: BootPlan, berth: Berth) -> None:
    for name in "disk", "state":
        (berth.folder / name).mkdir()
    if plan.checkpoint:  # a restore compares specs, and ours may have changed since
        shutil.copyfile(Path(plan.checkpoint, _SPEC), berth.folder / _SPEC)
    else:
        (berth.folder / _SPEC).write_text(json.dumps(oci.spec(plan.resources, plan.binds)))


def enter_view(plan: BootPlan, berth: Berth, checkpoint: Path | str | None) -> None:
    """Gives this thread the world that `runsc` is to see."""
    linux.setns(berth.network_namespace, linux.CLONE_NEWNET)
    os.sched_setaffinity(0, _boot_cpus(plan, berth))
    linux.unshare(linux.CLONE_NEWNS)
    folders = {
        "berth": str(berth.folder),
        "root": plan.root,
        "tools": plan.tools,
        "runsc": os.path.dirname(plan.runtime),
        **{f"volume-{number}": bind.source for number, bind in enumerate(plan.binds)},
        **({"checkpoint": str(checkpoint)} if checkpoint else {}),
    }
    with contextlib.ExitStack() as cleanup:
        # Opened first, in case one lies below the /run that is about to be covered.
        opened = {name: os.open(folder, os.O_PATH) for name, folder in folders.items()}
        for descriptor in opened.values():
            cleanup.callback(os.close, descriptor)
        linux.mount("tmpfs", "/run", "tmpfs")
        for name, descriptor in opened.items():
            os.makedirs(f"{oci.VIEW}/{name}")
            source, flags = f"/proc/self/fd/{descriptor}", linux.MS_BIND | linux.MS_REC
            linux.mount(source, f"{oci.VIEW}/{name}", flags=flags)
    # A user namespace may mount /proc only if it can see one that nothing covers.
    os.mkdir(f"{oci.VIEW}/proc")
    linux.mount("proc", f"{oci.VIEW}/proc", "proc", linux.MS_NOSUID_NODEV_NOEXEC)
    # The guest's `free` shows what runsc reads here.
    meminfo = Path(oci.VIEW, "meminfo")
    meminfo.write_text(f"MemTotal: {plan.resources.memory_mib * 1024} kB\n")
    linux.mount(str(meminfo), "/proc/meminfo", flags=linux.MS_BIND)
    # 20240729 takes any namespace with this file for the host's, and refuses to start.
    if os.path.exists("/proc/sys/net/core/rmem_default"):
        linux.mount("tmpfs", "/proc/sys/net/core", "tmpfs")


def _skip_barrier_registration() -> None:
    """Makes one call succeed without effect, for what this thread starts.

    Each of 20240729's processes begins by registering for a memory barrier that only the KVM platform
    uses, and waits some 20 ms for the kernel. A boot has several of them in a row.
    """
    with contextlib.suppress(OSError):  # it is only slower without
        machine = seccomp.machine()
        steps = [
            (seccomp.LOAD, 0, 0, seccomp.ARCH),
            (seccomp.IF_EQUAL, 0, 5, seccomp.AUDIT_ARCH[machine]),
            (seccomp.LOAD, 0, 0, seccomp.NUMBER),
            (seccomp.IF_EQUAL, 0, 3, _MEMBARRIER[machine]),
            (seccomp.LOAD, 0, 0, seccomp.FIRST_ARGUMENT),
            (seccomp.IF_EQUAL, 0, 1, _REGISTER_PRIVATE_EXPEDITED),
            (seccomp.RETURN, 0, 0, seccomp.ERRNO | 0),
            (seccomp.RETURN, 0, 0, seccomp.ALLOW),
        ]
        seccomp.install(steps, seccomp.KEEP_SPECULATION)


class Gvisor:
    def __init__(self, children: Children) -> None:
        self._children = children
        self._known_flags: dict[str, set[str]] = {}

    async def boot(self, plan: BootPlan, berth: Berth) -> Sentry:
        try:
            lay_out(plan, berth)
            step = RESTORE if plan.checkpoint else _CREATE if plan.standby else BOOT
            await self._runsc(plan, berth, step, plan.checkpoint)
            sentry, gofer = self._processes(berth)
            if len(berth.cpus) != len(_boot_cpus(plan, berth)):
                for pid in sentry, gofer:
                    _move_tree(pid, berth.cpus)
            return Sentry(self._children, berth, sentry, gofer)
        except (OSError, ValueError, HostNotReady) as error:
            with contextlib.suppress(OSError, ValueError):
                for pid in self._processes(berth):
                    gone = self._children.adopt(pid)
                    self._children.kill(pid)
                    await gone
            cause = last_words(berth) or str(error)
            raise HostNotReady(
                f"runsc could not {'restore' if plan.checkpoint else 'boot'} a sandbox: {cause}",
                "sandlot doctor",
            ) from None

    async def restore(self, plan: BootPlan, berth: Berth, standby: Instance) -> bool:
        assert plan.checkpoint and isinstance(standby, Sentry)
        if Path(plan.checkpoint, _SPEC).read_bytes() != (berth.folder / _SPEC).read_bytes():
            return False
        await self._runsc(plan, berth, RESTORE, plan.checkpoint)
        standby.reopen_memory_file()
        return True

    async def checkpoint(self, plan: BootPlan, berth: Berth, folder: Path) -> None:
        try:
            os.truncate(berth.folder / "runsc.log", 0)  # so that what is in it is about this
            shutil.copyfile(berth.folder / _SPEC, folder / _SPEC)
            await self._runsc(plan, berth, CHECKPOINT, folder)
        except (OSError, HostNotReady) as error:
            cause = last_words(berth).partition("\n")[0] or error
            raise SaveFailed(f"runsc could not save the sandbox: {cause}") from None

    @staticmethod
    def _processes(berth: Berth) -> list[int]:
        states = [json.loads(file.read_text()) for file in berth.folder.glob("state/*.state")]
        pids = [pid for s in states for pid in ((s["sandbox"] or {}).get("pid"), s["goferPid"])]
        return [pid for pid in pids if pid]

    async def command(self, plan: BootPlan, berth: Berth, arguments: Sequence[str]) -> list[str]:
        """To be run after `enter_view`."""
        program = f"{oci.VIEW}/runsc/{os.path.basename(plan.runtime)}"
        return [program, *await self._flags_for(plan.runtime, berth), *arguments, _CONTAINER]

    async def _runsc(
        self, plan: BootPlan, berth: Berth, arguments: Sequence[str], checkpoint: Path | str | None
    ) -> None:
        argv = await self.command(plan, berth, arguments)
        state_mib = plan.resources.memory_mib + plan.resources.disk_mib if checkpoint else 0
        patience = _PATIENCE + state_mib / _SLOWEST_MIB_PER_SECOND
        # Joining before the exec puts every process and page of the sandbox in its cgroup.
        joins = [f"echo 0 > {shlex.quote(str(entry))}" for entry in berth.cgroup_entries]
        script = " && ".join([*joins, 'exec "$@"'])

        def spawn() -> tuple[int, asyncio.Future[int]]:
            enter_view(plan, berth, checkpoint)
            _skip_barrier_registration()
            log = Path(oci.VIEW, "berth", "runsc.log")
            return self._children.spawn(["/bin/sh", "-c", script, "sh", *argv], log)

        if code := await self._finished(*await linux.in_own_thread(spawn), patience):
            raise HostNotReady(f"runsc {arguments[0]} exited with {code}: {last_words(berth)}")

    async def _finished(
        self, pid: int, exited: asyncio.Future[int], patience: float = _PATIENCE
    ) -> int:
        await asyncio.wait([exited], timeout=patience)
        self._children.kill(pid)
        return await exited

    async def _flags_for(self, runsc: str, berth: Berth) -> list[str]:
        if runsc not in self._known_flags:
            listing = berth.folder / "flags.txt"
            await self._finished(*self._children.spawn([runsc, "flags"], listing))
            self._known_flags[runsc] = set(re.findall(r"^ +-+([\w-]+)", listing.read_text(), re.M))
        optional = [*_FLAGS_IF_KNOWN, *([_ONE_CORE_FLAG] if len(berth.cpus) == 1 else [])]
        known = self._known_flags[runsc]
        return [*_FLAGS, *(flag for flag in optional if flag[2:].partition("=")[0] in known)]
