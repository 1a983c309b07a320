"""What the server says of itself."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import resources

from fastapi import APIRouter, Response

from sandlot.api import routing
from sandlot.api.inputs import Caller
from sandlot.model.status import Discovery, ServerStatus
from sandlot.model.team import Scope

_TEXT = "text/plain"


@dataclass(frozen=True)
class Facts:
    status: Callable[[], Awaitable[ServerStatus]]
    discovery: Discovery
    metrics: Callable[[], Awaitable[bytes]]


def router(facts: Facts) -> APIRouter:
    routes = routing.router("", "server")

    @routes.get("/health", openapi_extra=routing.OPEN)
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @routes.get("/.well-known/sandlot.json", openapi_extra=routing.OPEN)
    async def discover() -> Discovery:
        return facts.discovery

    @routes.get("/llms.txt", openapi_extra=routing.OPEN, **routing.gives(_TEXT))
    async def guide_for_models() -> Response:
        return Response((resources.files(__package__) / "llms.txt").read_bytes(), media_type=_TEXT)

    @routes.get("/metrics", openapi_extra=routing.needs(Scope.OPERATOR), **routing.gives(_TEXT))
    async def get_server_metrics(caller: Caller) -> Response:
        """For Prometheus."""
        return Response(await facts.metrics(), media_type=f"{_TEXT}; version=0.0.4")

    @routes.get("/v1/status")
    async def get_status(caller: Caller) -> ServerStatus:
        return await facts.status()

    return routes
