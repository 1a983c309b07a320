"""Runs an image's ENTRYPOINT and CMD as a sandbox's service, watches its health, and stops it.

Each run is an ordinary command, known by its id's prefix. Each change of health is an event.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection

from sandlot.control import tool_runs
from sandlot.control.commands.commands import Commands
from sandlot.control.commands.input import CommandInput
from sandlot.control.commands.logs import CommandLogs
from sandlot.control.context import Context, guest_path, require_alive
from sandlot.control.output.recorder import Recorder
from sandlot.control.sandboxes import health, start_command
from sandlot.control.sandboxes.resuming import Resuming
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_seconds
from sandlot.model.commands.command import CommandSpec, Status
from sandlot.model.errors import (
    Conflict,
    FileError,
    InvalidRequest,
    SandlotError,
    ServiceFailed,
)
from sandlot.model.ids import new_id
from sandlot.model.protocols.node import LaunchSpec
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import SandboxSpec
from sandlot.model.sandboxes.service import Entrypoint, HealthCheck, ServiceInfo, signal_number
from sandlot.model.tasks import Tasks, wait_at_most
from sandlot.model.templates.template import Template
from sandlot.store import commands, events, sandboxes
from sandlot.store.sandboxes import SandboxRecord

log = logging.getLogger(__name__)

_PREFIX, _HEALTH_EVENT = "svc", "service.health"
_SHOWN_BYTES = 2000
_KILL_SECONDS = 30.0


@dataclass(frozen=True)
class Plan:
    """The image's settings, with the caller's over them."""

    argv: list[str]
    user: str
    cwd: str
    check: HealthCheck
    stop_signal: int
    ready_timeout: float

    @staticmethod
    def of(spec: SandboxSpec, template: Template) -> Plan:
        if not spec.entrypoint:
            raise Conflict("the sandbox has no service", "create it with entrypoint=True")
        own = Entrypoint() if spec.entrypoint is True else spec.entrypoint
        if not any((argv := template.config.argv(own.program, own.cmd))[:1]):
            raise InvalidRequest(
                f"{template.name} has neither ENTRYPOINT nor CMD",
                "give entrypoint=Entrypoint(cmd=[...]); if Sandlot 0.1 pulled or built it, do that again",
            )
        return Plan(
            argv,
            own.user or template.user,
            guest_path(template.workdir, own.cwd or "."),
            (own.health or HealthCheck()).over(template.config.health),
            signal_number(own.stop_signal or template.config.stop_signal or "SIGTERM"),
            own.ready_timeout,
        )


def _describe(connection: Connection, sandbox: SandboxRecord) -> ServiceInfo:
    plan = Plan.of(sandbox.spec, sandbox.template)
    if not (command := commands.newest(connection, sandbox.id, _PREFIX)):
        return ServiceInfo(None, False, None, None, None)
    if not (running := command.status == Status.RUNNING) or not plan.check.argv:
        return ServiceInfo(command.id, running, command.exit_code, None, None)
    last = events.newest_data(connection, sandbox.id, _HEALTH_EVENT)
    if not last or (last["id"], last["generation"]) != (command.id, command.generation):
        return ServiceInfo(command.id, True, None, "starting", None)
    return ServiceInfo(command.id, True, None, last["status"], last["output"])


class Services:
    def __init__(
        self,
        context: Context,
        recorder: Recorder,
        resuming: Resuming,
        commands: Commands,
        input: CommandInput,
        logs: CommandLogs,
    ) -> None:
        self._context, self._db, self._peers = context, context.db, context.peers
        self._recorder, self._resuming = recorder, resuming
        self._commands, self._input, self._logs = commands, input, logs
        self._tasks = Tasks()

    async def close(self) -> None:
        await self._tasks.stop()

    def check(self, sandbox: SandboxRecord) -> None:
        if sandbox.spec.entrypoint:
            Plan.of(sandbox.spec, sandbox.template)

    async def get(self, caller: Caller, sandbox_id: str) -> ServiceInfo:
        return await self._db.read(
            lambda c: _describe(c, sandboxes.get(c, caller.project_id, sandbox_id))
        )

    async def start(self, caller: Caller, sandbox_id: str, *, again: bool = True) -> ServiceInfo:
        """Starts the service unless it runs or, without `again`, has run. Returns once it is healthy."""
        sandbox = await self._resuming.wake(caller, sandbox_id)
        plan = Plan.of(sandbox.spec, sandbox.template)
        await self._spawn(caller, sandbox, again=again)
        async with self._resuming.keep_awake(caller, sandbox):
            info = await self._wait(
                caller, sandbox_id, plan.ready_timeout, lambda info: info.health != "starting"
            )
        if plan.check.argv and info.health != "healthy":
            raise await self._failure(caller, sandbox_id, plan, info)
        return info

    async def after_boot(self, sandbox: SandboxRecord) -> None:
        """Only logs a failure, since the files are still of use."""
        try:
            await start_command.start(self._context.node, sandbox)
            if sandbox.spec.entrypoint:
                await self._spawn(Caller(sandbox.project_id, SYSTEM), sandbox, again=True)
        except SandlotError as error:
            log.warning("sandbox %s runs without its service: %s", sandbox.id, error)

    async def _spawn(self, caller: Caller, sandbox: SandboxRecord, *, again: bool) -> None:
        plan = Plan.of(sandbox.spec, sandbox.template)
        # A resume starts the service too, so it must not begin under this lock.
        caller = dataclasses.replace(caller, auto_resume=False)
        async with self._peers.lock(f"service/{sandbox.id}"):
            info = await self.get(caller, sandbox.id)
            if not (info.running if again else info.command_id):
                spec = CommandSpec(plan.argv, cwd=plan.cwd, user=plan.user)
                try:
                    if plan.cwd != sandbox.template.workdir:
                        files = self._context.node.sandbox(sandbox.ref).files("0:0")
                        await files.mkdir(plan.cwd, exist_ok=True)
                    await self._commands.start(caller, sandbox.id, spec, id_prefix=_PREFIX)
                except (FileError, InvalidRequest) as error:
                    raise ServiceFailed(f"the service did not start: {error.message}") from None
        await self.watch(sandbox.id)

    async def stop(self, caller: Caller, sandbox_id: str, timeout: float = 10) -> ServiceInfo:
        """Sends the stop signal to the service's first process, and after `timeout` kills it.

        Whatever the service has started is killed in either case, as it would be in a container.
        """
        check_seconds("timeout", timeout, zero=True)
        require_alive(sandbox := await self._context.sandbox(caller, sandbox_id))
        plan, info = Plan.of(sandbox.spec, sandbox.template), await self.get(caller, sandbox_id)
        if not (info.running and (command_id := info.command_id)):
            return info

        def has_ended(now: ServiceInfo) -> bool:
            return not now.running or now.command_id != command_id

        send = partial(self._input.signal, caller, sandbox_id, command_id)
        await send(plan.stop_signal, descendants=False)
        await self._wait(caller, sandbox_id, timeout, has_ended)
        await send(signal.SIGKILL.value)
        return await self._wait(caller, sandbox_id, _KILL_SECONDS, has_ended)

    async def _wait(
        self, caller: Caller, sandbox_id: str, seconds: float, until: Callable[[ServiceInfo], bool]
    ) -> ServiceInfo:
        deadline = time.monotonic() + seconds
        while True:
            announced = self._recorder.next_announcement(sandbox_id)
            info, left = await self.get(caller, sandbox_id), deadline - time.monotonic()
            if until(info) or left <= 0:
                return info
            await wait_at_most(left, announced)

    async def _failure(
        self, caller: Caller, sandbox_id: str, plan: Plan, info: ServiceInfo
    ) -> ServiceFailed:
        command, hint = await self._commands.get(caller, sandbox_id, info.command_id or ""), None
        if not info.running:
            what = (
                f"ended before it was healthy: {command.message or f'exit code {info.exit_code}'}"
            )
        elif info.health == "unhealthy":
            what = (
                f"is unhealthy. Its check said: {(info.health_output or '').strip() or 'nothing'}"
            )
        else:
            what = f"was not healthy within {plan.ready_timeout:g} s"
            hint = "Entrypoint(ready_timeout=) sets that"
        streams = await self._logs.streams(
            caller, command, max(0, command.output_bytes - _SHOWN_BYTES)
        )
        output = b"".join(streams).decode("utf-8", "replace").strip()
        tail = f"\nIts last output:\n{output}" if output else ""
        return ServiceFailed(f"the service {what}{tail}", hint)

    async def sweep(self) -> None:
        """Takes up the checks that a resume, a copy or a server's end has left without a watcher."""
        for ref, command_id in await self._db.read(commands.writing_ids):
            if command_id.startswith(_PREFIX):
                await self.watch(ref.sandbox_id)

    async def watch(self, sandbox_id: str) -> None:
        def read(connection: Connection) -> tuple[SandboxRecord, ServiceInfo] | None:
            sandbox = sandboxes.find(connection, sandbox_id)
            has_service = sandbox and sandbox.spec.entrypoint and not sandbox.pause
            return (sandbox, _describe(connection, sandbox)) if sandbox and has_service else None

        if (found := await self._db.read(read)) and found[1].health:
            name = f"health/{sandbox_id}/{found[0].generation}/{found[1].command_id}"
            if held := await self._peers.try_lock(name):
                self._tasks.start(self._watch(*found), held)

    async def _watch(self, sandbox: SandboxRecord, began: ServiceInfo) -> None:
        plan, status = Plan.of(sandbox.spec, sandbox.template), began.health or "starting"

        async def run(argv: list[str], timeout: float) -> tool_runs.ProgramResult:
            now = await self._db.read(lambda c: _describe(c, sandbox))
            if not now.running or now.command_id != began.command_id:
                raise Conflict("the service has ended")
            place = plan.user, plan.cwd, sandbox.environment()
            launch = LaunchSpec(new_id("check"), argv, *place, health.OUTPUT_BYTES, timeout=timeout)
            return await tool_runs.run(self._context.node.sandbox(sandbox.ref), launch)

        def write(connection: Connection, probe: health.Probe) -> None:
            command = commands.get(connection, sandbox.id, began.command_id or "")
            if command.status == Status.RUNNING:
                run = {"id": command.id, "generation": command.generation}
                data = {**run, "status": probe.status, "output": probe.output}
                events.append(connection, sandbox, SYSTEM, _HEALTH_EVENT, **data)

        with contextlib.suppress(SandlotError):  # if the service still runs, `sweep` comes back
            async for probe in health.probes(plan.check, run, status):
                if probe.status != status:
                    await self._db.write(partial(write, probe=probe), [sandbox.id], flush=False)
                    self._recorder.announce(sandbox.id)
                    status = probe.status
