"""Starts, follows and signals a sandbox's commands through its init."""

from __future__ import annotations

import asyncio
import errno
import itertools
import os
import time
from collections.abc import AsyncGenerator

from sandlot.model.commands.command import Pty, split_records
from sandlot.model.errors import (
    Conflict,
    InvalidRequest,
    NotExecutable,
    NotFound,
    ProgramNotFound,
    SandlotError,
    TooLarge,
    file_error,
    no_user,
)
from sandlot.model.protocols.node import CommandExit, LaunchSpec, Limit, OutputBatch
from sandlot.node.guest.guest import Guest, Use
from sandlot.node.link import wire
from sandlot.node.link.connection import REPLY_TIMEOUT
from sandlot.node.link.wire import BadReply, Cause, Op, Reply

_LIMITS: dict[int, Limit] = {Cause.CPU_TIME: Limit.CPU_TIME, Cause.WALL_TIME: Limit.WALL_TIME}
_MAX_RECORDS = 8
_KILL_REASONS = {1: Limit.MEMORY, 2: Limit.VOLUME}


def _spawn_error(reply: Reply, launch: LaunchSpec) -> SandlotError:
    program, cause = launch.argv[0], os.strerror(reply.error)
    if reply.step == "user":
        return no_user(launch.user)
    if reply.step == "cwd":
        return file_error(reply.error, launch.cwd)
    if reply.step != "program":
        return Conflict(f"the sandbox could not start a process: {cause}")
    if reply.error == errno.E2BIG:
        return TooLarge("the command's arguments and environment are too long")
    if reply.error in (errno.ENOENT, errno.ENOTDIR):
        hint = "a list is executed directly; pass a string for a shell" if " " in program else None
        return ProgramNotFound(f"the program {program!r}, or its interpreter, was not found", hint)
    return NotExecutable(f"the program {program!r} cannot be run: {cause}")


async def spawn(guest: Guest, launch: LaunchSpec, input: bytes | None = None) -> int:
    env = [f"{name}={value}" for name, value in launch.env.items()]
    rows, cols = (launch.pty.rows, launch.pty.cols) if launch.pty else (0, 0)
    cpu_ns = max(1, round(launch.cpu_time * 1e9)) if launch.cpu_time else 0
    start = wire.request(
        Op.SPAWN,
        *(launch.command_id, launch.user, launch.cwd, launch.argv, env),
        *(launch.stdin, rows, cols, cpu_ns, launch.output_limit),
    )
    feed = [wire.request(Op.WRITE_STDIN, launch.command_id, 0, True, input)] if input else []
    reply, *_ = await guest.link.exchange([start, *feed])
    if reply.error:
        raise _spawn_error(reply, launch)
    if launch.cpu_time and guest.keeper.is_current:
        guest.tell_keeper("follow_cpu_limits")
    if launch.timeout is not None:
        guest.tell_keeper(
            "set_deadline", command_id=launch.command_id, at=time.time() + launch.timeout
        )
    return reply.number((1 << 31) - 1)


def _read_batch(reply: Reply, start: int, limit: int) -> OutputBatch:
    records = reply.data()
    truncated, finished = bool(reply.number()), reply.number()
    status, cause, kill_reason = reply.number(0xFFFF), reply.number(), reply.number()
    try:
        chunks = list(itertools.islice(split_records(records, start), _MAX_RECORDS + 1))
    except ValueError as error:
        raise BadReply(str(error)) from None
    end = chunks[-1].seq if chunks else start
    if len(chunks) > _MAX_RECORDS or end > max(limit, start) or not (chunks or finished):
        raise BadReply("output that breaks the protocol")
    if not finished:
        return OutputBatch(start, end, records, truncated, None)
    signal = status & 0x7F or None
    code = 128 + signal if signal else status >> 8
    limit_met = _LIMITS.get(cause) or _KILL_REASONS.get(kill_reason)
    # An init from an earlier release's snapshot sends no fields about late output.
    left = (False, False) if reply.exhausted else (bool(reply.number()), bool(reply.number()))
    return OutputBatch(start, end, records, truncated, CommandExit(code, signal, limit_met, *left))


async def follow(
    guest: Guest, command_id: str, start: int, limit: int, late: bool = False
) -> AsyncGenerator[OutputBatch]:
    with guest.use(Use.LOOK if late else Use.WAIT):
        if late:
            guest.tell_keeper("set_deadline", command_id=command_id, at=None)
        while True:
            reply = await guest.link.call(Op.READ_OUTPUT, command_id, start, late, timeout=None)
            if reply.error == errno.ESRCH:
                raise NotFound(f"the sandbox knows no command {command_id}")
            if reply.error:
                raise BadReply(f"{os.strerror(reply.error)}, when asked for output")
            batch = _read_batch(reply, start, limit)
            yield batch
            if batch.exit:
                return
            start = batch.end


async def release(guest: Guest, command_id: str) -> None:
    guest.stdin_offsets.pop(command_id, None)
    guest.stdin_locks.pop(command_id, None)
    guest.tell_keeper("set_deadline", command_id=command_id, at=None)
    await guest.link.call(Op.RELEASE, command_id)


async def write_stdin(
    guest: Guest, command_id: str, data: bytes, offset: int | None, close: bool
) -> None:
    async def write(at: int, piece: bytes, then_close: bool) -> int:
        # Until this succeeds, only init knows how much was taken.
        guest.stdin_offsets.pop(command_id, None)
        # Closing is a request of its own: one without a timeout may be repeated, and a terminal
        # would then get end-of-file twice.
        timeout = REPLY_TIMEOUT if then_close else None
        reply = await guest.link.call(
            Op.WRITE_STDIN, command_id, at, then_close, piece, timeout=timeout
        )
        if reply.error == errno.ERANGE:
            raise InvalidRequest(f"offset {at} is past the end of what the command has been given")
        if reply.error:
            raise Conflict(f"command {command_id} takes no more input")
        taken = guest.stdin_offsets[command_id] = reply.number(1 << 62)
        return taken

    async with guest.stdin_locks.setdefault(command_id, asyncio.Lock()):
        if offset is None:
            offset = guest.stdin_offsets.get(command_id)
        if offset is None:
            offset = await write(0, b"", False)
        for at in range(0, len(data), wire.CHUNK_BYTES):
            await write(offset + at, data[at : at + wire.CHUNK_BYTES], False)
        if close or not data:
            await write(offset + len(data), b"", close)


async def resize(guest: Guest, command_id: str, size: Pty) -> None:
    if (await guest.link.call(Op.RESIZE, command_id, size.rows, size.cols)).error:
        raise Conflict(f"command {command_id} has no open terminal")


async def signal(guest: Guest, command_id: str, number: int, descendants: bool = True) -> None:
    request = wire.request(Op.SIGNAL, command_id, number, Cause.NONE, not descendants)
    await guest.link.exchange([request], repeat=False)
