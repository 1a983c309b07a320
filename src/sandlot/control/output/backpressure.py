"""Trims the middle of a long log, and makes the command wait while a reader still needs that part.

A reader's position is part of the name of a lock. So every server sees it, and it disappears when
its server dies.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from functools import partial

from sandlot.control.context import Context
from sandlot.model.ids import new_id
from sandlot.model.protocols.node import RunState, SandboxRef
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.model.tasks import wait_at_most
from sandlot.store import commands
from sandlot.store.commands import CommandRecord
from sandlot.store.sql.peers import Peers

# Sent bytes may still be in sockets and proxies, and are requested again after a disconnect.
_IN_FLIGHT_BYTES = 16 * MIB
_STEP_BYTES = 4 * MIB
_WINDOW_BYTES = 32 * MIB  # above the sum of those two, or reader and command would both wait
_LAST_BYTES = 8 * MIB  # more than init and the pipes hold of a command that has died
_CHECK_SECONDS = 0.5
# Time for a reader to connect after a start or a disconnect, and after a server's restart.
CONNECT_SECONDS, RECONNECT_SECONDS = 5.0, 10.0

_MOVED, _SIGNALLED = "reader moved", "command signalled"


def _prefix(command: CommandRecord) -> str:
    return f"reading/{command.sandbox_id}/{command.generation}/{command.id}/"


def announce_signal(peers: Peers, command: CommandRecord) -> None:
    """The command may have died, and a slow reader must not delay noticing that."""
    peers.announce(_SIGNALLED, _prefix(command))


class Reader:
    def __init__(self, peers: Peers, command: CommandRecord, offset: int) -> None:
        self._peers, self._prefix = peers, _prefix(command)
        self._position, self._held = self._position_of(offset), contextlib.ExitStack()
        self._hold()

    @staticmethod
    def _position_of(offset: int) -> int:
        return max(0, offset - _IN_FLIGHT_BYTES) // _STEP_BYTES * _STEP_BYTES

    def _hold(self) -> None:
        with self._held:  # the old lock is released only once the new one is held
            self._held = self._peers.holding(f"{self._prefix}{self._position}/{new_id('')}")

    def move(self, offset: int) -> None:
        if (position := self._position_of(offset)) != self._position:
            self._position = position
            self._hold()
            self._peers.announce(_MOVED, self._prefix)

    def close(self) -> None:
        self._held.close()

    def close_soon(self) -> None:
        """Leaves time for a client that was disconnected to come back for the rest."""
        asyncio.get_running_loop().call_later(CONNECT_SECONDS, self.close)


class Trimmer:
    """Trims one command's log, after giving a first reader or the earlier readers time to connect."""

    def __init__(
        self,
        context: Context,
        ref: SandboxRef,
        command: CommandRecord,
        *,
        first_reader_wait: float = 0,
        reconnect_wait: float = 0,
    ) -> None:
        self._context, self._peers, self._ref, self._command = context, context.peers, ref, command
        self._first_reader_deadline, self._reconnect_deadline = (
            time.monotonic() + first_reader_wait,
            time.monotonic() + reconnect_wait,
        )
        self._signalled = self._peers.next_announcement(_SIGNALLED, _prefix(command))
        self._next_check = command.output_limit
        self._window = max(command.tail_bytes, _WINDOW_BYTES)
        self._lenient_until = 0

    async def _needed_from(self) -> float:
        if time.monotonic() < self._reconnect_deadline:
            return 0
        prefix = _prefix(self._command)
        names = await self._peers.locked(prefix)
        positions = [int(name.removeprefix(prefix).partition("/")[0]) for name in names]
        return min(
            positions, default=0 if time.monotonic() < self._first_reader_deadline else math.inf
        )

    async def _trim(self, end: int, needed_from: float) -> None:
        command = self._command
        if (stop := int(min(end - command.tail_bytes, needed_from))) > command.head_bytes:
            drop = partial(commands.drop_segments, record=command, stop=stop)
            for key in await self._context.db.write(drop, [command.sandbox_id]):
                await self._context.blobs.delete(key)

    async def _may_have_ended(self, end: int, ahead: float) -> bool:
        """If so, only reading on can tell. A hostile sandbox gains a bounded amount of log by that."""
        deadline = self._command.deadline
        overdue = deadline and deadline <= time.time() and not self._lenient_until
        if self._signalled.is_set() or overdue:
            self._signalled = self._peers.next_announcement(_SIGNALLED, _prefix(self._command))
            self._lenient_until = end + _LAST_BYTES
        if end < self._lenient_until and ahead < 2 * self._window:
            return True
        report = await self._context.node.lifecycle.report(self._ref)
        return not report or bool(report.ending) or report.run_state == RunState.PAUSED

    async def make_room(self, end: int) -> None:
        """Waits until more may be stored, given that `end` bytes have been."""
        while end > self._next_check:
            moved = self._peers.next_announcement(_MOVED, _prefix(self._command))
            needed_from = await self._needed_from()
            ahead = end - max(needed_from, self._command.head_bytes)
            if ahead <= self._window or await self._may_have_ended(end, ahead):
                await self._trim(end, needed_from)
                self._next_check = end + MIB
            else:
                await wait_at_most(_CHECK_SECONDS, moved)

    async def finish(self, end: int) -> None:
        """Trims the log to its limit, once its readers have caught up."""
        while await self._needed_from() < end - self._command.tail_bytes:
            await asyncio.sleep(_CHECK_SECONDS)
        await self._trim(end, math.inf)
