"""Traffic to a server in a sandbox, under the name that `get_host` gives."""

from __future__ import annotations

import dataclasses

from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send

from sandlot.control.lot import Lot
from sandlot.e2b import errors, inputs
from sandlot.http1 import without
from sandlot.model import team
from sandlot.model.errors import Forbidden, InvalidRequest, NotFound, SandboxEnded, Unauthorized
from sandlot.previews import passage

_NOT_FOR_THE_SANDBOX = (inputs.TRAFFIC_TOKEN.encode(), b"x-access-token")


@dataclasses.dataclass(frozen=True)
class Port:
    lot: Lot
    sandbox_id: str
    port: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await passage.answer(self._serve, errors.inside, scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, port = HTTPConnection(scope).headers, self.port or ""
        if not (port.isascii() and port.isdigit() and len(port) <= 5):
            raise InvalidRequest(f"E2b-Sandbox-Port is {port!r}, which is no port")
        scheme = "https" if scope["scheme"] in ("https", "wss") else "http"
        origin = f"{scheme}://{headers.get('host', '')}"
        try:
            way = await self.lot.previews.look_up_port(self.sandbox_id, int(port), origin)
            if not way.public:
                subject = inputs.traffic_subject(self.sandbox_id)
                caller = await self.lot.keys.redeem(headers.get(inputs.TRAFFIC_TOKEN), subject)
                caller.require(team.Scope.RUN, self.sandbox_id)
        except NotFound as error:
            raise SandboxEnded(error.message) from None
        except Unauthorized as error:
            raise Forbidden(error.message, f"send it as {inputs.TRAFFIC_TOKEN}") from None
        scope = {**scope, "headers": without(scope["headers"], *_NOT_FOR_THE_SANDBOX)}
        await passage.forward(self.lot.previews, way, [], scope, receive, send)
