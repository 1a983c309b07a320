"""Starts a temporary server, and times Sandlot and its baselines in turn, so that all meet the same noise."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sandlot.client.endpoint import stop_local_server
from sandlot.client.sync.client import Client
from sandlot.home import Home, cache_folder
from sandlot.model.errors import TimedOut
from sandlot.model.sandboxes.sandbox import MIB

_SETTLE_SECONDS = 0.1
_POOL_TIMEOUT = 60

Measure = Callable[[], float]  # runs one round, and returns the seconds measured


@dataclass(frozen=True)
class Figure:
    """Medians and percentiles, in milliseconds. `ratio` is of the medians."""

    measure: str
    sandlot_ms: float
    sandlot_p95_ms: float
    sandlot_p99_ms: float
    baseline: str
    baseline_ms: float
    baseline_p95_ms: float
    baseline_p99_ms: float
    ratio: float
    note: str = ""


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class BenchServer:
    """A server under test. `peer` is a second server whose pool must also be full before each round."""

    def __init__(self, client: Client, home: Home, peer: BenchServer | None = None) -> None:
        self.client, self.home, self._peer = client, home, peer

    def wait_for_pool(self) -> None:
        """Waits until the pool is full, so that nothing is timed while it refills."""
        deadline = time.monotonic() + _POOL_TIMEOUT
        while (status := self.client.status()).pool_ready < status.pool_size:
            if time.monotonic() > deadline:
                raise TimedOut("the pool did not fill", "sandlot doctor")
            time.sleep(0.05)
        if self._peer:
            self._peer.wait_for_pool()
        time.sleep(_SETTLE_SECONDS)

    def _in_turn(self, sides: Sequence[Measure], rounds: int, clients: int) -> list[list[float]]:
        """The milliseconds of each side."""
        warm_up = min(3, rounds // 3)
        times: list[list[float]] = [[] for _ in sides]
        for turn in range(warm_up + rounds):
            for side, taken in zip(sides, times, strict=True):
                self.wait_for_pool()
                milliseconds = [1000 * seconds for seconds in _run_at_once(side, clients)]
                taken += milliseconds if turn >= warm_up else []
        return times

    def compare_all(
        self,
        measure: str,
        ours: Measure,
        baselines: Mapping[str, Measure],
        rounds: int,
        clients: int = 1,
    ) -> list[Figure]:
        """Times each side in turn, with one figure for each baseline. All `clients` start at once."""
        own, *others = self._in_turn([ours, *baselines.values()], rounds, clients)
        return [figure(measure, own, *other) for other in zip(baselines, others, strict=True)]

    def compare_to(
        self, measure: str, sides: Mapping[str, Measure], baseline: str, rounds: int
    ) -> Iterator[Figure]:
        """One figure for each side. `baseline` names one of them."""
        times = dict(zip(sides, self._in_turn([*sides.values()], rounds, 1), strict=True))
        for name, own in times.items():
            yield figure(f"{name}: {measure}", own, baseline, times[baseline])

    def compare(
        self, measure: str, ours: Measure, baseline: str, theirs: Measure, rounds: int
    ) -> Figure:
        return self.compare_all(measure, ours, {baseline: theirs}, rounds)[0]


def _run_at_once(side: Measure, clients: int) -> list[float]:
    if clients == 1:
        return [side()]
    ready = threading.Barrier(clients)
    with ThreadPoolExecutor(clients) as threads:
        return list(threads.map(lambda _: (ready.wait(), side())[1], range(clients)))


def _percentiles(times: Sequence[float]) -> tuple[float, float, float]:
    cuts = statistics.quantiles([*times] * (2 if len(times) == 1 else 1), n=100, method="inclusive")
    return round(cuts[49], 1), round(cuts[94], 1), round(cuts[98], 1)


def figure(measure: str, ours: Sequence[float], baseline: str, theirs: Sequence[float]) -> Figure:
    ratio = round(statistics.median(ours) / statistics.median(theirs), 3)
    return Figure(measure, *_percentiles(ours), baseline, *_percentiles(theirs), ratio)


def free_mib(bench: BenchServer) -> float:
    os.sync()
    return shutil.disk_usage(bench.home.folder).free / MIB


def peak_memory_mib(pid: int | None) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


@contextlib.contextmanager
def temporary_server(**settings: object) -> Iterator[BenchServer]:
    """The server's home is in the cache folder, since a flush may cost nothing in /tmp."""
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=cache_folder()) as folder:
        for name in "SANDLOT_URL", "SANDLOT_API_KEY":
            os.environ.pop(name, None)
        for name in "RAY_ADDRESS", "DATABASE_URL", "BLOB_URL":  # or it would join the cluster
            os.environ.pop(f"SANDLOT_{name}", None)
        for name, value in {"home": folder, "host": "127.0.0.1", "port": 0, **settings}.items():
            os.environ[f"SANDLOT_{name.upper()}"] = str(value)
        try:
            with Client() as client:
                yield BenchServer(client, Home())
        finally:
            stop_local_server(Home(), signal.SIGTERM)
            os.environ.clear()
            os.environ.update(before)
