"""`sandbox.service`: the image's ENTRYPOINT and CMD, in a sandbox made with `entrypoint`."""

from __future__ import annotations

from sandlot.client.aio.transport import AsyncTransport
from sandlot.model import codec
from sandlot.model.sandboxes.service import ServiceInfo


class AsyncService:
    def __init__(self, transport: AsyncTransport, sandbox_path: str) -> None:
        self._transport, self._path = transport, f"{sandbox_path}/service"

    async def info(self) -> ServiceInfo:
        """Its `command_id` is for `sandbox.command`, which has the service's output."""
        return codec.load(ServiceInfo, await self._transport.call("GET", self._path))

    async def start(self) -> ServiceInfo:
        """Starts it unless it runs. Returns once it is healthy, or raises ServiceFailed."""
        return codec.load(ServiceInfo, await self._transport.call("POST", f"{self._path}/start"))

    async def stop(self, timeout: float = 10) -> ServiceInfo:
        """Sends its stop signal, and kills it after `timeout` seconds. The sandbox runs on."""
        reply = await self._transport.call("POST", f"{self._path}/stop", {"timeout": timeout})
        return codec.load(ServiceInfo, reply)
