"""`python -m sandlot.bench.runsc_baseline FOLDER PLAN CHECKPOINTS RESTORES`: runsc alone, on a saved state.

Prints the seconds that the runsc commands took, one after another. Setting up their namespaces and
mounts is not timed, and there is no cgroup.
"""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from sandlot.model import codec
from sandlot.model.errors import HostNotReady
from sandlot.model.protocols.runtime import Allocation, BootPlan
from sandlot.node.network.namespaces import SandboxNetwork
from sandlot.runtimes.gvisor.runsc import CHECKPOINT, RESTORE, Runsc
from sandlot.system import linux
from sandlot.system.children import Children


async def _measure(folder: Path, plan: BootPlan, checkpoints: int, restores: int) -> float:
    children, networks = Children(), []

    async def run(runsc: Runsc, command: Sequence[str], checkpoint: Path | str | None) -> float:
        _, exited = await runsc.start(command, checkpoint)
        start = time.perf_counter()
        if await exited:
            raise HostNotReady(runsc.error_output())
        return time.perf_counter() - start

    async def restore(name: str) -> tuple[Runsc, float]:
        network = await linux.in_own_thread(lambda: SandboxNetwork([folder.parent, *plan.folders]))
        networks.append(network)
        cores = sorted(os.sched_getaffinity(0))
        allocation = Allocation(folder / name, network.guest, cores, [], folder)
        allocation.folder.mkdir(parents=True)
        runsc = Runsc(children, plan, allocation)
        await runsc.prepare()
        return runsc, await run(runsc, RESTORE, plan.checkpoint)

    seconds = 0.0
    for number in range(checkpoints):
        source, _ = await restore(f"source{number}")
        (saved := source.allocation.folder / "saved").mkdir()
        seconds += await run(source, CHECKPOINT, saved)
    for number in range(restores):
        seconds += (await restore(str(number)))[1]
    return seconds


def main(folder: Path, plan: BootPlan, checkpoints: int, restores: int) -> int:
    linux.enter_namespaces()
    if child := os.fork():  # as process 1, the child takes the sandboxes with it
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        shutil.rmtree(folder)
        return code
    linux.mount("proc", "/proc", "proc", linux.MS_NOSUID_NODEV_NOEXEC)
    print(asyncio.run(_measure(folder, plan, checkpoints, restores)))
    return 0


if __name__ == "__main__":
    _, place, plan_json, *counts = sys.argv
    sys.exit(main(Path(place), codec.load(BootPlan, json.loads(plan_json)), *map(int, counts)))
