"""What routes take from a request."""

from __future__ import annotations

from typing import Annotated

from fastapi import Depends, Header, Query
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection

from sandlot.control import lot
from sandlot.model import events
from sandlot.tools.toolbox import Toolbox


def _lot_of(connection: HTTPConnection) -> lot.Lot:
    found: lot.Lot = connection.app.state.lot
    return found


async def _lot(connection: HTTPConnection) -> lot.Lot:
    return _lot_of(connection)


async def _tools(connection: HTTPConnection) -> Toolbox:
    found: Toolbox = connection.app.state.tools
    return found


class _Bearer(HTTPBearer):
    """FastAPI's own takes no WebSocket, and refuses in a format of its own."""

    async def __call__(self, connection: HTTPConnection) -> events.Caller:  # type: ignore[override]
        scheme, _, key = connection.headers.get("authorization", "").partition(" ")
        return await _lot_of(connection).keys.authenticate(
            key.strip() if scheme.lower() == "bearer" else None
        )


Lot = Annotated[lot.Lot, Depends(_lot)]
Tools = Annotated[Toolbox, Depends(_tools)]
Caller = Annotated[events.Caller, Depends(_Bearer(scheme_name="api_key"))]
IdempotencyKey = Annotated[
    str | None, Header(description="A repeat with the same key makes nothing new.")
]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]
PageSize = Annotated[int, Query(ge=1, le=1000)]
