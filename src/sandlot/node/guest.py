"""One sandbox as the server holds it: the link to its init, and whether it is at rest."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sandlot.model.errors import HostNotReady, SandboxEnded, SandlotError, Unavailable
from sandlot.model.node import Ending
from sandlot.model.sandbox import EndReason, Resources, ended_error
from sandlot.model.tasks import Tasks
from sandlot.model.template import Template
from sandlot.node import wire
from sandlot.node.addresses import GATEWAY
from sandlot.node.keeper.client import KeeperClient
from sandlot.node.keeper.protocol import Claim
from sandlot.node.link import Link
from sandlot.node.wire import Op

_FREEZE_AFTER = 1.0
_FREEZE_RECHECK = 10.0
_REQUESTS_AT_ONCE = 512


@dataclass(frozen=True)
class GuestStatus:
    processes: int
    cpu_seconds: float
    disk_used_bytes: int


def _put(path: str, text: str) -> bytes:
    return wire.request(Op.PUT_FILE, path, True, 0o644, None, text.encode())


def _naming(name: str) -> list[bytes]:
    hosts = f"127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.1.1 {name}\n"
    return [_put("/etc/hosts", hosts), _put("/etc/hostname", name + "\n")]


class Guest:
    def __init__(self, keeper: KeeperClient, slot: str, token: str, resources: Resources) -> None:
        self.slot, self.resources = slot, resources
        self.link = Link(self._new_socket, token)
        self.claim: Claim | None = None
        self.ending: Ending | None = None
        self.gone = asyncio.Event()
        self.stdin_offsets: dict[str, int] = {}
        self.stdin_locks: dict[str, asyncio.Lock] = {}
        self._keeper = keeper
        self._tasks = Tasks()
        self._frozen = False
        self._visitors = 0
        self._users = 0
        self._freeze_timer: asyncio.TimerHandle | None = None
        self._idle_timer: asyncio.TimerHandle | None = None

    async def _new_socket(self) -> socket.socket:
        endpoint: socket.socket = await self.ask_keeper("socket")
        return endpoint

    async def ask_keeper(self, op: str, **arguments: object) -> Any:
        try:
            return await self._keeper.call(op, slot=self.slot, **arguments)
        except SandboxEnded:
            await self.gone.wait()
            raise self.ended_error() from None

    def tell_keeper(self, op: str, **arguments: object) -> None:
        self._keeper.tell(op, slot=self.slot, **arguments)

    async def prepare(self, template: Template) -> None:
        """Does what does not depend on who will claim the sandbox."""
        steps = [
            wire.request(Op.SET_ATTRIBUTES, owner.path, owner.mode, None, owner.uid, owner.gid)
            for owner in template.owners
        ]
        steps.append(_put("/etc/resolv.conf", f"nameserver {GATEWAY}\n"))
        steps += _naming("sandbox")  # a claim then only overwrites, which is several times quicker
        if template.sudo_gid is not None:
            steps.append(wire.request(Op.SERVE_SUDO, template.sudo_gid))
        for first in range(0, len(steps), _REQUESTS_AT_ONCE):
            await self._set_up(steps[first : first + _REQUESTS_AT_ONCE])

    async def take(self, claim: Claim) -> None:
        self.claim = claim
        self._frozen = False
        self.tell_keeper("claim", claim=claim)
        name = claim.ref.sandbox_id
        with self.visit():
            await self._set_up([*_naming(name), wire.request(Op.CLAIM, claim.token.encode(), name)])
        self.link.token = claim.token

    def adopt(self, claim: Claim) -> None:
        """Takes over from an earlier server, which may have frozen the sandbox."""
        self.claim = claim
        self._frozen = True
        with self.visit():
            pass

    async def _set_up(self, steps: list[bytes]) -> None:
        requests = [wire.request(Op.ACT_AS, "0:0"), *steps]
        for reply in await self.link.exchange(requests, repeat=False):
            if reply.error:
                raise HostNotReady(f"a sandbox could not be set up: {os.strerror(reply.error)}")

    async def status(self) -> GuestStatus:
        reply = await self.link.call(Op.STATUS)
        if reply.error:
            raise Unavailable(f"the sandbox gave no status: {os.strerror(reply.error)}")
        return GuestStatus(reply.number(1 << 32), reply.number() / 1e9, reply.number(1 << 62))

    @contextlib.contextmanager
    def visit(self, *, only_looking: bool = False) -> Iterator[None]:
        """Keeps the sandbox thawed and, unless the visitor is only looking, from being idle."""
        if self.ending:
            raise self.ended_error()
        self._visitors += 1
        self._users += not only_looking
        self._cancel_timers(idle=not only_looking)
        if self._frozen:
            self.set_frozen(False)
        try:
            yield
        finally:
            self._visitors -= 1
            self._users -= not only_looking
            if not self._visitors:
                self._freeze_later(_FREEZE_AFTER)
            if not only_looking and not self._users:
                self._start_idle_timer()

    def set_frozen(self, frozen: bool) -> None:
        self._frozen = frozen
        self._cancel_timers(idle=False)
        self.tell_keeper("set_frozen", frozen=frozen)

    def _start_idle_timer(self) -> None:
        if self.claim and self.claim.idle_timeout is not None and not self.ending:
            loop = asyncio.get_running_loop()
            self._idle_timer = loop.call_later(self.claim.idle_timeout, self.end, EndReason.IDLE)

    def _freeze_later(self, delay: float) -> None:
        if not self.ending:
            self._freeze_timer = asyncio.get_running_loop().call_later(
                delay, lambda: self._tasks.start(self._freeze_if_alone(self._freeze_timer))
            )

    async def _freeze_if_alone(self, timer: asyncio.TimerHandle | None) -> None:
        with contextlib.suppress(SandlotError):
            status = await self.status()
            if self._freeze_timer is not timer or not timer:
                return  # a visitor came meanwhile
            if status.processes:
                self._freeze_later(_FREEZE_RECHECK)
            else:
                self.set_frozen(True)

    def _cancel_timers(self, *, idle: bool) -> None:
        if self._freeze_timer:
            self._freeze_timer.cancel()
            self._freeze_timer = None
        if idle and self._idle_timer:
            self._idle_timer.cancel()

    def end(self, reason: EndReason) -> None:
        self.tell_keeper("end", reason=reason)

    def ended_error(self) -> SandboxEnded:
        name = self.claim.ref.sandbox_id if self.claim else "that was starting"
        return ended_error(name, self.ending.reason if self.ending else None)

    def mark_gone(self, ending: Ending | None) -> None:
        """Without an ending, the keeper itself is gone."""
        self.ending = ending or Ending(EndReason.CRASHED, time.time())
        self._cancel_timers(idle=True)
        self.link.close(self.ended_error)
        self.gone.set()
