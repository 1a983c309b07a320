"""What routes take from a request."""

from __future__ import annotations

from functools import partial
from typing import Annotated

from fastapi import Depends, Header, Query
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection

from sandlot.api import routing
from sandlot.api.streams import LAPSE
from sandlot.control import lot
from sandlot.model import events
from sandlot.tools.toolbox import Toolbox

CALLER = "sandlot.caller"  # in a request's scope


def _lot_of(connection: HTTPConnection) -> lot.Lot:
    found: lot.Lot = connection.app.state.lot
    return found


async def _lot(connection: HTTPConnection) -> lot.Lot:
    return _lot_of(connection)


async def _tools(connection: HTTPConnection) -> Toolbox:
    found: Toolbox = connection.app.state.tools
    return found


def bearer(connection: HTTPConnection) -> str | None:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


async def admit(
    connection: HTTPConnection, caller: events.Caller, sandbox_id: str | None = None
) -> events.Caller:
    """To the route that the request has been matched to. Each way of finding a caller ends here."""
    lot, named = _lot_of(connection), sandbox_id or connection.path_params.get("sandbox_id")
    connection.scope[CALLER], connection.scope[LAPSE] = caller, partial(lot.keys.lapse, caller)
    return await lot.projects.admit(caller, routing.scope_of(connection), named)


class _Bearer(HTTPBearer):
    """FastAPI's own takes no WebSocket, and refuses in a format of its own."""

    async def __call__(self, connection: HTTPConnection) -> events.Caller:  # type: ignore[override]
        return await admit(
            connection, await _lot_of(connection).keys.authenticate(bearer(connection))
        )


Lot = Annotated[lot.Lot, Depends(_lot)]
Tools = Annotated[Toolbox, Depends(_tools)]
Caller = Annotated[events.Caller, Depends(_Bearer(scheme_name="api_key"))]
IdempotencyKey = Annotated[
    str | None, Header(description="A repeat with the same key makes nothing new.")
]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]
PageSize = Annotated[int, Query(ge=1, le=1000)]
