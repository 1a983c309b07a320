"""This machine's `RunningSandbox`: the calls into one sandbox."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import AbstractAsyncContextManager

from sandlot.model import codec
from sandlot.model.commands.command import Pty
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.protocols.node import (
    LaunchSpec,
    OutputBatch,
)
from sandlot.model.sandboxes.sandbox import Metrics
from sandlot.node import gpus
from sandlot.node.checkpoints import layer
from sandlot.node.guest import commands, ports
from sandlot.node.guest.folders import GuestFiles
from sandlot.node.guest.guest import Guest, Use


class LocalSandbox:
    def __init__(self, guest: Guest, env: Mapping[str, str]) -> None:
        """Every command gets `env`, unless it sets the same names."""
        self._guest, self._env = guest, env

    async def set_expiry(self, expires_at: float | None) -> None:
        await self._guest.set_expiry(expires_at)

    async def start_autosave(self) -> None:
        await self._guest.start_autosave()

    async def restart_idle_time(self, *, even_if_due: bool) -> bool:
        if self._guest.is_idle and not even_if_due:
            return False
        with self._guest.use():
            return True

    async def suspend(self) -> None:
        await self._guest.suspend()

    async def read_disk(self) -> AsyncGenerator[bytes]:
        await self._guest.suspend(by_init=True)
        batches = layer.batches(self._guest.link, self._guest.plan.resources.disk_mib)
        async with contextlib.aclosing(batches):
            async for batch in batches:
                yield batch

    async def metrics(self) -> Metrics:
        status, memory = await self._guest.peek_status(), await self._guest.ask_keeper("memory")
        metered = (
            await self._guest.ask_keeper("cpu_seconds") if self._guest.keeper.is_current else None
        )
        now, cpu = codec.moment(time.time()), status.cpu_seconds if metered is None else metered
        return Metrics(now, cpu, memory, status.disk_used_bytes, status.processes)

    async def port_is_open(self, port: int) -> bool:
        return await ports.is_open(self._guest, port)

    def dial(self, port: int, *, half_close: bool = False) -> AbstractAsyncContextManager[Duplex]:
        return ports.dial(self._guest, port, half_close)

    def dial_from(self, group: str, port: int) -> AbstractAsyncContextManager[Duplex]:
        return ports.dial_from(self._guest, group, port)

    def files(self, user: str, *, override_modes: bool = False) -> GuestFiles:
        return GuestFiles(self._guest, user, override_modes=override_modes)

    async def spawn(self, launch: LaunchSpec, input: bytes | None = None) -> int:
        env = {**self._env, **launch.env}
        launch = dataclasses.replace(
            launch, env=gpus.with_driver(env) if self._guest.plan.devices else env
        )
        with self._guest.use():
            return await commands.spawn(self._guest, launch, input)

    async def set_deadline(self, command_id: str, at: float) -> None:
        self._guest.tell_keeper("set_deadline", command_id=command_id, at=at)

    def follow(
        self, command_id: str, start: int, limit: int, late: bool = False
    ) -> AsyncGenerator[OutputBatch]:
        return commands.follow(self._guest, command_id, start, limit, late)

    async def release(self, command_id: str) -> None:
        with self._guest.use():
            await commands.release(self._guest, command_id)

    async def write_stdin(
        self, command_id: str, data: bytes, *, offset: int | None, close: bool
    ) -> None:
        with self._guest.use(Use.WAIT):
            await commands.write_stdin(self._guest, command_id, data, offset, close)

    async def resize_terminal(self, command_id: str, size: Pty) -> None:
        with self._guest.use():
            await commands.resize(self._guest, command_id, size)

    async def signal(self, command_id: str, signal: int, *, descendants: bool = True) -> None:
        with self._guest.use():
            await commands.signal(self._guest, command_id, signal, descendants)
