"""Whether the machine has room for one more sandbox, and the queue of those that wait."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from sandlot.model.errors import InvalidRequest, NoCapacity, Unsupported
from sandlot.model.sandboxes.sandbox import MIB, Resources
from sandlot.system import linux

_RECHECK_SECONDS = 0.5  # free memory and disk change without notice


@dataclass(frozen=True)
class Capacity:
    max_sandboxes: int
    overcommit: float
    min_free_memory_mib: int
    min_free_disk_mib: int
    paused_in_memory: int = 0
    gpus: int = 0
    counts_cpus: bool = (
        False  # as well as memory; for a cluster, where other machines can take the rest
    )


class Admission:
    def __init__(
        self, capacity: Capacity, folder: Path, make_room: Callable[[], Awaitable[bool]]
    ) -> None:
        """`make_room` drops something that need not be in memory, if there is any."""
        self._capacity, self._folder, self._make_room = capacity, folder, make_room
        self._memory_mib = linux.meminfo_bytes("MemTotal") // MIB
        self._cpus = len(os.sched_getaffinity(0))
        self._count = 0
        self._promised_mib = self._promised_cpus = self._taken_gpus = self._reserved_cpus = 0
        self.cannot_reserve: str | None = None  # why
        self._queue: list[asyncio.Event] = []

    def host_shortage(self) -> str | None:
        if linux.meminfo_bytes("MemAvailable") < self._capacity.min_free_memory_mib * MIB:
            return f"less than {self._capacity.min_free_memory_mib} MiB of memory is free (min_free_memory_mib)"
        if shutil.disk_usage(self._folder).free < self._capacity.min_free_disk_mib * MIB:
            return f"less than {self._capacity.min_free_disk_mib} MiB of disk is free (min_free_disk_mib)"
        return None

    def memory_is_tight(self) -> bool:
        spare_mib = max(2 * self._capacity.min_free_memory_mib, self._memory_mib // 10)
        return linux.meminfo_bytes("MemAvailable") < spare_mib * MIB

    @property
    def _reservable_cpus(self) -> int:
        return self._cpus - 1  # or the keeper could not enforce limits in time

    def _factor(self, resources: Resources) -> float:
        """What is reserved cannot be promised again, so it counts `overcommit` times."""
        return max(1.0, self._capacity.overcommit) if resources.reserved else 1.0

    def _shortage(self, resources: Resources) -> str | None:
        if self._count >= self._capacity.max_sandboxes:
            return f"it already runs {self._count} sandboxes (max_sandboxes)"
        factor = self._factor(resources)
        ceiling = int(self._memory_mib * self._capacity.overcommit)
        if self._promised_mib + int(factor * resources.memory_mib) > ceiling:
            return f"its sandboxes have {self._promised_mib} of the {ceiling} MiB it may promise (overcommit)"
        cpus = int(self._cpus * self._capacity.overcommit)
        if self._capacity.counts_cpus and self._promised_cpus + int(factor * resources.cpus) > cpus:
            return f"its sandboxes have {self._promised_cpus} of the {cpus} CPUs it may promise (overcommit)"
        if resources.reserved and self._reserved_cpus + resources.cpus > self._reservable_cpus:
            return f"{self._reserved_cpus} of the {self._reservable_cpus} CPUs that it can reserve are taken"
        if self._taken_gpus + resources.gpus > self._capacity.gpus and resources.gpus:
            return f"its sandboxes have {self._taken_gpus} of its {self._capacity.gpus} GPUs"
        return self.host_shortage()

    def check_sizes(self, resources: Resources) -> None:
        if resources.cpus > self._cpus:
            raise InvalidRequest(f"cpus is {resources.cpus}, and this machine has {self._cpus}")
        if resources.reserved and self.cannot_reserve:
            message = f"this machine cannot reserve CPUs: {self.cannot_reserve}"
            raise Unsupported(message, "sandlot doctor")
        if resources.reserved and resources.cpus > self._reservable_cpus:
            raise InvalidRequest(
                f"cpus is {resources.cpus}, and this machine can reserve {self._reservable_cpus}: "
                "one always stays for the server"
            )
        if resources.gpus > self._capacity.gpus:
            raise InvalidRequest(
                f"gpus is {resources.gpus}, and this machine has {self._capacity.gpus}"
            )
        if resources.memory_mib > self._memory_mib:
            raise InvalidRequest(
                f"memory_mib is {resources.memory_mib}, and this machine has {self._memory_mib}"
            )

    async def enter(self, resources: Resources, wait: float) -> None:
        """First come, first served. Pair it with `leave`."""
        self.check_sizes(resources)
        give_up, waiter = time.monotonic() + wait, asyncio.Event()
        self._queue.append(waiter)
        try:
            while shortage := self._shortage(resources) or (
                self._queue[0] is not waiter and "others wait"
            ):
                if self._queue[0] is waiter and await self._make_room():
                    continue
                if (left := give_up - time.monotonic()) <= 0:
                    hint = "kill a sandbox, or pass wait= to queue for room"
                    raise NoCapacity(f"this machine has no room: {shortage}", hint)
                waiter.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(waiter.wait(), min(left, _RECHECK_SECONDS))
            self.count(resources)
        finally:
            self._queue.remove(waiter)
            self._wake_next()

    def count(self, resources: Resources) -> None:
        """Counts a sandbox without asking whether there is room."""
        self._add(resources, 1)

    def leave(self, resources: Resources) -> None:
        self._add(resources, -1)
        self._wake_next()

    def _add(self, resources: Resources, sign: int) -> None:
        factor = self._factor(resources)
        self._count += sign
        self._promised_mib += sign * int(factor * resources.memory_mib)
        self._promised_cpus += sign * int(factor * resources.cpus)
        self._reserved_cpus += sign * resources.cpus * resources.reserved
        self._taken_gpus += sign * resources.gpus

    def _wake_next(self) -> None:
        if self._queue:
            self._queue[0].set()
