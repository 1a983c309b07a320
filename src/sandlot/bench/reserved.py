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
_BUSY = ["sh", "-c", "while :; do :; done"]


def _job(bench: BenchServer, resources: Resources, neighbours: int) -> float:
    create, argv = bench.client.sandboxes.create, work.argv_of(work.SCRIPTS["a test suite"])
    with create("work", resources=resources) as sandbox, contextlib.ExitStack() as held:
        for neighbour in [held.enter_context(create()) for _ in range(neighbours)]:
            neighbour.start(_BUSY)
        time.sleep(_RAMP_SECONDS)
        return timed(lambda: sandbox.run(argv, check=True))


def figures(rounds: int) -> Iterator[Figure]:
    with temporary_server(pool_size=0) as bench:
        work.build_template(bench)
        for kind, reserved in ("reserved", True), ("not reserved", False):
            job = partial(_job, bench, Resources(reserved=reserved))
            yield bench.compare(
                f"a test suite among {_NEIGHBOURS} busy neighbours, {kind}",
                partial(job, _NEIGHBOURS),
                "alone",
                partial(job, 0),
                max(2, rounds // 10),
            )
