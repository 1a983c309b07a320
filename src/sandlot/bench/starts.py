"""From nothing to a first result."""

from __future__ import annotations

import time
from collections.abc import Iterator

from sandlot.bench import field
from sandlot.bench.rig import Figure, Measure, Rig, own_server


def create_and_run(rig: Rig) -> Measure:
    def measure() -> float:
        start = time.perf_counter()
        with rig.client.sandboxes.create() as sandbox:
            sandbox.run(["true"], check=True)
            return time.perf_counter() - start

    return measure


def at_once(clients: int, rounds: int) -> Iterator[Figure]:
    suffix = f", {clients} clients" * (clients > 1)
    for measure, pool_size in ("create from the pool", clients + 1), ("create, pool empty", 0):
        with own_server(pool_size=pool_size) as rig, field.alternatives(rig) as others:
            yield from rig.contest(measure + suffix, create_and_run(rig), others, rounds, clients)


def figures(rounds: int) -> Iterator[Figure]:
    return at_once(1, rounds)
