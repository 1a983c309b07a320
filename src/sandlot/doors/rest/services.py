"""Routes that inspect, start and stop the service of a sandbox made with `entrypoint`."""

from dataclasses import dataclass

from sandlot.doors.http import routing
from sandlot.doors.http.dependencies import Caller, Control
from sandlot.model.checks import Strict
from sandlot.model.sandboxes.service import ServiceInfo

router = routing.router("/v1/sandboxes/{sandbox_id}/service", "sandboxes")


@dataclass(frozen=True)
class StopRequest(Strict):
    timeout: float = 10


@router.get("")
async def get_service(sandbox_id: str, caller: Caller, control: Control) -> ServiceInfo:
    """Get the state and health of a sandbox's service."""
    return await control.services.get(caller, sandbox_id)


@router.post("/start")
async def start_service(sandbox_id: str, caller: Caller, control: Control) -> ServiceInfo:
    """Start a sandbox's service unless it runs, and wait until it is healthy."""
    return await control.services.start(caller, sandbox_id)


@router.post("/stop")
async def stop_service(
    sandbox_id: str, caller: Caller, control: Control, body: StopRequest = StopRequest()
) -> ServiceInfo:
    """Stop a sandbox's service with its stop signal, and kill it after `timeout` seconds."""
    return await control.services.stop(caller, sandbox_id, body.timeout)
