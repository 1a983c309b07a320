"""One sandbox as the server holds it: the link to its init, and the requests under way."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import dataclasses
import enum
import socket
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from sandlot.model import codec
from sandlot.model.errors import SandboxEnded, SandlotError, Unavailable
from sandlot.model.protocols.node import RunState, SandboxReport, Termination
from sandlot.model.protocols.runtime import BootPlan
from sandlot.model.sandboxes.sandbox import UNEXPECTED_ENDS, EndReason, ended_error, paused_error
from sandlot.model.tasks import Tasks
from sandlot.node.guest import identity, idleness
from sandlot.node.keeper.client import KeeperClient
from sandlot.node.keeper.protocol import Claim
from sandlot.node.link.connection import Link
from sandlot.node.link.status import GuestStatus, read_status, wait_until_empty
from sandlot.node.link.wire import Op
from sandlot.node.network.proxy.listener import ProxyListener
from sandlot.node.timers import Timers

if TYPE_CHECKING:
    from sandlot.node.guest.watch import Watcher

_FREEZE_AFTER = 1.0


class _KernelLost(SandboxEnded):
    """A client is told to try again, since the sandbox will be back."""

    code, http_status, retryable = Unavailable.code, Unavailable.http_status, True


class Use(enum.Enum):
    LOOK = enum.auto()  # does not keep the sandbox from being idle
    WORK = enum.auto()  # ends soon, so a pause gives it time
    WAIT = enum.auto()


class Guest:
    def __init__(
        self,
        keeper: KeeperClient,
        slot: str,
        token: str,
        plan: BootPlan,
        on_due: Callable[[], None],
    ) -> None:
        self.slot, self.plan = slot, plan
        self.link = Link(self._new_socket, token)
        self.proxy_listener: ProxyListener | None = None
        self.claim: Claim | None = None
        self.ending: Termination | None = None
        self.paused = False  # its link is closed, and requests are refused
        self.replaced = self.persistent = False
        self.saved_at: float | None = None
        self.save_error: str | None = None
        self.disk_is_saved = False  # by the last save of its memory
        self.checkpoint_ids: list[str] = []  # the last ones that have had its memory
        self.former_name: str | None = None  # if it is a copy
        self.stopped, self.gone = asyncio.Event(), asyncio.Event()  # its processes; all of it
        self.last_link: Link | None = None  # between the two
        self.streams_in = 0
        self.stdin_offsets: dict[str, int] = {}
        self.stdin_locks: dict[str, asyncio.Lock] = {}
        self.polled_watches: dict[int, Watcher] = {}
        self.keeper, self._on_due = keeper, on_due
        self._tasks = Tasks()
        self._may_be_frozen = False  # so the next request must ask for a thaw
        self._freezing = Tasks()
        self.is_idle = False
        self._idling = Tasks()
        self._requests: collections.Counter[Use] = collections.Counter()
        self._request_ended = asyncio.Event()
        self._timers = Timers()
        self._dead_watches: list[int | None] = []

    @property
    def name(self) -> str:
        return self.claim.ref.sandbox_id if self.claim else "that was starting"

    @property
    def run_state(self) -> RunState:
        """As a request would find it: refused, held back, or let through."""
        if self.paused:
            return RunState.PAUSED
        return RunState.SUSPENDED if self.link.held else RunState.RUNNING

    def report(self) -> SandboxReport:
        assert self.claim
        at = self.claim.expires_at
        expired = self.claim.pauses and at is not None and at <= time.time()
        due = EndReason.EXPIRED if expired else EndReason.IDLE if self.is_idle else None
        listener = self.proxy_listener
        return SandboxReport(
            self.claim.ref,
            at,
            self.ending,
            self.run_state,
            due,
            needs_policy=bool(self._is_alive and listener and not listener.is_open),
            autosave=self.claim.autosave,
            saved_at=self.saved_at,
            save_error=self.save_error,
        )

    async def _new_socket(self, kind: int = socket.SOCK_STREAM) -> socket.socket:
        endpoint: socket.socket = await self.ask_keeper("socket", kind=kind)
        return endpoint

    async def make_proxy_listener(self) -> None:
        """The server alone holds it, so that without a server all traffic is refused."""
        with contextlib.ExitStack() as undo:
            listener = undo.enter_context(await self._new_socket())
            datagrams = undo.enter_context(await self._new_socket(socket.SOCK_DGRAM))
            if not self.ending:
                self.proxy_listener = ProxyListener(listener, datagrams)
                undo.pop_all()

    async def cut_connections(self, why: str, *, and_shut: bool = False) -> None:
        if self.proxy_listener:
            await self.proxy_listener.cut(why, and_shut=and_shut)

    async def ask_keeper(self, op: str, **arguments: object) -> Any:
        try:
            return await self.keeper.call(op, slot=self.slot, **arguments)
        except SandboxEnded:
            await self.stopped.wait()
            raise self.ended_error() from None

    def tell_keeper(self, op: str, **arguments: object) -> None:
        self.keeper.tell(op, slot=self.slot, **arguments)

    async def restore(self, plan: BootPlan) -> bool:
        """For a standby kernel. A failure ends it, and a fresh boot will then report the cause."""
        restored = False
        try:
            with contextlib.suppress(SandlotError):
                restored = await self.ask_keeper("restore", plan=plan)
        finally:
            if not restored:
                self.end(EndReason.KILLED)
        self.plan = plan
        return restored

    async def assign(self, claim: Claim) -> None:
        self._note_claim(claim)
        self._may_be_frozen = False
        self.tell_keeper("claim", claim=claim)
        with self.use():
            await identity.assume(self.link, self.name, claim.token, self.former_name)

    async def adopt(self, claim: Claim, run_state: RunState) -> None:
        """Takes over from an earlier server, which may have frozen the sandbox."""
        self._note_claim(claim)
        self._may_be_frozen, self.persistent = True, claim.autosave
        if run_state == RunState.SUSPENDED:
            await self.link.hold()
        with self.use():
            self.unwatch(None)

    def _note_claim(self, claim: Claim) -> None:
        self.claim = claim
        self._timers.cancel("expiry")
        if claim.pauses and claim.expires_at is not None:  # otherwise the keeper ends it
            # The event loop's clock is coarser than the one that `report` reads.
            self._set_timer("expiry", claim.expires_at - time.time() + 0.005, self._on_due)

    async def set_expiry(self, at: float | None) -> None:
        await self.ask_keeper("set_expiry", at=at)
        assert self.claim
        self._note_claim(dataclasses.replace(self.claim, expires_at=at))

    async def start_autosave(self) -> None:
        assert self.claim
        self.claim, self.persistent = dataclasses.replace(self.claim, autosave=True), True
        if self.keeper.is_current:
            await self.ask_keeper("start_autosave")

    async def peek_status(self) -> GuestStatus:
        """Leaves a frozen sandbox frozen."""
        ask = self._may_be_frozen and self._is_alive and self.keeper.is_current
        if ask and (status := await self.ask_keeper("frozen_status")):
            return codec.load(GuestStatus, status)
        with self.use(Use.LOOK):
            return await read_status(self.link)

    def unwatch(self, watcher: int | None) -> None:
        self._dead_watches.append(watcher)
        self._tasks.start(self._drop_dead_watches())

    async def _drop_dead_watches(self) -> None:
        with contextlib.suppress(SandlotError), self.use(Use.LOOK):
            while self._dead_watches:
                await self.link.call(Op.UNWATCH, self._dead_watches.pop())

    async def hold_requests(self, grace: float) -> None:
        """Until `unsuspend`. Requests under way get `grace` seconds to finish."""
        with self.use(Use.LOOK):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(grace):
                    while self._requests[Use.WORK]:
                        self._request_ended.clear()
                        await self._request_ended.wait()
            await self.link.hold()

    async def suspend(self, *, by_init: bool = False) -> None:
        with self.use(Use.LOOK):
            await self.hold_requests(0)
            await self.ask_keeper("suspend", by_init=by_init)

    async def mark_paused(self) -> None:
        assert self.claim
        self.paused, self.is_idle = True, False
        self.claim = dataclasses.replace(self.claim, expires_at=None)
        self._timers.cancel_all()
        self._idling.cancel()
        self.link.close(lambda: paused_error(self.name))
        await self.ask_keeper("park")
        await self.cut_connections("the sandbox was paused", and_shut=True)

    async def unsuspend(self) -> None:
        await self.ask_keeper("proceed")
        if self.paused:
            self.link = Link(self._new_socket, self.link.token)
        kind = Use.WORK if self.paused else Use.LOOK
        self.paused = self._may_be_frozen = False
        self.link.release()
        with self.use(kind):
            self._tasks.start(self._drop_dead_watches())

    @contextlib.contextmanager
    def use(self, kind: Use = Use.WORK) -> Iterator[None]:
        """Wraps a request. Keeps the sandbox thawed and, except for a LOOK, from being idle."""
        if self.paused:
            raise paused_error(self.name)
        if self.ending:
            raise self.ended_error()
        self._requests[kind] += 1
        self._timers.cancel("freeze")
        if kind != Use.LOOK:
            self.is_idle = False
            self._idling.cancel()
        if self._may_be_frozen:
            self._may_be_frozen = False
            self._freezing.cancel()
            self.tell_keeper("set_frozen", frozen=False)
        try:
            yield
        finally:
            self._requests[kind] -= 1
            self._request_ended.set()
            if not self._requests.total():
                self._set_timer("freeze", _FREEZE_AFTER, self._allow_freeze)
            in_use = self._requests[Use.WORK] or self._requests[Use.WAIT]
            timeout = self.claim and self.claim.idle_timeout
            if timeout and kind != Use.LOOK and not in_use and self._is_alive:
                self._idling.start(self._await_idleness(timeout))

    async def _await_idleness(self, timeout: float) -> None:
        last = idleness.Activity(0, 0)

        async def measure() -> idleness.Activity:
            nonlocal last
            with contextlib.suppress(SandlotError):  # a silent sandbox must still become idle
                status = await self.peek_status()
                moved = self.proxy_listener and self.proxy_listener.transferred_bytes()
                last = idleness.Activity(status.cpu_seconds - status.init_cpu_seconds, moved or 0)
            return last

        assert self.claim
        await idleness.wait_until_idle(timeout, measure)
        while not self.claim.pauses and self.link.held:  # it is being saved
            await idleness.wait_until_idle(timeout, measure)
        if self.claim.pauses:
            self.is_idle = True
            self._on_due()
        else:
            self.end_keeping_disk(EndReason.IDLE)

    @property
    def _is_alive(self) -> bool:
        return not self.ending and not self.paused

    def freeze(self) -> None:
        """For a pooled sandbox, which has nothing to do until it is claimed."""
        self._may_be_frozen = True
        self._timers.cancel("freeze")
        self.tell_keeper("set_frozen", frozen=True)

    def _allow_freeze(self) -> None:
        if self.link.held:
            return
        self._may_be_frozen = True
        if self.keeper.is_current:
            self.tell_keeper("freeze_when_empty")
        else:
            self._freezing.start(self._freeze_for_old_keeper())

    async def _freeze_for_old_keeper(self) -> None:
        with contextlib.suppress(SandlotError):
            await wait_until_empty(self.link)
            self.tell_keeper("set_frozen", frozen=True)

    def _set_timer(self, name: str, delay: float, act: Callable[[], object]) -> None:
        if self._is_alive:
            self._timers.set(name, delay, act)

    def end(self, reason: EndReason) -> None:
        self.tell_keeper("end", reason=reason)

    def end_keeping_disk(self, reason: EndReason) -> None:
        self.tell_keeper("retire", reason=reason)

    def ended_error(self) -> SandboxEnded:
        if self.replaced:
            return SandboxEnded(f"sandbox {self.name} was rolled back meanwhile")
        if (
            self.saved_at
            and self.ending
            and self.ending.reason in UNEXPECTED_ENDS
            and self.persistent
        ):
            return _KernelLost(f"sandbox {self.name} lost its kernel, and is being recovered")
        return ended_error(self.name, self.ending.reason if self.ending else None)

    def _mark_stopped(self, ending: Termination | None) -> None:
        self.ending = self.ending or ending or Termination(EndReason.CRASHED, time.time())
        self._timers.cancel_all()
        self._idling.cancel()
        self.link.close(self.ended_error)
        if self.proxy_listener and not self.stopped.is_set():
            self.proxy_listener.close("the sandbox ended")
        self.stopped.set()

    def mark_retired(self, ending: Termination) -> None:
        self._mark_stopped(ending)
        self.last_link = Link(self._new_socket, self.link.token)

    def mark_gone(self, ending: Termination | None) -> None:
        """Without an ending, the keeper itself is gone."""
        self._mark_stopped(ending)
        if self.last_link:
            self.last_link.close(self.ended_error)
        self.gone.set()
