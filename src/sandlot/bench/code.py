"""A first cell from the warm template against one that waits for a kernel, and a later cell."""

from __future__ import annotations

import time
from collections.abc import Iterator

from sandlot.bench.rig import Figure, Measure, Rig, own_server, timed
from sandlot.client.sync.sandbox import Sandbox
from sandlot.model.errors import CommandFailed
from sandlot.model.sandbox import Resources


def _cell(sandbox: Sandbox) -> None:
    if (result := sandbox.run_code("6 * 7")).text != "42":
        raise CommandFailed(f"the cell gave {result}")


def _first_cell(rig: Rig, resources: Resources) -> Measure:
    def measure() -> float:
        start = time.perf_counter()
        with rig.client.sandboxes.create("code", resources=resources) as sandbox:
            _cell(sandbox)
            return time.perf_counter() - start

    return measure


def figures(rounds: int) -> Iterator[Figure]:
    with own_server(pool_size=0) as rig:
        usual = Resources()
        warm = _first_cell(rig, usual)
        cold = _first_cell(
            rig, Resources(disk_mib=usual.disk_mib + 1)
        )  # which fits no saved memory
        with rig.client.sandboxes.create("code") as sandbox:
            yield rig.compare(
                "a later cell",
                lambda: timed(lambda: _cell(sandbox)),
                "python3 -c, in the same sandbox",
                lambda: timed(lambda: sandbox.run(["python3", "-c", "print(6 * 7)"], check=True)),
                rounds,
            )
        for size, measure in enumerate(("first cell, warm", "first cell, warm and pooled")):
            rig.client.templates.set_pool("code", size)
            yield rig.compare(measure, warm, "the same, cold", cold, max(2, rounds // 3))
