"""The routes that run further commands in a container."""

from __future__ import annotations

import contextlib
import secrets

from sandlot.doors.docker import streams
from sandlot.doors.docker.bodies import Body, Count, NewExec, variables
from sandlot.doors.docker.containers.lifecycle import not_running, start_failure
from sandlot.doors.docker.errors import message_of, refuse
from sandlot.doors.docker.records import Container, Exec, Status
from sandlot.doors.docker.routing import Request, Router
from sandlot.doors.docker.streams import Attachment, RunningCommand
from sandlot.doors.docker.wire import MULTIPLEXED, RAW, Hijacked, Reply, Response, json_reply
from sandlot.model.access.team import Scope
from sandlot.model.commands import command
from sandlot.model.commands.command import CommandSpec, Stream
from sandlot.model.errors import Conflict, InvalidRequest, SandlotError, no_user
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.tasks import wait_at_most

router = Router()

_NOT_STARTED, _KILLED = 126, 137
_START_SECONDS = 10


class Start(Body):
    Detach: bool = False
    Tty: bool = False
    ConsoleSize: tuple[Count, Count] = (0, 0)


def _spec(config: NewExec, start: Start) -> CommandSpec:
    size = start.ConsoleSize if all(start.ConsoleSize) else config.ConsoleSize
    return CommandSpec(
        config.Cmd,
        cwd=config.WorkingDir or None,
        env=variables(config.Env),
        user=config.User or None,
        stdin=config.AttachStdin and not config.Tty and not start.Detach,
        pty=streams.terminal(size) if config.Tty else None,
    )


@router.route("POST /containers/{}/exec", Scope.RUN)
async def create(request: Request) -> Reply:
    config, container = await request.body(NewExec), await request.container()
    if config.Privileged:
        raise refuse("--privileged (Privileged)", "a container gets no rights on the host")
    if container.status != Status.RUNNING or not container.sandbox_id:
        raise not_running(container)
    if config.WorkingDir[:1] not in ("", "/"):
        raise InvalidRequest(f"the working directory {config.WorkingDir!r} must be absolute")
    config.User = config.User or container.config.User
    config.WorkingDir = config.WorkingDir or container.config.WorkingDir
    _spec(config, Start())
    streams.detach_keys(config.DetachKeys)
    record = Exec(
        id=(id := secrets.token_hex(32)),
        name=id,
        project_id=container.project_id,
        container_id=container.id,
        sandbox_id=container.sandbox_id,
        config=config,
    )
    await request.records.save(request.caller, record, is_new=True, flush=False)
    return json_reply({"Id": record.id}, 201)


def _failure_line(config: NewExec, error: SandlotError) -> str:
    """In Docker's words, by which Inspect tells a failure to start from a program's own output."""
    if ":" not in config.User and error.message == no_user(config.User).message:
        return f"unable to find user {config.User}: no matching entries in passwd file"
    return f'OCI runtime exec failed: exec: "{config.Cmd[0]}": {message_of(error)}'


async def _launch(request: Request, record: Exec, start: Start) -> RunningCommand:
    caller, control, spec = request.caller, request.control, _spec(record.config, start)
    # The sandbox's log has the command. This record need not keep it, however long it is.
    record.config.Cmd, record.config.Env = [word[:1000] for word in record.config.Cmd[:100]], []
    try:
        started = await control.commands.start(caller, record.sandbox_id, spec)
        record.command_id = started.id
        return RunningCommand(control, caller, record.sandbox_id, started.id)
    except SandlotError as error:
        code, failure = start_failure(error)
        record.failure_code = code if code == _NOT_STARTED + 1 else _NOT_STARTED
        raise failure from None
    finally:
        await request.records.save(caller, record, flush=False)


@router.route("POST /exec/{}/start", Scope.RUN)
async def start(request: Request) -> Response:
    body, caller = await request.body(Start), request.caller
    if held := await request.control.door_records.try_lock(f"exec/{request.name}"):
        request.held.enter_context(held)
    record = await request.records.find(caller, Exec, request.name)
    if not held or record.command_id or record.failure_code:
        raise Conflict(f"exec command {record.id} has already run")
    if (
        container := await request.records.find(caller, Container, record.container_id)
    ).run is None:
        raise not_running(container)
    if body.Detach:
        await _launch(request, record, body)
        return Reply(200)
    config = record.config
    how = Attachment(
        streams.chosen(config.AttachStdout, config.AttachStderr),
        raw=body.Tty,
        stdin=config.AttachStdin,
        closes_stdin=not config.Tty,
        detach_keys=streams.detach_keys(config.DetachKeys) if config.Tty else None,
    )

    async def converse(client: Duplex) -> None:
        try:
            running = await _launch(request, record, body)
        except SandlotError as error:
            line = f"{_failure_line(config, error)}\r\n".encode()
            await client.write(streams.framed(Stream.STDOUT, line, raw=how.raw))
        else:
            await running.attach(client, how)

    return Hijacked(converse, RAW if body.Tty else MULTIPLEXED)


@router.route("POST /exec/{}/resize", Scope.RUN)
async def resize(request: Request) -> Reply:
    """Clients send this as soon as they are attached, which is before the command starts."""
    starting = request.records.next_change(request.name)
    if not (record := await request.records.find(request.caller, Exec, request.name)).command_id:
        await wait_at_most(0 if record.failure_code else _START_SECONDS, starting)
        record = await request.records.reload(request.caller, record)
    if not record.command_id:
        raise Conflict(f"exec command {record.id} has not started")
    size = streams.terminal((request.number("h") or 0, request.number("w") or 0))
    with contextlib.suppress(Conflict):  # it has ended already
        await request.control.command_input.resize(
            request.caller, record.sandbox_id, record.command_id, size
        )
    return Reply(200)


@router.route("GET /exec/{}/json", Scope.RUN)
async def inspect(request: Request) -> Reply:
    record = await request.records.find(request.caller, Exec, request.name)
    config, code, is_running = record.config, record.failure_code, False
    if record.command_id:
        info = await request.control.commands.get(
            request.caller, record.sandbox_id, record.command_id
        )
        is_running = info.status == command.Status.RUNNING
        code = _KILLED if info.exit_code is None and not is_running else info.exit_code
    return json_reply(
        {
            "ID": record.id,
            "ContainerID": record.container_id,
            "Running": is_running,
            "ExitCode": code,
            "Pid": 0,  # clients would signal it on the host
            "ProcessConfig": {
                "entrypoint": config.Cmd[0],
                "arguments": config.Cmd[1:],
                "tty": config.Tty,
                "user": config.User,
                "privileged": False,
            },
            "OpenStdin": config.AttachStdin,
            "OpenStdout": config.AttachStdout,
            "OpenStderr": config.AttachStderr,
            "CanRemove": False,
            "DetachKeys": "",
        }
    )
