"""Times a create and its first command, with and without the pool."""

from __future__ import annotations

import time
from collections.abc import Iterator

from sandlot.bench import baselines
from sandlot.bench.harness import BenchServer, Figure, Measure, temporary_server


def create_and_run(bench: BenchServer) -> Measure:
    def measure() -> float:
        start = time.perf_counter()
        with bench.client.sandboxes.create() as sandbox:
            sandbox.run(["true"], check=True)
            return time.perf_counter() - start

    return measure


def at_once(clients: int, rounds: int) -> Iterator[Figure]:
    suffix = f", {clients} clients" * (clients > 1)
    for measure, pool_size in ("create from the pool", clients + 1), ("create, pool empty", 0):
        with (
            temporary_server(pool_size=pool_size) as bench,
            baselines.alternatives(bench) as others,
        ):
            yield from bench.compare_all(
                measure + suffix, create_and_run(bench), others, rounds, clients
            )


def _after_a_second(measure: Measure) -> Measure:
    """As between a real client's calls, in which caches go cold."""

    def later() -> float:
        time.sleep(1)
        return measure()

    return later


def figures(rounds: int) -> Iterator[Figure]:
    yield from at_once(1, rounds)
    with temporary_server() as bench:
        ours, theirs = map(_after_a_second, (create_and_run(bench), baselines.runsc_do(bench)))
        measure = "create from the pool, after a second's wait"
        yield bench.compare(measure, ours, baselines.RUNSC_DO, theirs, max(2, rounds // 2))
