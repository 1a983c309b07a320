"""The `Runtime` on gVisor. It runs inside the keeper."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import random
import re
import shlex
import signal
from collections.abc import Sequence
from pathlib import Path

from sandlot.model.errors import HostNotReady
from sandlot.model.runtime import Berth, BootPlan
from sandlot.node import linux, oci
from sandlot.node.children import Children

_CONTAINER = "sandbox"  # each has a state folder of its own
_PATIENCE = 120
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
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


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


def _enter_view(plan: BootPlan, berth: Berth) -> None:
    """Gives this thread the world that `runsc` is to see."""
    linux.setns(berth.network_namespace, linux.CLONE_NEWNET)
    os.sched_setaffinity(0, _boot_cpus(plan, berth))
    linux.unshare(linux.CLONE_NEWNS)
    folders = {
        "berth": str(berth.folder),
        "root": plan.root,
        "tools": plan.tools,
        "runsc": os.path.dirname(plan.runtime),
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


def _last_words(berth: Berth) -> str:
    try:
        with open(berth.folder / "runsc.log", errors="replace") as log:
            return log.read(2000).strip()
    except OSError:
        return ""


class Gvisor:
    def __init__(self, children: Children) -> None:
        self._children = children
        self._known_flags: dict[str, set[str]] = {}

    async def boot(self, plan: BootPlan, berth: Berth) -> Sentry:
        for name in "disk", "state":
            (berth.folder / name).mkdir()
        (berth.folder / "config.json").write_text(json.dumps(oci.spec(plan.resources, berth.token)))
        try:
            await self._runsc(plan, berth, ["run", "--detach", f"--bundle={oci.VIEW}/berth"])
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
            cause = _last_words(berth) or str(error)
            raise HostNotReady(
                f"runsc could not boot a sandbox: {cause}", "sandlot doctor"
            ) from None

    async def try_checkpoint(self, plan: BootPlan, berth: Berth) -> None:
        # Without -leave-running, a failed checkpoint kills the sandbox.
        image = f"--image-path={oci.VIEW}/berth/trial"
        await self._runsc(
            plan, berth, ["checkpoint", "--leave-running", "--compression=none", image]
        )

    @staticmethod
    def _processes(berth: Berth) -> list[int]:
        states = [json.loads(file.read_text()) for file in berth.folder.glob("state/*.state")]
        pids = [pid for s in states for pid in ((s["sandbox"] or {}).get("pid"), s["goferPid"])]
        return [pid for pid in pids if pid]

    async def _runsc(self, plan: BootPlan, berth: Berth, arguments: Sequence[str]) -> None:
        program = f"{oci.VIEW}/runsc/{os.path.basename(plan.runtime)}"
        argv = [program, *await self._flags_for(plan.runtime, berth), *arguments, _CONTAINER]
        # Joining before the exec puts every process and page of the sandbox in its cgroup.
        joins = [f"echo 0 > {shlex.quote(str(entry))}" for entry in berth.cgroup_entries]
        script = " && ".join([*joins, 'exec "$@"'])

        def spawn() -> tuple[int, asyncio.Future[int]]:
            _enter_view(plan, berth)
            log = Path(oci.VIEW, "berth", "runsc.log")
            return self._children.spawn(["/bin/sh", "-c", script, "sh", *argv], log)

        if code := await self._finished(*await linux.in_own_thread(spawn)):
            raise HostNotReady(f"runsc {arguments[0]} exited with {code}: {_last_words(berth)}")

    async def _finished(self, pid: int, exited: asyncio.Future[int]) -> int:
        await asyncio.wait([exited], timeout=_PATIENCE)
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


class Sentry:
    """gVisor's kernel for one sandbox. Its stubs are in its process namespace, and die with it."""

    def __init__(self, children: Children, berth: Berth, pid: int, gofer: int) -> None:
        self._children, self._berth, self._pid, self._gofer = children, berth, pid, gofer
        self._memory = self._open_memory_file()
        self._exited = children.adopt(pid)
        self._gofer_exited = children.adopt(gofer)

    def _open_memory_file(self) -> int:
        for entry in os.scandir(f"/proc/{self._pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(entry).startswith("/memfd:runsc-memory"):
                    return os.open(entry, os.O_PATH)
        raise HostNotReady("the sandbox's memory file was not found, so no limit could be kept")

    def memory_bytes(self) -> int:
        return 0 if self._exited.done() else os.fstat(self._memory).st_blocks * 512

    def overhead_bytes(self) -> int:
        if self._exited.done():
            return 0
        _, resident, shared, *_ = Path(f"/proc/{self._pid}/statm").read_text().split()
        return (int(resident) - int(shared)) * _PAGE_BYTES

    def freeze(self) -> None:
        # 20240729 has a ticker that takes 3 to 5% of a core, and that no flag stops.
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        if not self._exited.done():
            os.kill(self._pid, number)

    async def wait(self) -> str:
        await self._exited
        self._children.kill(self._gofer)
        await self._gofer_exited
        await asyncio.to_thread(os.close, self._memory)  # the last holder frees the pages
        return _last_words(self._berth)
