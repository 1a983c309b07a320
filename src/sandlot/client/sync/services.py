# Generated from ../aio by scripts/generate_sync.py.
"""`sandbox.service`: the image's ENTRYPOINT and CMD, in a sandbox made with `entrypoint`."""

from __future__ import annotations

from sandlot.client.sync.transport import Transport
from sandlot.model import codec
from sandlot.model.sandboxes.service import ServiceInfo


class Service:
    def __init__(self, transport: Transport, sandbox_path: str) -> None:
        self._transport, self._path = transport, f"{sandbox_path}/service"

    def info(self) -> ServiceInfo:
        """Its `command_id` is for `sandbox.command`, which has the service's output."""
        return codec.load(ServiceInfo, self._transport.call("GET", self._path))

    def start(self) -> ServiceInfo:
        """Starts it unless it runs. Returns once it is healthy, or raises ServiceFailed."""
        return codec.load(ServiceInfo, self._transport.call("POST", f"{self._path}/start"))

    def stop(self, timeout: float = 10) -> ServiceInfo:
        """Sends its stop signal, and kills it after `timeout` seconds. The sandbox runs on."""
        reply = self._transport.call("POST", f"{self._path}/stop", {"timeout": timeout})
        return codec.load(ServiceInfo, reply)
