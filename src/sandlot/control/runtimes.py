"""Chooses a sandbox's runtime, and refuses what that runtime cannot do."""

from __future__ import annotations

from collections.abc import Callable

from sqlalchemy import Connection

from sandlot.control.context import Context
from sandlot.model.access.team import Caller, Limits, Scope
from sandlot.model.errors import Forbidden, InvalidRequest, Unsupported
from sandlot.model.protocols.node import SandboxReport
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import DEFAULT_RUNTIME, Resources
from sandlot.model.status import RuntimeStatus, require_known_runtime
from sandlot.model.templates.template import Template
from sandlot.store import keys
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.snapshots import SnapshotRecord


def _alternatives(context: Context, can: Callable[[RuntimeStatus], bool] = lambda _: True) -> str:
    names = [name for name, status in context.runtimes.items() if status.available and can(status)]
    return f"runtimes that can: {', '.join(names)}" if names else "no runtime of this server can"


def check(context: Context, name: str | None) -> None:
    """Refuses a runtime that is unknown or cannot run here. None stands for the default."""
    if name is None:
        return
    require_known_runtime(context.runtimes, name)
    if not (status := context.runtimes[name]).available:
        message = f"the runtime {name} cannot run here: {status.reason}"
        raise Unsupported(message, _alternatives(context))


def of_template(context: Context, template: Template) -> str:
    return template.runtime or context.default_runtime


def choose(context: Context, asked: str | None, origin: Template | SnapshotRecord) -> str:
    """The caller's runtime, else the snapshot's, else the template's, else the server's."""
    if isinstance(origin, Template):
        name = asked or of_template(context, origin)
    else:
        name = asked or origin.runtime
        if name != origin.runtime and origin.has_memory:
            message = f"the snapshot has memory, which fixes runtime at {origin.runtime}"
            raise InvalidRequest(message, "leave out runtime")
    check(context, name)
    return name


def check_allowed(
    context: Context, connection: Connection, caller: Caller, limits: Limits, name: str
) -> None:
    """It goes by the stored key, since jobs and builds run later, as callers that have every scope."""
    allowed = limits.runtimes
    if allowed is None:
        allowed = [
            each for each, status in context.runtimes.items() if not status.shares_host_kernel
        ]
    if name in allowed or caller.key_id == SYSTEM:
        return
    if not ((key := keys.by_id(connection, caller.key_id)) and Scope.OPERATOR in key.scopes):
        raise Forbidden(
            f"this project may not use the runtime {name}; it has: {', '.join(allowed) or 'none'}",
            "the operator sets that, with `sandlot project set --runtimes`",
        )


def check_gpus(context: Context, name: str, resources: Resources) -> None:
    if resources.gpus and not context.runtimes[name].gpus:
        others = _alternatives(context, lambda status: bool(status.gpus))
        raise Unsupported(f"the runtime {name} has no GPU on this server", others)


def saves_memory(context: Context, name: str, resources: Resources) -> bool:
    # The status of an unavailable runtime says nothing about the sandboxes that still run on it.
    status = context.runtimes.get(name)
    return not resources.gpus and (not (status and status.available) or status.memory_snapshots)


def resize_keeps_processes(context: Context, sandbox: SandboxRecord, wanted: Resources) -> bool:
    if sandbox.resources.sizes == wanted.sizes:
        return True
    status = context.runtimes.get(sandbox.runtime)
    return bool(status and status.resizes_memory) and sandbox.resources.can_keep_processes(wanted)


def require_saves_memory(context: Context, sandbox: SandboxRecord) -> None:
    hint = "memory=False saves the disk alone"
    if sandbox.resources.gpus:
        raise Unsupported("the memory of a sandbox with a GPU cannot be saved", hint)
    if not saves_memory(context, sandbox.runtime, sandbox.resources):
        others = _alternatives(context, lambda status: status.memory_snapshots)
        raise Unsupported(f"the runtime {sandbox.runtime} cannot save memory", f"{hint}; {others}")


def event_data(sandbox: SandboxRecord, started: SandboxReport) -> dict[str, str]:
    """For the events that start a sandbox. `runsc` is the documented key of gVisor's version."""
    key = "runsc" if sandbox.runtime == DEFAULT_RUNTIME else "runtime_version"
    version = {key: started.runtime_version} if started.runtime_version else {}
    return {"runtime": sandbox.runtime, **version}
