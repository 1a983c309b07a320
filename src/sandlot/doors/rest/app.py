"""Builds the FastAPI application from the routers of this package."""

from fastapi import FastAPI

import sandlot
from sandlot.control.control import Control
from sandlot.doors.http import errors, routing
from sandlot.doors.http.key_recheck import KeyRecheck
from sandlot.doors.rest import (
    agents,
    artifacts,
    builds,
    commands,
    events,
    files,
    jobs,
    keys,
    mcp,
    network,
    previews,
    projects,
    sandboxes,
    secrets,
    server,
    services,
    snapshots,
    templates,
    terminal,
    tunnels,
    usage,
    volumes,
    webhooks,
)
from sandlot.doors.rest.tools import (
    browser,
    changes,
    code,
    debug,
    desktop,
    edits,
    evidence,
    git,
    ide,
    lsp,
    search,
)
from sandlot.tools.toolbox import Toolbox

# Routes are tried in order, so the busiest come first.
_MODULES = (
    *(commands, sandboxes, files, code, edits, search, snapshots, network, terminal, git, browser),
    *(artifacts, previews, changes, events, evidence, usage, jobs, webhooks, templates, builds),
    *(volumes, secrets, keys, projects, agents, lsp, debug, ide, desktop, tunnels, services, mcp),
)


def bare_app(control: Control, tools: Toolbox, openapi_url: str | None) -> FastAPI:
    # FastAPI's documentation pages would load scripts from other hosts.
    app = FastAPI(
        title="Sandlot",
        version=sandlot.__version__,
        openapi_url=openapi_url,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.add_middleware(KeyRecheck)
    app.state.control, app.state.tools = control, tools
    return app


def create_app(
    control: Control, tools: Toolbox, sources: server.StatusSources, mcp_handler: mcp.Handler
) -> FastAPI:
    app = bare_app(control, tools, "/openapi.json")
    app.state.mcp = mcp_handler
    errors.install(app)
    routing.add(app, *(module.router for module in _MODULES), server.router(sources))
    return app
