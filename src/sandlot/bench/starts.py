"""From nothing to a first result."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterator

from sandlot.bench.rig import Figure, Measure, Rig, own_server, timed
from sandlot.home import cache_folder
from sandlot.model.errors import HostNotReady
from sandlot.server import runsc, settings

BARE_DO = "runsc do"


def bare_do(rig: Rig) -> Measure:
    runtime = runsc.at_hand(settings.load(rig.home.config, os.environ), cache_folder())
    assert runtime
    # Its quickest form: no network and no cgroup, both of which Sandlot sets up.
    flags = [f"--root={rig.home.folder / 'bare'}", "--network=none", "--ignore-cgroups"]
    flags += ["--rootless"] * rig.client.status().rootless

    def run() -> None:
        done = subprocess.run(
            [runtime.path, *flags, "do", "/bin/true"], capture_output=True, cwd="/", check=False
        )
        if done.returncode:
            raise HostNotReady(f"a bare runsc failed: {done.stderr.decode(errors='replace')}")

    return lambda: timed(run)


def _create(measure: str, pool_size: int, rounds: int) -> Figure:
    def create_and_run() -> float:
        start = time.perf_counter()
        with rig.client.sandboxes.create() as sandbox:
            sandbox.run(["true"], check=True)
            return time.perf_counter() - start

    with own_server(pool_size=pool_size) as rig:
        return rig.compare(measure, create_and_run, BARE_DO, bare_do(rig), rounds)


def figures(rounds: int) -> Iterator[Figure]:
    yield _create("create from the pool", 2, rounds)
    yield _create("create, pool empty", 0, rounds)
