"""Starts, stops, pauses and removes containers, and watches each for its exit."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import signal
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from functools import partial
from typing import Literal

from sandlot.control.control import Control
from sandlot.control.door_records import Entry
from sandlot.doors.docker import streams
from sandlot.doors.docker.containers import health, ports
from sandlot.doors.docker.containers.sandboxes import Sandboxes
from sandlot.doors.docker.records import Container, Health, Records, Run, Status
from sandlot.model.access.team import Caller
from sandlot.model.commands import command
from sandlot.model.commands.command import UNLIMITED, CommandInfo, CommandSpec
from sandlot.model.errors import (
    Conflict,
    InvalidRequest,
    NotExecutable,
    NotFound,
    ProgramNotFound,
    SandboxPaused,
    SandlotError,
)
from sandlot.model.outage import retry_during_outage
from sandlot.model.sandboxes.service import signal_number
from sandlot.model.tasks import Tasks, together
from sandlot.tools.tunnels.tunnels import Tunnels

log = logging.getLogger(__name__)

KILLED = 128 + signal.SIGKILL
_KEPT_RUNS = 20
_KEPT_REMOVED_SECONDS = 60
_STOP_SECONDS = 10
_TAKEN_OVER_AT_ONCE = 4
_FIRST_DELAY, _LONGEST_DELAY, _STEADY_SECONDS = 0.1, 60, 10  # of restart policies, as in Docker


def start_failure(error: SandlotError) -> tuple[int, SandlotError]:
    """The exit code, and the error in the words from which the Docker CLI takes the same code."""
    if isinstance(error, ProgramNotFound):
        return 127, InvalidRequest(f"executable file not found: {error.message}")
    if isinstance(error, NotExecutable):
        return 126, InvalidRequest(f"permission denied: {error.message}")
    return 128, InvalidRequest(error.message, error.hint) if isinstance(error, NotFound) else error


def not_running(container: Container) -> Conflict:
    if container.status == Status.PAUSED:
        return Conflict(f"container {container.id} is paused, unpause the container first")
    return Conflict(f"container {container.id} is not running")


def owner_of(container: Container) -> Caller:
    """The caller for work that no request asks for."""
    return Caller(container.project_id, container.key_id)


def _restart_delay(container: Container) -> float:
    quick = 0
    for run in reversed(container.runs):
        if (run.ended_at or 0) - run.started_at >= _STEADY_SECONDS:
            break
        quick += 1
    return min(_LONGEST_DELAY, _FIRST_DELAY * 2.0 ** max(0, quick - 1))


def _restarts(container: Container) -> bool:
    policy = container.host.RestartPolicy
    if container.ending_for or policy.Name in ("", "no"):
        return False
    has_tries = not policy.MaximumRetryCount or container.restart_count < policy.MaximumRetryCount
    return policy.Name != "on-failure" or (container.exit_code != 0 and has_tries)


class Lifecycle:
    def __init__(
        self, control: Control, tunnels: Tunnels, records: Records, sandboxes: Sandboxes
    ) -> None:
        self._control, self._tunnels, self._records = control, tunnels, records
        self._sandboxes, self._tasks = sandboxes, Tasks()

    async def close(self) -> None:
        await self._tasks.stop()

    @contextlib.asynccontextmanager
    async def locked(self, caller: Caller, container: Container) -> AsyncIterator[Container]:
        """Yields the container as it is now. Nothing else changes it meanwhile."""
        with await self._control.door_records.lock(f"container/{container.id}"):
            if (current := await self._records.reload(caller, container)).status == Status.REMOVED:
                raise NotFound(f"No such container: {container.id}")
            yield current

    async def until(
        self, caller: Caller, container: Container, is_met: Callable[[Container], object]
    ) -> Container:
        """Also returns once the container is removed."""
        while True:
            changed = self._records.next_change(container.id)
            container = await self._records.reload(caller, container)
            if container.status == Status.REMOVED or is_met(container):
                return container
            await changed.wait()

    async def until_ended(self, caller: Caller, container: Container, number: int) -> Container:
        def has_ended(now: Container) -> bool:
            return now.next_run > number and not (now.run and now.run.number == number)

        return await self.until(caller, container, has_ended)

    async def start(
        self, caller: Caller, container: Container, *more: str, publish_here: bool
    ) -> bool:
        """False if it runs already. `more` are events to follow the start."""
        async with self.locked(caller, container) as current:
            if current.status == Status.PAUSED:
                raise Conflict("cannot start a paused container, try unpause instead")
            if current.is_active:
                return False
            current.restart_count, current.publishes_here, current.ports = 0, publish_here, []
            await self._start(caller, current, *more)
            return True

    async def _start(self, caller: Caller, container: Container, *more: str) -> None:
        config, host = container.config, container.host
        wanted = ports.wanted(config, host, [])
        with ExitStack() as held:
            try:
                listeners = ports.Listeners(wanted if container.publishes_here else [])
                held.callback(listeners.close)
                spec = CommandSpec(
                    container.argv,
                    cwd=config.WorkingDir or None,
                    user=config.User or None,
                    stdin=config.OpenStdin and not config.Tty,
                    pty=streams.terminal(host.ConsoleSize) if config.Tty else None,
                )
                sandbox_id, now = await self._sandboxes.wake(caller, container), time.time()
                started = await self._control.commands.start(caller, sandbox_id, spec)
            except SandlotError as error:
                container.exit_code, failure = start_failure(error)
                container.error = failure.message
                await self._settle(caller, container, [], may_restart=False)
                raise failure from None
            run = Run(number=container.next_run, command_id=started.id, started_at=now)
            container.runs = [*container.runs, run][-_KEPT_RUNS:]
            container.status, container.ending_for = Status.RUNNING, None
            container.exit_code, container.error, container.out_of_memory = 0, "", False
            container.ports = listeners.ports if container.publishes_here else container.ports
            container.health = Health() if health.check_of(container) else None
            held.enter_context(await self._control.door_records.lock(f"watch/{container.id}"))
            events = [container.event(action) for action in ("start", *more)]
            await self._records.save(caller, container, events, flush=not host.AutoRemove)
            self._watch(container, listeners, held.pop_all())

    def _watch(self, container: Container, listeners: ports.Listeners, held: ExitStack) -> None:
        caller, run, sandbox_id = owner_of(container), container.runs[-1], container.sandbox_id
        assert sandbox_id
        ends: list[CommandInfo] = []

        async def until_exit() -> None:
            with contextlib.suppress(NotFound):  # the sandbox's records have been erased
                read = self._control.logs.read(caller, sandbox_id, run.command_id, after=UNLIMITED)
                ends.extend([item async for item in read if isinstance(item, CommandInfo)])

        async def watch() -> None:
            with held:
                await together(
                    retry_during_outage(until_exit),
                    listeners.serve(partial(self._tunnels.port, caller, sandbox_id)),
                    health.watch(
                        self._control, caller, container, partial(self._set_health, container)
                    ),
                    until_first=True,
                )
            end = ends[0] if ends else None
            await retry_during_outage(partial(self._finish, container, run, end))

        self._tasks.start(watch(), held)

    async def _set_health(self, container: Container, state: Health) -> None:
        caller = owner_of(container)
        with contextlib.suppress(SandlotError):  # the next probe's result will do
            async with self.locked(caller, container) as current:
                is_news = not current.health or current.health.status != state.status
                current.health = state
                events = [current.event(f"health_status: {state.status}")] * is_news
                await self._records.save(caller, current, events, flush=False)

    async def _finish(self, container: Container, run: Run, end: CommandInfo | None) -> None:
        with contextlib.suppress(NotFound):
            async with self.locked(caller := owner_of(container), container) as current:
                if current.run and current.run.number == run.number:
                    await self._settle(caller, current, _ended(current, end), may_restart=True)

    async def _settle(
        self, caller: Caller, container: Container, events: list[Entry], *, may_restart: bool
    ) -> None:
        """After an exit or a failed start: removes the container, or stops its sandbox."""
        restarts = may_restart and _restarts(container)
        if container.host.AutoRemove and not (may_restart and container.ending_for == "restart"):
            await self._destroy(caller, container, events)
            return
        try:
            await self._sandboxes.stop(caller, container)
        except SandlotError as error:
            container.error = f"its sandbox {container.sandbox_id} runs on: {error}"
            log.warning("a Docker container has exited, and %s", container.error)
        if restarts:
            container.status = Status.RESTARTING
        elif container.runs:
            container.status = Status.EXITED
        await self._records.save(caller, container, events)
        if restarts:
            self._tasks.start(self._restart_soon(container))

    async def _restart_soon(self, container: Container) -> None:
        await asyncio.sleep(_restart_delay(container))
        with contextlib.suppress(SandlotError):  # a failed start is stored in the container
            async with self.locked(caller := owner_of(container), container) as current:
                if current.status == Status.RESTARTING and current.next_run == container.next_run:
                    current.restart_count += 1
                    await self._start(caller, current)

    async def _signal(
        self,
        caller: Caller,
        container: Container,
        number: int,
        ending_for: Literal["stop", "restart"] | None,
        only_run: Run | None = None,
    ) -> Run | None:
        """Returns the run that got the signal."""
        async with self.locked(caller, container) as current:
            if current.status == Status.RESTARTING and ending_for and not only_run:
                current.ending_for = ending_for
                await self._settle(caller, current, [current.event("stop")], may_restart=False)
            if not (run := current.run) or (only_run and run.number != only_run.number):
                return None
            if current.status == Status.PAUSED:
                await self._sandboxes.wake(caller, current)
            current.status, current.ending_for = Status.RUNNING, ending_for or current.ending_for
            assert current.sandbox_id
            send = partial(self._control.command_input.signal, descendants=number == signal.SIGKILL)
            try:
                await send(caller, current.sandbox_id, run.command_id, number)
            except SandboxPaused:  # by `sandlot pause`
                await self._sandboxes.wake(caller, current)
                await send(caller, current.sandbox_id, run.command_id, number)
            events = [current.event("kill", signal=str(number))]
            await self._records.save(caller, current, events, flush=False)
            return run

    async def kill(self, caller: Caller, container: Container, name: str) -> None:
        number = signal_number(name or "KILL")
        ends = number in (signal.SIGKILL, signal_number(container.config.StopSignal or "TERM"))
        run = await self._signal(caller, container, number, "stop" if ends else None)
        if not run and container.status != Status.RESTARTING:
            raise not_running(container)
        if run and number == signal.SIGKILL:
            await self.until_ended(caller, container, run.number)

    async def stop(
        self,
        caller: Caller,
        container: Container,
        name: str,
        seconds: int | None,
        ending_for: Literal["stop", "restart"] = "stop",
    ) -> None:
        """With negative `seconds`, waits for ever instead of killing."""
        config = container.config
        number = signal_number(name or config.StopSignal or "TERM")
        seconds = next(s for s in (seconds, config.StopTimeout, _STOP_SECONDS) if s is not None)
        if not (run := await self._signal(caller, container, number, ending_for)):
            return
        try:
            async with asyncio.timeout(None if seconds < 0 else seconds):
                await self.until_ended(caller, container, run.number)
        except TimeoutError:
            with contextlib.suppress(NotFound):  # it has exited and was removed just now
                await self._signal(caller, container, signal.SIGKILL, ending_for, run)
            await self.until_ended(caller, container, run.number)
        await self._records.log(caller, container.event("stop"))

    async def set_paused(self, caller: Caller, container: Container, paused: bool) -> None:
        async with self.locked(caller, container) as current:
            if paused and current.status == Status.PAUSED:
                raise Conflict(f"container {current.id} is already paused")
            if not paused and current.status != Status.PAUSED:
                raise Conflict(f"container {current.id} is not paused")
            if not (current.run and current.sandbox_id):
                raise not_running(current)
            if paused:
                await self._control.pausing.pause(caller, current.sandbox_id, memory=True)
            else:
                await self._sandboxes.wake(caller, current)
            current.status = Status.PAUSED if paused else Status.RUNNING
            events = [current.event("pause" if paused else "unpause")]
            await self._records.save(caller, current, events)

    async def remove(self, caller: Caller, container: Container, *, force: bool) -> None:
        async with self.locked(caller, container) as current:
            if current.is_active and not force:
                raise Conflict(
                    f'cannot remove container "/{current.name}": container is {current.status}:'
                    " stop the container before removing or force remove"
                )
            await self._destroy(caller, current, [])

    async def _destroy(self, caller: Caller, container: Container, events: list[Entry]) -> None:
        await self._sandboxes.kill(caller, container)
        if container.run and not container.run.ended_at:
            events = [container.event("kill", signal="9"), *_ended(container, None)]
            (await self._control.door_records.lock(f"watch/{container.id}")).close()  # its ports
        container.status = Status.REMOVED
        events = [*events, container.event("destroy")]
        await self._records.save(caller, container, events, flush=not container.host.AutoRemove)
        self._tasks.start(self._forget_soon(container))

    async def _forget_soon(self, container: Container) -> None:
        await asyncio.sleep(_KEPT_REMOVED_SECONDS)
        with contextlib.suppress(SandlotError):  # the next server will
            await self._records.delete(owner_of(container), container)

    @contextlib.asynccontextmanager
    async def files_awake(self, caller: Caller, container: Container) -> AsyncIterator[str]:
        """Yields the id of the container's sandbox. That of a stopped container runs meanwhile."""
        if container.status == Status.RUNNING and container.sandbox_id:
            yield container.sandbox_id
            return
        async with self.locked(caller, container) as current:
            if current.status == Status.PAUSED:
                raise not_running(current)
            is_new = not current.sandbox_id
            sandbox_id = await self._sandboxes.wake(caller, current)
            if is_new:
                await self._records.save(caller, current)
            try:
                yield sandbox_id
            finally:
                if current.runs and not current.run:  # a new one is about to be started
                    await self._sandboxes.stop(caller, current)

    async def take_over(self) -> None:
        """Goes on with the containers of a server that has stopped."""
        for container in await self._records.removed():
            self._tasks.start(self._forget_soon(container))
        left = await self._records.all(None, Container)

        async def work() -> None:
            while left:
                container = left.pop()
                try:
                    async with self.locked(owner_of(container), container) as current:
                        await self._take_over(current)
                except NotFound:
                    pass
                except SandlotError as error:
                    log.warning("the container %s was not taken over: %s", container.id, error)

        await together(*(work() for _ in range(_TAKEN_OVER_AT_ONCE)))

    async def _take_over(self, container: Container) -> None:
        caller = owner_of(container)
        if not container.run:
            if not container.sandbox_id:
                await self._sandboxes.kill_unrecorded(caller, container)
            await self._sandboxes.stop(caller, container)
            if container.status == Status.RESTARTING:
                self._tasks.start(self._restart_soon(container))
        elif held := await self._control.door_records.try_lock(f"watch/{container.id}"):
            try:
                listeners = ports.Listeners(container.ports if container.publishes_here else [])
            except SandlotError as error:
                log.warning("the Docker container %s lost its ports: %s", container.id, error)
                listeners, container.ports, container.error = ports.Listeners([]), [], str(error)
                await self._records.save(caller, container)
            held.callback(listeners.close)
            self._watch(container, listeners, held)
            if container.status == Status.RUNNING:  # `sandlot server stop` pauses every sandbox
                await self._sandboxes.wake(caller, container)


def _ended(container: Container, end: CommandInfo | None) -> list[Entry]:
    """Notes the end of the last run, and returns its events."""
    run = container.runs[-1]
    run.ended_at = time.time()
    run.exit_code = container.exit_code = (
        KILLED if not end or end.exit_code is None else end.exit_code
    )
    container.out_of_memory = bool(end and end.status == command.Status.OUT_OF_MEMORY)
    container.error = end.message or "" if end and end.exit_code is None else ""
    if container.health:
        container.health.status = "unhealthy"
    died = container.event("die", exitCode=str(run.exit_code))
    return [*[container.event("oom")] * container.out_of_memory, died]
