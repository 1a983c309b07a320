"""Routes that report on the server itself, and drain a cluster's nodes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import resources

from fastapi import APIRouter, Response

from sandlot.control.nodes import Nodes
from sandlot.doors.http import routing
from sandlot.doors.http.dependencies import Caller, Control
from sandlot.doors.http.errors import ErrorBody
from sandlot.model.access.team import Scope
from sandlot.model.paging import Page
from sandlot.model.protocols.fleet import Drained, NodeInfo
from sandlot.model.status import Discovery, ServerStatus

_TEXT = "text/plain"


@dataclass(frozen=True)
class StatusSources:
    status: Callable[[], Awaitable[ServerStatus]]
    discovery: Discovery
    metrics: Callable[[], Awaitable[bytes]]
    nodes: Nodes


def router(sources: StatusSources) -> APIRouter:
    routes = routing.router("", "server", changes=Scope.OPERATOR)
    failure = {"model": ErrorBody, "description": "A failure"}

    @routes.get("/health", openapi_extra=routing.OPEN, responses={"default": failure})
    async def health(control: Control) -> dict[str, str]:
        """Check that the server is up, and can reach its database."""
        control.require_database()
        return {"status": "ok"}

    @routes.get("/.well-known/sandlot.json", openapi_extra=routing.OPEN)
    async def discover() -> Discovery:
        """Get the server's abilities, limits and prices."""
        return sources.discovery

    @routes.get("/llms.txt", openapi_extra=routing.OPEN, **routing.gives(_TEXT))
    async def guide_for_models() -> Response:
        """Get a short guide to the API, written for language models."""
        return Response((resources.files(__package__) / "llms.txt").read_bytes(), media_type=_TEXT)

    @routes.get("/metrics", openapi_extra=routing.needs(Scope.OPERATOR), **routing.gives(_TEXT))
    async def get_server_metrics(caller: Caller) -> Response:
        """Get the server's metrics, in Prometheus's text format."""
        return Response(await sources.metrics(), media_type=f"{_TEXT}; version=0.0.4")

    @routes.get("/v1/status")
    async def get_status(caller: Caller) -> ServerStatus:
        """Get the server's status."""
        return await sources.status()

    @routes.get("/v1/nodes", openapi_extra=routing.needs(Scope.OPERATOR))
    async def list_nodes(caller: Caller) -> Page[NodeInfo]:
        """List a cluster's nodes, on one page. A single server has none."""
        return Page(await sources.nodes.all(), None)

    @routes.put("/v1/nodes/{node_id}/drain")
    async def drain_node(node_id: str, caller: Caller) -> Drained:
        """Drain a node.

        The node takes no new sandboxes. Returns once all that can be moved run elsewhere.
        """
        return await sources.nodes.drain(caller, node_id)

    @routes.delete("/v1/nodes/{node_id}/drain", status_code=204)
    async def reopen_node(node_id: str, caller: Caller) -> None:
        """Let a drained node take sandboxes again."""
        await sources.nodes.reopen(caller, node_id)

    return routes
