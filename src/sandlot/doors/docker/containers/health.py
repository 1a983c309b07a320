"""Runs a container's health check, and stores its results."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from sandlot.control.control import Control
from sandlot.control.sandboxes import health
from sandlot.control.tool_runs import ProgramResult
from sandlot.doors.docker.records import Container, Health, Probe
from sandlot.model.access.team import Caller
from sandlot.model.errors import SandboxEnded, SandboxPaused, Unavailable
from sandlot.model.sandboxes.service import HealthCheck

_KEPT_PROBES = 5
_RETRY_SECONDS = 1.0


def check_of(container: Container) -> HealthCheck | None:
    if not (given := container.config.Healthcheck):
        return None
    check = HealthCheck(
        test=given.Test,
        interval=given.Interval / 1e9 or None,
        timeout=given.Timeout / 1e9 or None,
        retries=given.Retries or None,
        start_period=given.StartPeriod / 1e9 or None,
        start_interval=given.StartInterval / 1e9 or None,
    )
    return check if check.argv else None


async def watch(
    control: Control,
    caller: Caller,
    container: Container,
    store: Callable[[Health], Awaitable[None]],
) -> None:
    """Runs until it is cancelled."""
    config, state = container.config, container.health or Health()

    async def run(argv: list[str], timeout: float) -> ProgramResult:
        assert container.sandbox_id
        while True:
            with contextlib.suppress(SandboxPaused, SandboxEnded, Unavailable):
                tool_run = await control.tool_run(caller, container.sandbox_id)
                user, cwd = config.User or None, config.WorkingDir or "."
                return await tool_run.run(argv, user=user, cwd=cwd, timeout=timeout)
            await asyncio.sleep(_RETRY_SECONDS)

    if not (check := check_of(container)):
        await asyncio.Future()
        return
    async for probe in health.probes(check, run, state.status):
        result = Probe(
            started_at=probe.started_at,
            ended_at=probe.ended_at,
            exit_code=probe.exit_code,
            output=probe.output,
        )
        log = [*state.log, result][-_KEPT_PROBES:]
        await store(
            state := Health(status=probe.status, failing_streak=probe.failing_streak, log=log)
        )
