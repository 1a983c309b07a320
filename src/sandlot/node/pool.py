"""Sandboxes that are booted and frozen before anyone asks. None is used twice."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from sandlot.model.errors import SandlotError
from sandlot.model.node import Launch
from sandlot.model.sandbox import EndReason, Resources
from sandlot.model.template import Template
from sandlot.node import processes
from sandlot.node.guest import Guest

log = logging.getLogger(__name__)

# A boot would compete for the CPU with the first command of the sandbox just taken.
_QUIET_SECONDS = 0.1
_RETRY_SECONDS = 5.0


class Pool:
    def __init__(
        self,
        template: Template,
        resources: Resources,
        size: int,
        boot: Callable[[Template, Resources], Awaitable[Guest]],
        shortage: Callable[[], str | None],
    ) -> None:
        self._template, self._resources, self.size = template, resources, size
        self._boot, self._shortage = boot, shortage
        self._ready: collections.deque[Guest] = collections.deque()
        self._changed = asyncio.Event()
        self._last_taken = 0.0

    @property
    def ready(self) -> int:
        return sum(not guest.ending for guest in self._ready)

    def take(self, template: Template, resources: Resources) -> Guest | None:
        if (template.version, resources) != (self._template.version, self._resources):
            return None
        self._last_taken = time.monotonic()
        self.note_change()
        return self._ready.popleft() if self._ready else None

    def note_change(self) -> None:
        self._ready = collections.deque(guest for guest in self._ready if not guest.ending)
        self._changed.set()

    async def keep_full(self) -> None:
        while True:
            quiet_in = self._last_taken + _QUIET_SECONDS - time.monotonic()
            if len(self._ready) >= self.size:
                self._changed.clear()
                await self._changed.wait()
            elif quiet_in > 0 and len(self._ready) >= self.size / 2:
                await asyncio.sleep(quiet_in)
            elif self._shortage() or not await self._add_one():
                await asyncio.sleep(_RETRY_SECONDS)

    async def _add_one(self) -> bool:
        guest = None
        try:
            guest = await self._boot(self._template, self._resources)
            await self._warm(guest)
        except SandlotError as error:
            log.warning("the pool could not be filled: %s", error)
            if guest:
                guest.end(EndReason.KILLED)
            return False
        guest.set_frozen(True)
        self._ready.append(guest)
        return True

    async def _warm(self, guest: Guest) -> None:
        """One command leaves gVisor a spare address space, and the shell and PATH looked up."""
        template = self._template
        launch = Launch(
            "warm", [template.shell, "-c", "sleep 0; :"], template.user, "/", template.env, 0
        )
        await processes.spawn(guest, launch)
        async with contextlib.aclosing(processes.follow(guest, launch.command_id, 0, 0)) as batches:
            async for _ in batches:
                pass
        await processes.release(guest, launch.command_id)
