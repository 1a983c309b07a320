"""Runs a health check again and again, with Docker's timing and defaults."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass

from sandlot.control.tool_runs import ProgramResult
from sandlot.model.errors import FileError, InvalidRequest, NoCapacity
from sandlot.model.protocols.node import Limit
from sandlot.model.sandboxes.service import Health, HealthCheck

OUTPUT_BYTES = 4096
_INTERVAL, _TIMEOUT, _START_INTERVAL, _RETRIES = 30.0, 30.0, 5.0, 3
_LEAST_INTERVAL = 0.05  # so that an image cannot keep the server busy
_EARLY_INTERVAL = 1.0

# Runs a program in the sandbox, for at most so many seconds.
Run = Callable[[list[str], float], Awaitable[ProgramResult]]


@dataclass(frozen=True)
class Probe:
    """One run of the check, and the health that follows from it. -1 is the code of one that was cut."""

    status: Health
    failing_streak: int
    exit_code: int
    output: str
    started_at: float
    ended_at: float


async def _once(check: HealthCheck, run: Run) -> tuple[int, str]:
    try:
        done = await run(check.argv, timeout := check.timeout or _TIMEOUT)
    except (FileError, InvalidRequest, NoCapacity) as error:
        return -1, f"the check did not start: {error.message}"
    if done.exit.limit == Limit.WALL_TIME:
        return -1, f"the check ran past its timeout of {timeout:g} s"
    return done.exit.code, (done.stdout + done.stderr)[:OUTPUT_BYTES].decode("utf-8", "replace")


async def probes(
    check: HealthCheck, run: Run, status: Health = "starting"
) -> AsyncGenerator[Probe]:
    """Never ends. `status` is the health so far."""
    began, streak = time.monotonic(), 0
    grace, pace = check.start_period or 0, check.start_interval or _START_INTERVAL
    if not (check.interval or check.start_period):
        # Docker would leave the service alone for its first 30 s, and whoever waits for it too.
        grace, pace = _INTERVAL, check.start_interval or _EARLY_INTERVAL

    def is_early() -> bool:
        return status == "starting" and time.monotonic() < began + grace

    while True:
        delay = pace if is_early() else check.interval or _INTERVAL
        await asyncio.sleep(max(delay, _LEAST_INTERVAL))
        counts, started_at = not is_early(), time.time()
        code, output = await _once(check, run)
        if not code:
            status, streak = "healthy", 0
        elif counts and (streak := streak + 1) >= (check.retries or _RETRIES):
            status = "unhealthy"
        yield Probe(status, streak, code, output, started_at, time.time())
