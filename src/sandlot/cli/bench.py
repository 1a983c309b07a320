"""`sandlot bench`: Sandlot against a bare `runsc`, in turns, so that both meet the same noise."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import click

from sandlot.cli import options, show
from sandlot.cli.server import stop_server
from sandlot.client.endpoint import require_linux
from sandlot.client.sync.client import Client
from sandlot.home import Home, cache_folder
from sandlot.model.errors import HostNotReady, TimedOut

_WARM_UP_ROUNDS = 3
_SETTLE_SECONDS = 0.1
_POOL_PATIENCE = 60


@dataclass(frozen=True)
class Figure:
    """Medians, in milliseconds."""

    measure: str
    sandlot_ms: float
    sandlot_p95_ms: float
    bare_runsc_ms: float
    ratio: float


@contextlib.contextmanager
def _own_server(pool_size: int) -> Iterator[tuple[Client, Home]]:
    """With the default settings. Its home is in the cache, since /tmp may make flushing free."""
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=cache_folder()) as folder:
        for name in "SANDLOT_URL", "SANDLOT_API_KEY":
            os.environ.pop(name, None)
        os.environ.update(
            SANDLOT_HOME=folder,
            SANDLOT_HOST="127.0.0.1",
            SANDLOT_PORT="0",
            SANDLOT_POOL_SIZE=str(pool_size),
        )
        try:
            with Client() as client:
                yield client, Home()
        finally:
            stop_server(Home())


def _bare_runsc(home: Home, rootless: bool) -> Callable[[], float]:
    from sandlot.server import runsc, settings  # only on Linux

    runtime = runsc.at_hand(settings.load(home.config, os.environ), cache_folder())
    assert runtime
    # Its quickest form: no network and no cgroup, both of which Sandlot sets up.
    flags = [
        f"--root={home.folder / 'bare'}",
        "--network=none",
        "--ignore-cgroups",
        *["--rootless"] * rootless,
    ]

    def measure() -> float:
        start = time.perf_counter()
        done = subprocess.run(
            [runtime.path, *flags, "do", "/bin/true"], capture_output=True, cwd="/", check=False
        )
        if done.returncode:
            raise HostNotReady(f"a bare runsc failed: {done.stderr.decode(errors='replace')}")
        return time.perf_counter() - start

    return measure


def _create_and_run(client: Client) -> float:
    start = time.perf_counter()
    with client.sandboxes.create() as sandbox:
        sandbox.run(["true"], check=True)
        return time.perf_counter() - start


def _settle(client: Client) -> None:
    """So that neither side is timed while the pool is being refilled."""
    give_up = time.monotonic() + _POOL_PATIENCE
    while (status := client.status()).pool_ready < status.pool_size:
        if time.monotonic() > give_up:
            raise TimedOut("the pool did not fill", "sandlot doctor")
        time.sleep(0.05)
    time.sleep(_SETTLE_SECONDS)


def _compare(measure: str, pool_size: int, rounds: int) -> Figure:
    show.progress(f"Measuring: {measure}")
    ours, theirs = [], []
    with _own_server(pool_size) as (client, home):
        bare = _bare_runsc(home, client.status().rootless)
        for _ in range(_WARM_UP_ROUNDS + rounds):
            _settle(client)
            theirs.append(bare() * 1000)
            _settle(client)
            ours.append(_create_and_run(client) * 1000)
    ours, theirs = ours[_WARM_UP_ROUNDS:], theirs[_WARM_UP_ROUNDS:]
    median, baseline = statistics.median(ours), statistics.median(theirs)
    p95 = statistics.quantiles(ours, n=20, method="inclusive")[-1]
    return Figure(
        measure, round(median, 1), round(p95, 1), round(baseline, 1), round(median / baseline, 3)
    )


@click.command("bench")
@click.option("--rounds", default=30, show_default=True, type=click.IntRange(2, 1000))
@options.as_json
def bench_command(rounds: int, as_json: bool) -> None:
    """Time create plus the result of `true`, against a bare `runsc do /bin/true`.

    It runs a server of its own, and leaves yours alone.
    """
    require_linux()
    figures = [_compare("from the pool", 2, rounds), _compare("pool empty", 0, rounds)]
    if as_json:
        show.as_json(figures)
        return
    rows = [
        (
            f.measure,
            f"{f.sandlot_ms} ms",
            f"{f.sandlot_p95_ms} ms",
            f"{f.bare_runsc_ms} ms",
            f.ratio,
        )
        for f in figures
    ]
    show.table([("CREATE + FIRST RESULT", "MEDIAN", "P95", "BARE RUNSC", "RATIO"), *rows])
