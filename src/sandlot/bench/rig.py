"""A server of the benchmark's own, and the taking of turns."""

from __future__ import annotations

import contextlib
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sandlot.client.endpoint import stop_local_server
from sandlot.client.sync.client import Client
from sandlot.home import Home, cache_folder
from sandlot.model.errors import TimedOut

_SETTLE_SECONDS = 0.1
_POOL_PATIENCE = 60

Measure = Callable[[], float]  # does one round, and returns the seconds that count


@dataclass(frozen=True)
class Figure:
    """Medians, in milliseconds."""

    measure: str
    sandlot_ms: float
    sandlot_p95_ms: float
    baseline: str
    baseline_ms: float
    ratio: float
    note: str = ""


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Rig:
    def __init__(self, client: Client, home: Home) -> None:
        self.client, self.home = client, home

    def settle(self) -> None:
        """So that neither side is timed while the pool is being refilled."""
        give_up = time.monotonic() + _POOL_PATIENCE
        while (status := self.client.status()).pool_ready < status.pool_size:
            if time.monotonic() > give_up:
                raise TimedOut("the pool did not fill", "sandlot doctor")
            time.sleep(0.05)
        time.sleep(_SETTLE_SECONDS)

    def compare(
        self, measure: str, ours: Measure, baseline: str, theirs: Measure, rounds: int
    ) -> Figure:
        warm_up = min(3, rounds // 3)
        times: list[list[float]] = [[], []]
        for _ in range(warm_up + rounds):
            for side, taken in zip((ours, theirs), times, strict=True):
                self.settle()
                taken.append(side() * 1000)
        return figure(measure, times[0][warm_up:], baseline, times[1][warm_up:])


def figure(measure: str, ours: Sequence[float], baseline: str, theirs: Sequence[float]) -> Figure:
    median, other = statistics.median(ours), statistics.median(theirs)
    p95 = statistics.quantiles(ours, n=20, method="inclusive")[-1]
    return Figure(
        measure,
        round(median, 1),
        round(p95, 1),
        baseline,
        round(other, 1),
        round(median / other, 3),
    )


@contextlib.contextmanager
def own_server(**settings: object) -> Iterator[Rig]:
    """Its home is in the cache, since /tmp may make flushing free."""
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=cache_folder()) as folder:
        for name in "SANDLOT_URL", "SANDLOT_API_KEY":
            os.environ.pop(name, None)
        for name, value in {"home": folder, "host": "127.0.0.1", "port": 0, **settings}.items():
            os.environ[f"SANDLOT_{name.upper()}"] = str(value)
        try:
            with Client() as client:
                yield Rig(client, Home())
        finally:
            stop_local_server(Home(), signal.SIGTERM)
            os.environ.clear()
            os.environ.update(before)
