"""Serves /mcp. It speaks JSON-RPC, so the OpenAPI file leaves it out."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import Query, Request, Response
from starlette.types import Receive, Scope, Send

from sandlot.doors.http import routing
from sandlot.doors.http.dependencies import Control
from sandlot.doors.oauth.tokens import McpCaller
from sandlot.model.checks import check_text
from sandlot.model.network.policy import Network
from sandlot.model.sandboxes.sandbox import IDLE_PAUSE_SECONDS, Resources, SandboxSpec
from sandlot.model.sandboxes.volume import from_flags

# Answers one MCP request, given a sandbox's id or the spec to create the sandbox from.
Handler = Callable[[SandboxSpec | str, Scope, Receive, Send], Awaitable[None]]
Repeated = Annotated[list[str] | None, Query()]

router = routing.router("/mcp", "mcp")


class _McpResponse(Response):
    def __init__(self, request: Request, sandbox: SandboxSpec | str) -> None:
        super().__init__()
        self._handler: Handler = request.app.state.mcp
        self._sandbox = sandbox

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handler(self._sandbox, scope, receive, send)


@router.post("", include_in_schema=False)
async def serve_session(
    request: Request,
    caller: McpCaller,
    session: str | None = None,
    template: str | None = None,
    image: str | None = None,
    snapshot: str | None = None,
    runtime: str | None = None,
    allow: Repeated = None,
    deny: Repeated = None,
    secret: Repeated = None,
    volume: Repeated = None,
    cpus: int | None = None,
    memory_mib: int | None = None,
    disk_mib: int | None = None,
    idle_timeout: float = IDLE_PAUSE_SECONDS,
) -> Response:
    check_text("session", name := caller.key_id if session is None else session, 256)
    sizes = {"cpus": cpus, "memory_mib": memory_mib, "disk_mib": disk_mib}
    chosen: dict[str, Any] = {size: value for size, value in sizes.items() if value is not None}
    spec = SandboxSpec(
        template,
        idle_timeout=idle_timeout,
        on_expiry="pause",
        resources=Resources(**chosen) if chosen else None,
        metadata={"mcp_session": name},
        snapshot=snapshot,
        network=Network(allow or [], deny or []),
        secrets=secret or [],
        image=image,
        runtime=runtime,
        volumes=from_flags(volume or []),
    )
    return _McpResponse(request, spec)


@router.post("/{sandbox_id}", include_in_schema=False)
async def serve_sandbox(
    sandbox_id: str, request: Request, caller: McpCaller, control: Control
) -> Response:
    return _McpResponse(request, (await control.sandboxes.get(caller, sandbox_id)).id)
