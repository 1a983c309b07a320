"""Combines previews, the other doors and the REST API into the one application that all ports serve."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from starlette.types import ASGIApp

from sandlot.control.control import Control
from sandlot.control.nodes import Nodes
from sandlot.doors.docker import tunnel
from sandlot.doors.docker.door import DockerDoor
from sandlot.doors.e2b.door import E2BDoor
from sandlot.doors.e2b.settings import E2BSettings
from sandlot.doors.http import routing
from sandlot.doors.previews.door import PreviewDoor
from sandlot.doors.rest.app import create_app
from sandlot.doors.rest.server import StatusSources
from sandlot.model.status import ServerStatus
from sandlot.server import embedded_clients
from sandlot.server.http import discovery, plain_http
from sandlot.server.http.console import with_console
from sandlot.server.http.monitoring import Observer
from sandlot.server.http.preview_origins import PreviewOrigins
from sandlot.server.settings import Settings
from sandlot.tools.toolbox import Toolbox


async def build(
    config: Settings,
    control: Control,
    tools: Toolbox,
    nodes: Nodes,
    status: Callable[[], Awaitable[ServerStatus]],
    docker: DockerDoor,
    origins: PreviewOrigins,
    own_url: str,
) -> ASGIApp:
    observer = Observer(log_requests=config.log_requests)

    async def metrics() -> bytes:
        return observer.metrics(await status(), await control.usage.overview())

    about = discovery.describe(config, control, await status())
    api = create_app(
        control, tools, StatusSources(status, about, metrics, nodes), embedded_clients.Mcp(own_url)
    )
    routing.add(api, tunnel.router(docker))
    e2b_settings = E2BSettings(
        config.e2b_internet, config.e2b_public_traffic, config.e2b_templates, origins.domain
    )
    e2b_and_api = E2BDoor(control, tools, e2b_settings, with_console(api, config))
    doors = PreviewDoor(control.previews, origins.owners.get, e2b_and_api)
    return observer.around(doors if config.allow_plain_http else plain_http.private_only(doors))
