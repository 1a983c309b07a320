"""The routes that create, start, stop and remove containers."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator

from sandlot.doors.docker import networks
from sandlot.doors.docker.api import creating
from sandlot.doors.docker.bodies import Body, NewContainer, Restarts
from sandlot.doors.docker.containers import host_config, ports
from sandlot.doors.docker.errors import message_of, refuse
from sandlot.doors.docker.records import Container, Published, Status
from sandlot.doors.docker.routing import Request, Router
from sandlot.doors.docker.wire import Reply, Streamed, json_line, json_reply
from sandlot.model.access.team import Scope
from sandlot.model.docker_relay import Publish
from sandlot.model.errors import Conflict, InvalidRequest, NotFound, SandlotError

router = Router()

_UNCHANGED = Reply(304)


@router.route("POST /containers/create", Scope.MANAGE, Scope.RUN)
async def create(request: Request) -> Reply:
    container, warnings = await creating.describe(request, await request.body(NewContainer))
    for mount in container.mounts:
        if mount.type == "volume":
            await request.engine.volumes.ensure(request.caller, mount.source, {})
    events, flush = [container.event("create")], not container.host.AutoRemove
    await request.records.save(request.caller, container, events, is_new=True, flush=flush)
    return json_reply({"Id": container.id, "Warnings": warnings}, 201)


async def _start(request: Request, container: Container, *more: str) -> bool:
    caller, relay = request.caller, request.relay
    for name, place in container.networks.items():
        if not networks.is_predefined(name):
            await networks.find(request.records, caller, place.network_id)  # it may be gone
    has_started = await request.lifecycle.start(caller, container, *more, publish_here=not relay)
    if has_started and relay and (wanted := ports.wanted(container.config, container.host, [])):
        sandbox_id = (await request.records.reload(caller, container)).sandbox_id or ""
        reply = await relay(
            Publish(container.id, sandbox_id, [[p.port, p.host_port] for p in wanted])
        )
        with contextlib.suppress(NotFound):  # it has exited, and was removed
            async with request.lifecycle.locked(caller, container) as current:
                current.ports = [
                    Published(port=each.port, address=ports.LOOPBACK, host_port=number)
                    for each, number in zip(wanted, reply.ports, strict=False)
                ]
                await request.records.save(caller, current)
            if reply.error and current.is_active:
                await request.lifecycle.stop(caller, current, "KILL", None)
                raise SandlotError(reply.error)
    return has_started


@router.route("POST /containers/{}/start", Scope.MANAGE, Scope.RUN)
async def start(request: Request) -> Reply:
    return Reply() if await _start(request, await request.container()) else _UNCHANGED


@router.route("POST /containers/{}/stop", Scope.MANAGE)
async def stop(request: Request) -> Reply:
    # The lock waits for a start that is under way.
    async with request.lifecycle.locked(request.caller, await request.container()) as container:
        if not container.is_active:
            return _UNCHANGED
    signal, seconds = request.text("signal"), request.number("t")
    await request.lifecycle.stop(request.caller, container, signal, seconds)
    return Reply()


@router.route("POST /containers/{}/restart", Scope.MANAGE, Scope.RUN)
async def restart(request: Request) -> Reply:
    container, signal, seconds = (
        await request.container(),
        request.text("signal"),
        request.number("t"),
    )
    await request.lifecycle.stop(request.caller, container, signal, seconds, "restart")
    await _start(request, container, "restart")
    return Reply()


@router.route("POST /containers/{}/kill", Scope.MANAGE)
async def kill(request: Request) -> Reply:
    await request.lifecycle.kill(request.caller, await request.container(), request.text("signal"))
    return Reply()


@router.route("POST /containers/{}/pause", Scope.MANAGE)
async def pause(request: Request) -> Reply:
    await request.lifecycle.set_paused(request.caller, await request.container(), True)
    return Reply()


@router.route("POST /containers/{}/unpause", Scope.MANAGE)
async def unpause(request: Request) -> Reply:
    await request.lifecycle.set_paused(request.caller, await request.container(), False)
    return Reply()


@router.route("POST /containers/{}/wait")
async def wait(request: Request) -> Streamed:
    """Clients take the reply's head as the sign that they may start the container."""
    caller, container, lifecycle = request.caller, await request.container(), request.lifecycle
    condition = request.text("condition") or "not-running"
    if condition not in ("not-running", "next-exit", "removed"):
        raise InvalidRequest(f"invalid condition: {condition!r}")

    async def outcome() -> AsyncGenerator[bytes]:
        code = container.exit_code
        if condition == "removed":
            code = (await lifecycle.until(caller, container, lambda _: False)).exit_code
        elif condition == "next-exit" or container.run:
            number = container.run.number if container.run else container.next_run
            ended = await lifecycle.until_ended(caller, container, number)
            code = next((r.exit_code for r in ended.runs if r.number == number), ended.exit_code)
        yield json_line({"StatusCode": code})

    return Streamed(
        outcome(),
        on_error=lambda e: json_line({"StatusCode": -1, "Error": {"Message": message_of(e)}}),
    )


@router.route("POST /containers/{}/rename", Scope.MANAGE)
async def rename(request: Request) -> Reply:
    caller, name = request.caller, creating.checked_name(request.text("name"))
    async with request.lifecycle.locked(caller, await request.container()) as container:
        old, container.name = container.name, name
        await request.records.save(
            caller, container, [container.event("rename", oldName=f"/{old}")]
        )
        await request.engine.sandboxes.rename(caller, container)
    return Reply()


class Update(Body):
    RestartPolicy: Restarts = Restarts()


@router.route("POST /containers/{}/update", Scope.MANAGE)
async def update(request: Request) -> Reply:
    body = await request.body(Update)
    if others := body.unknown():
        raise refuse(f"an update of {min(others)}", "only the restart policy can change")
    async with request.lifecycle.locked(request.caller, await request.container()) as container:
        if body.RestartPolicy.Name:
            container.host.RestartPolicy = body.RestartPolicy
        host_config.check_restarts(container.host)
        await request.records.save(request.caller, container, [container.event("update")])
    return json_reply({"Warnings": []})


@router.route("DELETE /containers/{}", Scope.MANAGE)
async def remove(request: Request) -> Reply:
    if request.flag("link"):
        raise refuse("--link", "it has no links")
    container = await request.container()
    await request.lifecycle.remove(request.caller, container, force=request.flag("force"))
    return Reply()


@router.route("POST /containers/prune", Scope.MANAGE)
async def prune(request: Request) -> Reply:
    filters, removed, freed = request.filters("label", "label!", "until"), [], 0
    for container in await request.records.all(request.caller, Container):
        is_chosen = filters.labelled(container.config.Labels)
        is_stopped = container.status in (Status.CREATED, Status.EXITED)
        if is_stopped and is_chosen and filters.old_enough(container.created_at):
            with contextlib.suppress(Conflict, NotFound):  # it was started or removed meanwhile
                size = await request.engine.sandboxes.stored_bytes(request.caller, container)
                await request.lifecycle.remove(request.caller, container, force=False)
                removed.append(container.id)
                freed += size
    return json_reply({"ContainersDeleted": removed or None, "SpaceReclaimed": freed})
