"""The routes that reach a container's main process: its log, its streams and its terminal."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sandlot.doors.docker import streams, views
from sandlot.doors.docker.containers import logs
from sandlot.doors.docker.containers.lifecycle import not_running
from sandlot.doors.docker.filters import timestamp
from sandlot.doors.docker.records import Status
from sandlot.doors.docker.routing import Request, Router
from sandlot.doors.docker.streams import Attachment, RunningCommand
from sandlot.doors.docker.wire import MULTIPLEXED, RAW, Hijacked, Reply, Streamed
from sandlot.doors.http.streams import encoded
from sandlot.model.access.team import Scope
from sandlot.model.errors import InvalidRequest
from sandlot.model.protocols.duplex import Duplex

router = Router()


@router.route("GET /containers/{}/logs")
async def read_logs(request: Request) -> Streamed:
    container, tail = await request.container(), request.text("tail")
    wanted = logs.Selection(
        streams.chosen(request.flag("stdout"), request.flag("stderr")),
        request.flag("follow"),
        int(tail) if tail.isascii() and tail.isdigit() and len(tail) < 10 else None,
        timestamp(request.text("since") or "0"),
        timestamp(request.text("until") or "0") or math.inf,
    )
    if not wanted.streams:
        raise InvalidRequest("Bad parameters: you must choose at least one stream")
    raw, is_stamped = container.config.Tty, request.flag("timestamps")

    def encode(lines: Sequence[logs.Line]) -> bytes:
        return b"".join(
            streams.framed(
                stream, f"{views.moment(at)} ".encode() + data if is_stamped else data, raw=raw
            )
            for at, stream, data in lines
        )

    lines = logs.read(request.control, request.caller, container, wanted)
    return Streamed(encoded(lines, encode), RAW if raw else MULTIPLEXED)


@router.route("POST /containers/{}/attach", Scope.RUN)
async def attach(request: Request) -> Hijacked:
    """A client that attaches to a stopped container gets its next run from the first byte."""
    caller, control, container = request.caller, request.control, await request.container()
    if container.status == Status.PAUSED:
        raise not_running(container)
    config, run, with_logs = container.config, container.run, request.flag("logs")
    how = Attachment(
        streams.chosen(request.flag("stdout"), request.flag("stderr")),
        raw=config.Tty,
        stdin=request.flag("stdin") and config.OpenStdin,
        closes_stdin=config.StdinOnce and not config.Tty,
        detach_keys=streams.detach_keys(request.text("detachKeys")) if config.Tty else None,
    )
    number, after = run.number if run else container.next_run, 0
    if run and container.sandbox_id and not with_logs:
        info = await control.commands.get(caller, container.sandbox_id, run.command_id)
        after = info.output_bytes

    async def converse(client: Duplex) -> None:
        streaming = request.flag("stream")
        if with_logs and container.sandbox_id:
            for earlier in container.runs:
                if not (streaming and earlier == run):
                    command = RunningCommand(
                        control, caller, container.sandbox_id, earlier.command_id
                    )
                    await command.send_output(client, how, follow=False)
        if streaming:
            started = await request.lifecycle.until(
                caller, container, lambda c: c.next_run > number
            )
            for each in started.runs:
                if each.number == number and started.sandbox_id:
                    command = RunningCommand(control, caller, started.sandbox_id, each.command_id)
                    await command.attach(client, how, after)

    return Hijacked(converse, RAW if config.Tty else MULTIPLEXED)


@router.route("POST /containers/{}/resize", Scope.RUN)
async def resize(request: Request) -> Reply:
    container = await request.container()
    if not (container.run and container.sandbox_id):
        raise not_running(container)
    size = streams.terminal((request.number("h") or 0, request.number("w") or 0))
    await request.control.command_input.resize(
        request.caller, container.sandbox_id, container.run.command_id, size
    )
    return Reply(200)
