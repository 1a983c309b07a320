"""Starts child processes and reaps them on the event loop."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import signal
import threading
from collections.abc import Sequence


class Children:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[int, asyncio.Future[int]] = {}
        # Keeps an exit from being reaped before its process is registered.
        self._lock = threading.Lock()
        self._loop.add_signal_handler(signal.SIGCHLD, self._reap)

    def spawn(
        self, argv: Sequence[str], descriptors: Sequence[int]
    ) -> tuple[int, asyncio.Future[int]]:
        """The child gets the calling thread's namespaces and affinity, and no environment.

        `descriptors` become its 0, 1, 2 and so on.
        """
        # Copies with higher numbers, so that none is overwritten before its turn.
        copies = [
            fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, len(descriptors)) for ours in descriptors
        ]
        streams = [(os.POSIX_SPAWN_DUP2, ours, its) for its, ours in enumerate(copies)]
        try:
            with self._lock:
                pid = os.posix_spawn(argv[0], list(argv), {}, file_actions=streams)
                exited = self._waiting[pid] = self._loop.create_future()
        finally:
            for copy in copies:
                os.close(copy)
        return pid, exited

    def kill(self, pid: int) -> None:
        if pid in self._waiting:  # a reaped pid may belong to another process by now
            os.kill(pid, signal.SIGKILL)

    def _reap(self) -> None:
        with self._lock, contextlib.suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                exited = self._waiting.pop(reaped[0], None)
                if exited and not exited.done():
                    exited.set_result(os.waitstatus_to_exitcode(reaped[1]))
