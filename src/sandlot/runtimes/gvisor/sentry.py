"""The `Instance` on gVisor: a sentry and its gofer, once `runsc` has started them."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import shutil
import signal
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

from sandlot.model.errors import HostNotReady, SaveFailed, Unavailable
from sandlot.model.protocols.runtime import BootPlan
from sandlot.runtimes.gvisor.runsc import CHECKPOINT, LOG, RESTORE, SPEC, Runsc
from sandlot.system import linux

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_TIMEOUT = 60
_SETTLE_SECONDS = 0.2
_MAX_ANSWER_BYTES = 4096
_SO_SNDBUFFORCE, _SO_RCVBUFFORCE, _NETWORK_BUFFER_BYTES = 32, 33, 4 << 20


def _status_fields(pid: int) -> list[bytes]:
    """From the state on, or none if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


def _is_running(pid: int) -> bool:
    return _status_fields(pid)[:1] == [b"R"]


def _cpu_ticks(pid: int) -> int:
    """With those of its children that have ended."""
    return sum(map(int, _status_fields(pid)[11:15]))


class Sentry:
    """gVisor's kernel for one sandbox. When it dies, closing its wall ends its stubs and its gofer."""

    def __init__(self, runsc: Runsc, pid: int) -> None:
        self._runsc, self._folder, self._pid = runsc, runsc.allocation.folder, pid
        self.saves_memory = not runsc.plan.devices
        self._memory = self._open_memory_file()
        self._next_step: asyncio.TimerHandle | None = None  # of a freeze
        self._process = linux.Process(pid)
        self._widen_network_buffers()

    def _files(self, name_part: str) -> Iterator[str]:
        for entry in os.scandir(f"/proc/{self._pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                if name_part in os.readlink(entry):
                    yield entry.path

    def _open_memory_file(self) -> int:
        # After a restore, the file of the kernel that was replaced may still be open, and empty.
        if files := sorted(self._files("/memfd:runsc-memory"), key=lambda f: os.stat(f).st_blocks):
            return os.open(files[-1], os.O_PATH)
        raise HostNotReady("the sandbox's memory file was not found, so no limit could be kept")

    def _widen_network_buffers(self) -> None:
        """runsc asks for this size, which only the host's root may take. Less drops packets."""
        with contextlib.suppress(OSError):
            for path in self._files("socket:"):
                if os.getxattr(path, "system.sockprotoname") == b"PACKET\0":
                    copy = linux.copy_descriptor(self._pid, int(os.path.basename(path)))
                    with socket.socket(fileno=copy) as link:
                        for option in _SO_SNDBUFFORCE, _SO_RCVBUFFORCE:
                            link.setsockopt(socket.SOL_SOCKET, option, _NETWORK_BUFFER_BYTES)

    def disk_bytes(self) -> int:
        return max((os.stat(file).st_blocks * 512 for file in self._files("filestore")), default=0)

    def memory_bytes(self) -> int:
        return 0 if self._process.exited else os.fstat(self._memory).st_blocks * 512

    def overhead_bytes(self) -> int:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if not self._process.exited:
                _, resident, shared, *_ = Path(f"/proc/{self._pid}/statm").read_text().split()
                return (int(resident) - int(shared)) * _PAGE_BYTES
        return 0

    def cpu_seconds(self) -> float | None:
        """gVisor counts a thread as running while it waits for a core."""
        if not linux.lists_children():
            return None
        return sum(map(_cpu_ticks, (self._pid, *linux.descendants_of(self._pid)))) / _TICKS_A_SECOND

    async def set_suspended(self, suspended: bool) -> None:
        """What `runsc pause` and `resume` send, without the 20 ms that they take to start."""
        method = "Pause" if suspended else "Resume"
        try:
            (path,) = self._folder.glob("state/*.sock")
            async with asyncio.timeout(_TIMEOUT):
                with linux.short_address(path) as address:
                    reader, writer = await asyncio.open_unix_connection(address)
                with contextlib.closing(writer):
                    call = {"method": f"containerManager.{method}", "arg": None}
                    writer.write(json.dumps(call).encode())
                    answer = await reader.read(_MAX_ANSWER_BYTES)
            if json.loads(answer)["success"] is not True:
                raise ValueError(answer)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Unavailable(f"gVisor did not carry out {method}: {error!r}") from None

    async def checkpoint(self, folder: Path) -> None:
        try:
            os.truncate(self._folder / LOG, 0)  # so that an error in it is about this save
            shutil.copyfile(self._folder / SPEC, folder / SPEC)
            await self._runsc.run(CHECKPOINT, folder)
        except (OSError, HostNotReady) as error:
            cause = self._runsc.error_output().partition("\n")[0] or error
            raise SaveFailed(f"runsc could not save the sandbox: {cause}") from None

    async def restore(self, plan: BootPlan) -> bool:
        assert plan.checkpoint
        if Path(plan.checkpoint, SPEC).read_bytes() != (self._folder / SPEC).read_bytes():
            return False
        await self._runsc.run(RESTORE, plan.checkpoint)
        stale, self._memory = self._memory, self._open_memory_file()
        os.close(stale)
        self._widen_network_buffers()
        return True

    def freeze(self) -> None:
        # 20240729 has a ticker that takes 3 to 5% of a core, and that no flag stops.
        self._process.kill(signal.SIGSTOP)
        self._after(_SETTLE_SECONDS, self._refreeze_if_spinning)

    def _refreeze_if_spinning(self) -> None:
        """A stub that was waiting for the sentry at that instant would spin for as long as it is frozen."""
        if not self._process.exited and any(map(_is_running, linux.descendants_of(self._pid))):
            self.thaw()
            self._after(_SETTLE_SECONDS, self.freeze)

    def _after(self, seconds: float, step: Callable[[], None]) -> None:
        if self._next_step:
            self._next_step.cancel()
        self._next_step = asyncio.get_running_loop().call_later(seconds, step)

    def thaw(self) -> None:
        if self._next_step:
            self._next_step.cancel()
        self._process.kill(signal.SIGCONT)

    def kill(self) -> None:
        self._process.kill()

    async def wait(self) -> str:
        await self._process.wait()
        await self._runsc.wall.close()
        await asyncio.to_thread(os.close, self._memory)  # the last holder frees the pages
        return self._runsc.error_output()
