"""Chooses the cores that gVisor boots on, and moves it to its own afterwards."""

from __future__ import annotations

import contextlib
import os
import random
from collections.abc import Sequence

from sandlot.model.protocols.runtime import Allocation
from sandlot.system import linux


def for_boot(wanted: int, allocation: Allocation) -> list[int]:
    """gVisor counts the cores that it boots on. With only one, Go's scheduler stalls at blocking calls."""
    if not linux.lists_children():  # which `move_tree` needs
        return random.sample(allocation.cpus, wanted)
    others = os.sched_getaffinity(os.getpid()) - set(allocation.cpus)
    return [*random.sample(allocation.cpus, len(allocation.cpus)), *others][: max(2, wanted)]


def move_tree(pid: int, cpus: Sequence[int]) -> None:
    """A thread that starts meanwhile may inherit the old affinity, so it looks again."""
    moved: set[str] = set()
    while threads := set(os.listdir(f"/proc/{pid}/task")) - moved:
        for thread in threads:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                os.sched_setaffinity(int(thread), cpus)
        for child in linux.children_of(pid):
            with contextlib.suppress(FileNotFoundError):
                move_tree(child, cpus)
        moved |= threads
