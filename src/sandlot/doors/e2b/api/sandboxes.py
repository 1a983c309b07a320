"""E2B's routes that create, list, connect to, pause and kill sandboxes."""

import contextlib
import dataclasses
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import unquote, unquote_plus

from fastapi import Query, Request, Response
from pydantic import Field

from sandlot.control.sandboxes.sandboxes import SandboxView
from sandlot.doors.e2b import names
from sandlot.doors.e2b.api import network, views
from sandlot.doors.e2b.dependencies import Body, Caller, E2BSettings, NextToken, paged
from sandlot.doors.e2b.errors import refuse
from sandlot.doors.http import routing
from sandlot.doors.http.dependencies import Control, IdempotencyKey, PageSize
from sandlot.model.access.team import Scope
from sandlot.model.errors import Conflict, InvalidRequest, NotFound, SandboxEnded, SandlotError
from sandlot.model.sandboxes.options import Options
from sandlot.model.sandboxes.sandbox import SandboxQuery, SandboxSpec, State, ended_error

router = routing.router("", "e2b", changes=Scope.MANAGE)

Seconds = Annotated[int, Field(ge=0)]
_MIN_TTL = 0.001  # replaces a timeout of 0


class Sized(Body):
    cpu_count: int | None = None
    memory_mb: int | None = Field(default=None, alias="memoryMB")

    def sizes(self) -> dict[str, Any]:
        given = {"cpus": self.cpu_count, "memory_mib": self.memory_mb}
        return {name: value for name, value in given.items() if value is not None}


class AutoResume(Body):
    enabled: bool


class VolumeMount(Body):
    name: str
    path: str


class NewSandbox(Sized):
    template_id: str = Field(alias="templateID")
    timeout: Seconds = 300
    auto_pause: bool = False
    auto_pause_memory: bool = True
    auto_resume: AutoResume | None = None
    paused_retention_seconds: int | None = None
    secure: bool | None = None  # ignored: every sandbox is secure
    allow_internet_access: bool | None = Field(None, alias="allow_internet_access")
    network_config: network.NetworkConfig | None = Field(None, alias="network")
    metadata: dict[str, str] | None = None
    env_vars: dict[str, str] | None = None
    mcp: Any = None  # the client itself starts the gateway, as a command
    iam: dict[str, Any] | None = None
    volume_mounts: list[VolumeMount] | None = None


class Connect(Sized):
    timeout: Seconds = 300
    memory: bool = True


class Pause(Body):
    memory: bool = True
    require_healthy_guest: bool = False  # ignored: only a healthy sandbox can be saved


class Timeout(Body):
    timeout: Seconds


class Retention(Body):
    paused_retention_seconds: int | None


async def alive(control: Control, caller: Caller, sandbox_id: str) -> SandboxView:
    view = await control.sandboxes.view(caller, sandbox_id)
    if view.info.state in (State.ENDING, State.ENDED):
        raise ended_error(sandbox_id, view.info.end_reason)
    return view


async def _base_spec(
    body: NewSandbox, caller: Caller, control: Control, settings: E2BSettings
) -> SandboxSpec:
    """Looks for a template, then a snapshot: at E2B both are named by `templateID`."""
    spec = SandboxSpec(await names.reference(control, caller, settings, body.template_id))
    try:
        async with control.templates.use(caller, spec) as template:
            resources = template.resources
    except NotFound as error:
        with contextlib.suppress(NotFound):
            name = body.template_id.removesuffix(":default")
            snapshot = await control.snapshots.get(caller, name)
            resources = dataclasses.replace(snapshot.resources, **body.sizes())
            return SandboxSpec(snapshot=snapshot.id, resources=resources)
        raise error from None
    return dataclasses.replace(spec, resources=dataclasses.replace(resources, **body.sizes()))


@router.post("/sandboxes", status_code=201)
@router.post("/v2/sandboxes", status_code=201)
async def create(
    body: NewSandbox,
    request: Request,
    caller: Caller,
    control: Control,
    settings: E2BSettings,
    idempotency_key: IdempotencyKey = None,
) -> Any:
    if body.iam and any(body.iam.values()):
        raise refuse("iam", "it has no workload identities")
    auto_resume = bool(body.auto_resume and body.auto_resume.enabled)
    if auto_resume and body.auto_pause and not body.auto_pause_memory:
        raise InvalidRequest("autoResume cannot go with a pause that keeps no memory")
    control.pausing.check_retention(body.paused_retention_seconds)
    config = body.network_config or network.NetworkConfig()
    options = Options(
        body.auto_pause_memory,
        body.paused_retention_seconds,
        network.ingress(config, request, settings),
        quiet_refusals=True,
        rules=await control.policies.seal_rules(caller, network.header_rules(config)),
    )
    spec = dataclasses.replace(
        await _base_spec(body, caller, control, settings),
        ttl=body.timeout or _MIN_TTL,
        on_expiry="pause" if body.auto_pause else "kill",
        auto_resume=auto_resume,
        env=body.env_vars or {},
        metadata=body.metadata or {},
        network=network.policy(config, body.allow_internet_access, settings),
        volumes={mount.path: mount.name.lower() for mount in body.volume_mounts or ()},
    )
    info = await control.creating.create(caller, spec, idempotency_key, options)
    return views.access_to(info, options.ingress, request, caller, control, settings)


def _parse_metadata(text: str) -> dict[str, str]:
    """The clients URL-encode each key and value twice."""
    pairs = (pair.partition("=") for pair in text.split("&") if pair)
    return {unquote(unquote_plus(key)): unquote(unquote_plus(value)) for key, _, value in pairs}


@router.get("/v2/sandboxes")
async def page(
    response: Response,
    caller: Caller,
    control: Control,
    settings: E2BSettings,
    metadata: str = "",
    state: Annotated[list[str] | None, Query()] = None,
    template: str | None = None,
    started_after: Annotated[datetime | None, Query(alias="startedAfter")] = None,
    order: Literal["asc", "desc"] = "desc",
    next_token: NextToken = None,
    limit: PageSize = 100,
) -> Any:
    wanted = [name for name in ",".join(state or ()).split(",") if name] or list(views.STATES)
    if unknown := set(wanted) - views.STATES.keys():
        raise InvalidRequest(f"state is running or paused, not {min(unknown)!r}")
    query = SandboxQuery(
        [ours for name in wanted for ours in views.STATES[name]],
        _parse_metadata(metadata),
        template and names.split(settings.alias(template) or template)[0],
        started_after,
        newest_first=order == "desc",
    )
    return paged(
        (await control.sandboxes.page(caller, query, next_token, limit)).map(views.listed), response
    )


@router.get("/sandboxes")
async def running(caller: Caller, control: Control, metadata: str = "") -> Any:
    query = SandboxQuery(views.STATES["running"], _parse_metadata(metadata))
    return (await control.sandboxes.page(caller, query, None, 1000)).map(views.listed).items


@router.get("/sandboxes/{sandbox_id}")
async def get(
    sandbox_id: str, request: Request, caller: Caller, control: Control, settings: E2BSettings
) -> Any:
    view = await alive(control, caller, sandbox_id)
    access = views.access_to(view.info, view.options.ingress, request, caller, control, settings)
    return {**access, **views.detail(view)}


@router.delete("/sandboxes/{sandbox_id}", status_code=204)
async def kill(sandbox_id: str, caller: Caller, control: Control) -> None:
    await alive(control, caller, sandbox_id)
    await control.killing.kill(caller, sandbox_id)


@router.post("/sandboxes/{sandbox_id}/connect")
@router.post("/v2/sandboxes/{sandbox_id}/connect")
async def connect(
    sandbox_id: str,
    request: Request,
    response: Response,
    caller: Caller,
    control: Control,
    settings: E2BSettings,
    body: Connect = Connect(),
) -> Any:
    info = (view := await alive(control, caller, sandbox_id)).info
    if dataclasses.replace(info.resources, **body.sizes()) != info.resources:
        raise refuse("cpuCount or memoryMB", "a sandbox keeps the sizes that it was made with")
    if info.state in views.STATES["paused"]:
        if not body.memory:
            await control.pausing.pause(caller, sandbox_id, memory=False)
        await control.ttl.set(caller, sandbox_id, body.timeout)
        await control.resuming.resume(caller, sandbox_id)
        response.status_code = 201
    else:
        await control.ttl.extend(caller, sandbox_id, body.timeout or _MIN_TTL)
    return views.access_to(info, view.options.ingress, request, caller, control, settings)


@router.post("/sandboxes/{sandbox_id}/pause", status_code=204)
async def pause(sandbox_id: str, caller: Caller, control: Control, body: Pause = Pause()) -> None:
    if (await alive(control, caller, sandbox_id)).info.state == State.PAUSED:
        raise Conflict(f"sandbox {sandbox_id} is paused already")
    try:
        await control.pausing.pause(caller, sandbox_id, memory=body.memory)
    except SandboxEnded:
        raise
    except Conflict as error:  # the clients would read a 409 as "paused already"
        raise SandlotError(error.message, error.hint) from None


@router.post("/sandboxes/{sandbox_id}/timeout", status_code=204)
async def set_timeout(sandbox_id: str, body: Timeout, caller: Caller, control: Control) -> None:
    await control.ttl.set(caller, sandbox_id, body.timeout)


@router.put("/sandboxes/{sandbox_id}/paused-retention", status_code=204)
async def set_retention(sandbox_id: str, body: Retention, caller: Caller, control: Control) -> None:
    await control.pausing.set_retention(caller, sandbox_id, body.paused_retention_seconds)


@router.put("/sandboxes/{sandbox_id}/network", status_code=204)
async def set_network(
    sandbox_id: str,
    body: network.EgressUpdate,
    caller: Caller,
    control: Control,
    settings: E2BSettings,
) -> None:
    policy = network.policy(body, body.allow_internet_access, settings)
    await control.policies.set_network(caller, sandbox_id, policy, network.header_rules(body))
