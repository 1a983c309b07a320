"""Times a test suite among busy neighbours, against the same sandbox alone."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from functools import partial

from sandlot.bench import work
from sandlot.bench.harness import BenchServer, Figure, temporary_server, timed
from sandlot.model.sandboxes.sandbox import Resources

_NEIGHBOURS, _RAMP_SECONDS = 6, 0.5
_RESERVED = Resources(reserved=True)
_BUSY = ["sh", "-c", "while :; do :; done"]


def _job(bench: BenchServer, neighbours: int) -> float:
    create, argv = bench.client.sandboxes.create, work.argv_of(work.SCRIPTS["a test suite"])
    with create("work", resources=_RESERVED) as sandbox, contextlib.ExitStack() as held:
        for neighbour in [held.enter_context(create()) for _ in range(neighbours)]:
            neighbour.start(_BUSY)
        time.sleep(_RAMP_SECONDS)
        return timed(lambda: sandbox.run(argv, check=True))


def figures(rounds: int) -> Iterator[Figure]:
    with temporary_server(pool_size=0) as bench:
        work.build_template(bench)
        measure = f"a test suite in a reserved sandbox, among {_NEIGHBOURS} busy neighbours"
        among, alone = partial(_job, bench, _NEIGHBOURS), partial(_job, bench, 0)
        yield bench.compare(measure, among, "alone", alone, max(2, rounds // 10))
