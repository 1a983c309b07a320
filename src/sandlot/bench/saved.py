"""Times pause, resume, fork and autosave."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from sandlot.bench import autosave
from sandlot.bench.baselines import RUNSC_DO, runsc_do
from sandlot.bench.harness import (
    BenchServer,
    Figure,
    Measure,
    figure,
    free_mib,
    temporary_server,
    timed,
)
from sandlot.client.sync.sandboxes import Sandbox
from sandlot.model import codec
from sandlot.model.errors import HostNotReady
from sandlot.model.protocols.runtime import BootPlan
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.node.checkpoints.store import read_manifest
from sandlot.server.settings import Settings

STATE_MIB = (0, 100, 1000)
FORKS = 8
_POOL_SIZE = Settings.model_fields["pool_size"].default
_HOLDER = (
    "import os, sys; held = os.urandom(1 << 20) * int(sys.argv[1]); print(flush=True); input()"
)


@contextlib.contextmanager
def _holding(bench: BenchServer, state_mib: int) -> Iterator[Sandbox]:
    sizes = Resources(memory_mib=Resources().memory_mib + state_mib)
    with bench.client.sandboxes.create(resources=sizes, ttl=None) as sandbox:
        sandbox.run(["true"], check=True)
        if state_mib:
            next(sandbox.start(["python3", "-c", _HOLDER, str(state_mib)], stdin=True).output())
        yield sandbox


def _runsc_alone(
    bench: BenchServer, sandbox: Sandbox, *, checkpoints: int, restores: int
) -> Measure:
    """Times runsc alone, on a snapshot of the sandbox's current state."""
    snapshot, parts = sandbox.snapshot(), bench.home.node / "parts"
    manifest = read_manifest(folder := bench.home.node / "checkpoints" / snapshot.id)
    paths = f"{manifest.program}/runsc", f"{manifest.init}", f"{manifest.template}/root"
    runtime, tools, root = (str(parts / path) for path in paths)
    plan = json.dumps(codec.dump(BootPlan(runtime, tools, root, snapshot.resources, str(folder))))
    argv = [
        sys.executable,
        "-P",
        "-m",
        "sandlot.bench.runsc_baseline",
        str(bench.home.folder / "bare-restore"),
    ]

    def measure() -> float:
        done = subprocess.run(
            [*argv, plan, str(checkpoints), str(restores)],
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise HostNotReady(f"a bare runsc failed: {done.stderr}")
        return float(done.stdout)

    return measure


def _pause(sandbox: Sandbox) -> float:
    seconds = timed(sandbox.pause)
    sandbox.resume()
    return seconds


def _resume(bench: BenchServer, sandbox: Sandbox) -> float:
    sandbox.pause()
    bench.wait_for_pool()
    return timed(lambda: (sandbox.resume(), sandbox.run(["true"], check=True)))


def time_fork(sandbox: Sandbox, meanwhile: Callable[[], object] = lambda: None) -> float:
    """`meanwhile` is called untimed, before the children end."""
    start = time.perf_counter()
    with contextlib.ExitStack() as children:
        for child in [children.enter_context(child) for child in sandbox.fork(FORKS)]:
            child.run(["true"], check=True)
        took = time.perf_counter() - start
        meanwhile()
    return took


def _from_memory(bench: BenchServer, state_mib: int, rounds: int) -> Iterator[Figure]:
    with _holding(bench, state_mib) as sandbox:
        name = f"resume from memory, {state_mib} MiB"
        yield bench.compare(
            name, lambda: _resume(bench, sandbox), RUNSC_DO, runsc_do(bench), rounds
        )
        bare = _runsc_alone(bench, sandbox, checkpoints=1, restores=0)
        name = f"pause, {state_mib} MiB"
        yield bench.compare(name, lambda: _pause(sandbox), "runsc checkpoint", bare, rounds)


def _from_disk(bench: BenchServer, state_mib: int, rounds: int, note: str) -> Figure:
    with _holding(bench, state_mib) as sandbox:
        bare = _runsc_alone(bench, sandbox, checkpoints=0, restores=1)
        name = f"resume from disk, {state_mib} MiB{note}"
        return bench.compare(name, lambda: _resume(bench, sandbox), "runsc restore", bare, rounds)


def _forks(bench: BenchServer, rounds: int, note: str) -> Figure:
    with _holding(bench, 0) as sandbox:
        bare = _runsc_alone(bench, sandbox, checkpoints=1, restores=FORKS)
        name, baseline = f"fork({FORKS}){note}", f"checkpoint, {FORKS} restores"
        return bench.compare(name, lambda: time_fork(sandbox), baseline, bare, rounds)


def _second_snapshot(bench: BenchServer, rounds: int, *, memory: bool) -> Figure:
    times: tuple[list[float], list[float]] = [], []
    sizes: tuple[list[float], list[float]] = [], []
    for _ in range(rounds):
        with bench.client.sandboxes.create() as sandbox:
            sandbox.run("head -c 1G /dev/urandom > large", check=True)
            for took, size in zip(times, sizes, strict=True):
                free = free_mib(bench)
                took.append(1000 * timed(lambda: sandbox.snapshot(memory=memory)))
                size.append(free - free_mib(bench))
        for snapshot in bench.client.snapshots.list():
            snapshot.delete()
    measure = (
        f"a second snapshot of an unchanged 1 GiB disk, {'with' if memory else 'without'} memory"
    )
    first, second = map(statistics.median, sizes)
    note = f"it took {second:.0f} MiB of the disk, and the first {first:.0f}"
    return dataclasses.replace(figure(measure, times[1], "the first", times[0]), note=note)


def figures(rounds: int) -> Iterator[Figure]:
    few, some = max(2, rounds // 6), max(2, rounds // 3)
    with temporary_server(pool_size=_POOL_SIZE) as bench:
        for state_mib in STATE_MIB:
            yield from _from_memory(bench, state_mib, few if state_mib else rounds)
    for pool_size, note, sizes in (_POOL_SIZE, "", STATE_MIB), (0, ", pool empty", [0]):
        with temporary_server(pool_size=pool_size, paused_in_memory=0) as bench:
            for state_mib in sizes:
                yield _from_disk(bench, state_mib, few if state_mib else rounds, note)
            yield _forks(bench, some, note)
    with temporary_server(pool_size=0) as bench:
        bench.client.sandboxes.create().pause()  # the first save also copies the template
        for memory in True, False:
            yield _second_snapshot(bench, max(2, rounds // 10), memory=memory)
    yield from autosave.figures(rounds)
