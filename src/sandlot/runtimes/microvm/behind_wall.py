"""Runs the installation's programs behind the second wall, without capabilities."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import Sequence
from pathlib import Path

from sandlot.model.errors import HostNotReady
from sandlot.model.protocols.runtime import Allocation
from sandlot.runtimes.microvm import install
from sandlot.runtimes.wall import Share, Wall
from sandlot.system import linux
from sandlot.system.children import Children

INSTALLED = "/installed"  # where the programs find their own folder
LOG = "qemu.log"
_PIPE_BYTES = 1 << 16


class Programs:
    def __init__(self, children: Children, program: str, allocation: Allocation) -> None:
        self._children, self._wall = children, Wall(children, allocation)
        self._installed, self._log = os.path.dirname(program), allocation.folder / LOG

    async def open(self) -> None:
        # A pipe, since a guest can make QEMU complain without end. It then stalls only itself.
        self._log.unlink(missing_ok=True)
        os.mkfifo(self._log)
        self._output = os.open(self._log, os.O_RDONLY | os.O_NONBLOCK)
        await self._wall.open()

    async def close(self) -> str:
        """Ends them all, and returns the last of their output."""
        await self._wall.close()
        said = self._said()
        if hasattr(self, "_output"):
            os.close(self._output)
            del self._output
        return said

    def _said(self) -> str:
        with contextlib.suppress(AttributeError, BlockingIOError):
            # After a panic, the cause stands before the dump of the CPU.
            said = re.split(rb"\n.*\] CPU: ", os.read(self._output, _PIPE_BYTES))[0]
            return said[-2000:].decode("utf-8", "replace").strip()
        return ""

    async def start(
        self,
        argv: Sequence[str],
        shares: Sequence[Share],
        descriptors: Sequence[int] = (),
        capability: str | None = None,
    ) -> tuple[int, asyncio.Future[int]]:
        kept = f"--bounding-set=-all{f',+{capability}' if capability else ''}"
        confined = [*install.command(INSTALLED, "setpriv"), kept, "--no-new-privs", *argv]
        shares = [Share(self._installed, INSTALLED), *shares]

        def spawn() -> tuple[int, asyncio.Future[int]]:
            # QEMU would exit at these, and at a shutdown the keeper needs it to save the sandbox.
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGHUP, signal.SIGINT))
            return self._wall.spawn(confined, shares, lambda _: None, self._log, descriptors)

        return await linux.in_own_thread(spawn)

    async def run(
        self, tool: str, *arguments: str, shares: Sequence[Share], capability: str | None = None
    ) -> None:
        argv = [*install.command(INSTALLED, tool), *arguments]
        _, exited = await self.start(argv, shares, capability=capability)
        if code := await exited:
            raise HostNotReady(f"{tool} exited with {code}: {self._said()}")

    def kill(self, pid: int) -> None:
        self._children.kill(pid)

    def path(self, *names: str) -> Path:
        return Path(self._installed, *names)
