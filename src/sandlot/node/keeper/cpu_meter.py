"""Tells init how much CPU time its sandbox has really had, where its kernel counts too much."""

from __future__ import annotations

import asyncio
import contextlib
import time

from sandlot.model.errors import SandlotError, Unavailable
from sandlot.model.protocols.runtime import Instance
from sandlot.model.tasks import Tasks
from sandlot.node.link import wire
from sandlot.node.link.connection import Link
from sandlot.node.link.wire import Op

_LEAST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 1.0
_TIMEOUT = 5.0
_PAUSE_PER_READING = 20  # since a reading takes longer with more processes


class CpuMeter:
    def __init__(self, instance: Instance, link: Link) -> None:
        self._instance, self._link = instance, link
        self._reported = instance.cpu_seconds()  # a boot or a restore is not the user's work
        self._reading_seconds = 0.0
        self._has_limits = True  # whether a command has one, as of the last report
        self._lock = asyncio.Lock()
        self.tasks = Tasks()
        self.total: float | None = None  # as of the last report; None if init's own count stands

    async def report(self) -> None:
        async with self._lock:
            began = time.thread_time()
            if self._reported is None or self._link.held:
                return
            now = self._instance.cpu_seconds() or 0
            self._reading_seconds = time.thread_time() - began
            request = wire.request(Op.REPORT_CPU, round(max(0, now - self._reported) * 1e9))
            with contextlib.suppress(Unavailable):  # the next report makes up for it
                (reply,) = await self._link.exchange([request], timeout=_TIMEOUT, repeat=False)
                if reply.error:  # an init from an earlier release's snapshot
                    self._reported, self._has_limits = None, False
                    return
                self._reported, self.total = now, reply.number() / 1e9
                self._has_limits = bool(reply.number())

    def follow_limits(self) -> None:
        """Reports for as long as a command with a limit on its CPU time runs."""

        async def follow() -> None:
            with contextlib.suppress(SandlotError):
                while True:
                    pause = max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_READING * self._reading_seconds)
                    await asyncio.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
                    await self.report()
                    if not self._has_limits:
                        return

        if self._reported is not None:
            self.tasks.cancel()
            self.tasks.start(follow())
