"""Times the same calls on each runtime that this machine has, with gVisor as the baseline."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from functools import partial

from sandlot.bench.harness import BenchServer, Figure, free_mib, temporary_server, timed
from sandlot.bench.saved import FORKS, time_fork
from sandlot.client.sync.sandboxes import Sandbox
from sandlot.model.sandboxes.sandbox import DEFAULT_RUNTIME

_SETTINGS = {"pool_size": 0, "paused_in_memory": 0, "microvm_emulation": True, "overcommit": 1000}
_FILES_MIB = 500


def _command(sandbox: Sandbox) -> float:
    return timed(lambda: sandbox.run(["true"], check=True))


def _pause_and_resume(sandbox: Sandbox) -> float:
    return timed(lambda: (sandbox.pause(), sandbox.resume(), _command(sandbox)))


def _compare(
    bench: BenchServer,
    measure: str,
    sandboxes: dict[str, Sandbox],
    call: Callable[[Sandbox], float],
    rounds: int,
) -> Iterator[Figure]:
    sides = {name: partial(call, sandbox) for name, sandbox in sandboxes.items()}
    return bench.compare_to(measure, sides, DEFAULT_RUNTIME, rounds)


def _large_forks(bench: BenchServer, sandboxes: dict[str, Sandbox]) -> Iterator[Figure]:
    taken_mib: dict[str, float] = {}

    def fork(sandbox: Sandbox) -> float:
        time.sleep(2)  # until the last children's disks are gone
        before, name = free_mib(bench), sandbox.info().runtime
        return time_fork(sandbox, lambda: taken_mib.update({name: before - free_mib(bench)}))

    for sandbox in sandboxes.values():
        sandbox.run(f"head -c {_FILES_MIB}M /dev/urandom > large; sync", check=True)
    measure = f"fork({FORKS}) with {_FILES_MIB} MiB of files"
    for figure, name in zip(_compare(bench, measure, sandboxes, fork, 1), sandboxes, strict=True):
        note = f"the children took {taken_mib[name]:.0f} MiB of the disk"
        yield dataclasses.replace(figure, note=note)


def figures(rounds: int) -> Iterator[Figure]:
    with temporary_server(**_SETTINGS) as bench, contextlib.ExitStack() as held:
        create = partial(bench.client.sandboxes.create, ttl=3600)
        sandboxes = {
            name: held.enter_context(create(runtime=name))
            for name, status in bench.client.status().runtimes.items()
            if status.available and status.memory_snapshots
        }
        yield from _compare(bench, "a command", sandboxes, _command, rounds)
        few = max(3, rounds // 6)
        yield from _compare(bench, "pause, and resume from disk", sandboxes, _pause_and_resume, few)
        yield from _compare(bench, f"fork({FORKS})", sandboxes, time_fork, few)
        yield from _large_forks(bench, sandboxes)
