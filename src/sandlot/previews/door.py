"""Takes the requests that are meant for a preview. None of those ever reaches the API."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable

import h11
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sandlot.control.previews import Previews
from sandlot.http1 import Peer
from sandlot.model.errors import PortClosed, SandlotError
from sandlot.model.tasks import together
from sandlot.previews import headers, requests, sockets
from sandlot.previews.admission import admit
from sandlot.previews.headers import first

_HOST = re.compile(r"[0-9]+-(pv[a-z2-7]{16})\.", re.IGNORECASE)
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_GOING_AWAY = 1001


def _wants_a_page(scope: Scope) -> bool:
    return scope.get("method") == "GET" and "text/html" in (first(scope, b"accept") or "")


def _failure(scope: Scope, error: SandlotError) -> Response:
    if _wants_a_page(scope):
        return PlainTextResponse(f"Sandlot: {error}\n", error.http_status, _PRIVATE)
    return JSONResponse({"error": error.to_json()}, error.http_status, _PRIVATE)


class PreviewDoor:
    def __init__(
        self, previews: Previews, owner_of: Callable[[int], str | None], rest: ASGIApp
    ) -> None:
        """`owner_of` names the preview that has one of the server's ports to itself."""
        self._previews, self._owner_of, self._rest = previews, owner_of, rest

    def _preview_id(self, scope: Scope) -> str | None:
        if (owner := self._owner_of(scope["server"][1])) is not None:
            return owner
        if named := _HOST.match(first(scope, b"host") or ""):
            return named[1].lower()
        # No page is ever loaded with a header like this, so it cannot take on the API's origin.
        token = first(scope, headers.TOKEN)
        return None if token is None else token.partition(".")[0]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (preview_id := self._preview_id(scope)) is None:
            await self._rest(scope, receive, send)
            return
        begun = False

        async def note_and_send(message: Message) -> None:
            nonlocal begun
            begun = True
            await send(message)

        try:
            try:
                await self._serve(preview_id, scope, receive, note_and_send)
            except (OSError, h11.ProtocolError):
                raise PortClosed("the server in the sandbox gave no valid answer") from None
        except SandlotError as error:
            with contextlib.suppress(OSError, RuntimeError):  # the client has left
                if not begun:
                    await _failure(scope, error)(scope, receive, send)
                elif scope["type"] == "websocket":
                    await send({"type": "websocket.close", "code": _GOING_AWAY})

    async def _serve(self, preview_id: str, scope: Scope, receive: Receive, send: Send) -> None:
        preview = await self._previews.look_up(preview_id)
        cookie = admit(scope, preview)
        if cookie and _wants_a_page(scope):  # so that the page's scripts never see the token
            path = headers.split_query(scope)[1].decode("latin-1").removeprefix("/")
            onward = Response(None, 303, {**_PRIVATE, "Location": f"{preview.origin}/{path}"})
            onward.raw_headers += cookie
            await onward(scope, receive, send)
            return

        async def forward() -> None:
            way = sockets if scope["type"] == "websocket" else requests
            async with self._previews.dial(preview) as stream:
                await way.forward(Peer(stream, h11.CLIENT), preview, cookie, scope, receive, send)

        await together(forward(), preview.ended(), until_first=True)
