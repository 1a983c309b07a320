"""Runs a template's start command, in a sandbox that was not restored with it running."""

from __future__ import annotations

from typing import Protocol

from sandlot.control import tool_runs
from sandlot.model.access.team import Caller
from sandlot.model.errors import ServiceFailed
from sandlot.model.ids import new_id
from sandlot.model.protocols.node import LaunchSpec, Limit, Node
from sandlot.store.sandboxes import SandboxRecord

LOG = "/tmp/sandlot-start.log"
_OUTPUT_BYTES = 2000
# It runs in the background and is not a command, so that the sandbox can still be idle.
_SCRIPT = f"""
ended=/tmp/.sandlot-start-ended; : > $ended
("$0" -c "$1" > {LOG} 2>&1; echo $? > $ended) > /dev/null 2>&1 &
failed() {{ read -r code < $ended && [ "$code" != 0 ]; }}
if [ -z "$2" ]; then
    for _ in 1 2 3 4 5 6 7 8 9 10; do [ -s $ended ] || sleep 0.2; done
else
    until "$0" -c "$2" > /dev/null 2>&1 || failed; do sleep 0.05; done
fi
! failed || {{ echo "it exited with $code: "; tail -c {_OUTPUT_BYTES // 2} {LOG}; exit 1; }}
"""


class Services(Protocol):
    """What a sandbox's lifecycle needs of `control/services.py`, which is built on that lifecycle."""

    def check(self, sandbox: SandboxRecord) -> None:
        """Refuses a sandbox that is to have a service, and whose image has nothing to run."""

    async def start(self, caller: Caller, sandbox_id: str, *, again: bool = True) -> object: ...

    async def after_boot(self, sandbox: SandboxRecord) -> None:
        """Runs the start command and the service of a sandbox that was restored without memory."""


async def start(node: Node, sandbox: SandboxRecord) -> None:
    """Returns once the template's readiness check passes."""
    template = sandbox.template
    if not (service := template.service):
        return
    argv = [template.shell, "-c", _SCRIPT, template.shell, service.start, service.ready or ""]
    place = template.user, template.workdir, sandbox.environment()
    launch = LaunchSpec(new_id("start"), argv, *place, _OUTPUT_BYTES, timeout=service.ready_timeout)
    done = await tool_runs.run(node.sandbox(sandbox.ref), launch)
    if done.exit.limit == Limit.WALL_TIME:
        raise ServiceFailed(
            f"the template's check {service.ready!r} did not pass within {service.ready_timeout:g} s",
            "ready_timeout sets that",
        )
    if done.exit.code:
        output = (done.stdout + done.stderr).decode("utf-8", "replace").strip()
        raise ServiceFailed(f"the template's start command failed: {output}")
