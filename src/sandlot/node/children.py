"""Starts and reaps the keeper's children. As process 1 of its namespace it inherits all orphans."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Sequence
from pathlib import Path


class Children:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[int, asyncio.Future[int]] = {}
        # Keeps an exit from being reaped before its process is registered.
        self._lock = threading.Lock()
        self._loop.add_signal_handler(signal.SIGCHLD, self._reap)

    def spawn(self, argv: Sequence[str], log: Path) -> tuple[int, asyncio.Future[int]]:
        """The child gets the calling thread's namespaces and affinity, and no environment."""
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, str(log), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        with self._lock:
            pid = os.posix_spawn(argv[0], list(argv), {}, file_actions=streams)
            exited = self._waiting[pid] = self._loop.create_future()
        return pid, exited

    def adopt(self, pid: int) -> asyncio.Future[int]:
        """For an orphan that has become our child."""
        exited: asyncio.Future[int] = self._loop.create_future()
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            exited.set_result(0)
        else:
            self._waiting[pid] = exited
        return exited

    def kill(self, pid: int) -> None:
        if pid in self._waiting:  # once it is reaped, the number may be another's
            os.kill(pid, signal.SIGKILL)

    def _reap(self) -> None:
        with self._lock, contextlib.suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                exited = self._waiting.pop(reaped[0], None)
                if exited and not exited.done():
                    exited.set_result(os.waitstatus_to_exitcode(reaped[1]))
