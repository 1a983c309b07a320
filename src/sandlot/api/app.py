"""Puts the routes together."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI

import sandlot
from sandlot.api import (
    browser,
    code,
    commands,
    edits,
    errors,
    events,
    evidence,
    files,
    git,
    jobs,
    network,
    routing,
    sandboxes,
    search,
    secrets,
    snapshots,
    teams,
    templates,
    terminal,
    usage,
    volumes,
    webhooks,
)
from sandlot.api.inputs import Caller
from sandlot.control.lot import Lot
from sandlot.model.status import ServerStatus
from sandlot.tools.toolbox import Toolbox


def bare_app(lot: Lot, tools: Toolbox, openapi_url: str | None) -> FastAPI:
    # The pages that FastAPI offers would load scripts from other hosts.
    app = FastAPI(
        title="Sandlot",
        version=sandlot.__version__,
        openapi_url=openapi_url,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.lot, app.state.tools = lot, tools
    return app


def create_app(lot: Lot, tools: Toolbox, status: Callable[[], Awaitable[ServerStatus]]) -> FastAPI:
    app = bare_app(lot, tools, "/openapi.json")
    errors.install(app)
    server = routing.router("", "server")

    @server.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @server.get("/v1/status")
    async def get_status(caller: Caller) -> ServerStatus:
        return await status()

    for door in (
        commands,
        sandboxes,
        files,
        snapshots,
        network,
        secrets,
        terminal,
        templates,
        volumes,
        evidence,
        jobs,
        webhooks,
        events,
        teams,
        usage,
        code,
        edits,
        search,
        git,
        browser,
    ):
        app.include_router(door.router)
    app.include_router(server)
    return app
